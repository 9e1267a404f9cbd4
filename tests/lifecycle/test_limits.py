"""--max-memory, --max-cpus and --max-processes, and what a session used. Each load ends by itself."""

import json
from pathlib import Path

import pytest

from tests.approvals.test_channel import CLIENT
from tests.client.screen import Screen
from tests.lab import PYTHON, wait_for
from tests.lifecycle.watch import Held, Metrics, assert_explained, keep, succeed

pytestmark = pytest.mark.user("nobody")
in_guests = pytest.mark.guest("6.1", "6.12-systemd")
CGROUPS = Path("/sys/fs/cgroup")
MIB = 1 << 20
# The agent holds more than its tool can get, so the kernel by itself would choose the agent.
MEMORY = """
held = b"x" * (70 << 20)
def tool(name, size):
    mark("start", name)
    script = f"sleep 1; exec dd if=/dev/zero of=/dev/null count=1 bs={size}"
    status = subprocess.run(["sh", "-c", script]).returncode
    return status, mark("end", name)
tell(tool("small", "10M"), tool("large", "300M"), len(held))
"""
# It takes every place, and goes on trying for at most a minute.
FORKER = """
import os, time
end, children = time.monotonic() + 60, 0
while time.monotonic() < end and children < 40:
    try:
        if not os.fork():
            time.sleep(60)
            os._exit(0)
        children += 1
    except BlockingIOError:
        print(children, flush=True)
        time.sleep(0.2)
"""
BUSY = "import time\nwhile time.process_time() < 0.5: pass"
PROCESSES = f"""
{BUSY}
mark("start", "forks")
done = subprocess.run([*{PYTHON}, "-c", {FORKER!r}], stdout=subprocess.PIPE, text=True)
tell(done.returncode, done.stdout.split()[0], subprocess.run(["true"]).returncode, mark("end", "forks"))
"""


def hits(receipt):
    programs = {each["id"]: each["exe"].rpartition("/")[2] for each in receipt["ran"]}
    return {
        each["limit"]: (each["count"], [*map(programs.get, each["by"])]) for each in receipt["limits_hit"]
    }


@in_guests
@pytest.mark.user("nobody", "member")
def test_the_tool_dies_and_the_agent_is_told(lab):
    run = lab.run([*PYTHON, lab.file("agent.py", CLIENT + MEMORY)], "--max-memory", "128M", "--profile", "ci")
    small, large, _ = json.loads(run.stdout)
    assert (run.status, small, large[0]) == (0, [0, ""], -9) and "max-memory 128.0 MiB" in large[1]
    assert hits(run.receipt) == {"max-memory": (1, ["dd"])}
    assert "hit max-memory 128.0 MiB (1 process was killed) by dd" in run.stderr
    assert 120 * MIB < (peak := run.receipt["usage"]["peak_memory_bytes"]) <= 129 * MIB
    metrics = Metrics(lab)
    assert metrics("limits_hit_total", profile="ci", limit="max-memory") == metrics("limits_hit_total") == 1
    assert metrics("session_peak_memory_bytes_sum", profile="ci") == peak


@in_guests
def test_a_tool_that_holds_every_place_is_ended_and_a_busy_one_is_slowed(lab):
    agent = lab.file("agent.py", CLIENT + PROCESSES)
    run = lab.run([*PYTHON, agent], "--max-processes", "10", "--max-cpus", "0.5")
    status, children, afterwards, told = json.loads(run.stdout)
    assert (run.status, status, children, afterwards) == (0, -9, "8", 0) and "max-processes 10" in told
    assert hits(run.receipt).keys() == {"max-processes", "max-cpus"} and not run.receipt["leftovers"]
    # Who was slowed is a sample, which may find nobody running.
    assert hits(run.receipt)["max-processes"][1]


@in_guests
@pytest.mark.long
def test_a_slowed_command_takes_its_time_and_one_within_its_limits_hits_none(lab):
    work = "while time.process_time() < used + 0.5: pass"
    timed = f"import time; start, used = time.time(), time.process_time()\n{work}\nprint(time.time() - start)"
    slowed = lab.python(timed, flags=("--max-cpus", "0.2"))
    # A floor that the kernel sets: a slower machine only adds to it.
    assert float(slowed.stdout) > 2 and hits(slowed.receipt).keys() == {"max-cpus"}
    free = lab.python(BUSY, flags=("--max-cpus", "8", "--max-memory", "1G", "--max-processes", "1"))
    assert (free.status, free.receipt["limits_hit"]) == (0, [])


@in_guests
@pytest.mark.long
def test_fumehoods_own_processes_outlive_a_command_that_is_smaller(lab):
    held = keep(lab, "true", "--max-memory", "32M")
    wait_for(lambda: Path(f"/proc/{held.init}/oom_score_adj").read_text() == "-1000\n", "the shield")
    # Files in shared memory count, and belong to no process.
    script = "echo -1000 >/proc/self/oom_score_adj && echo unkillable"
    script += "; exec dd if=/dev/zero of=/dev/shm/x bs=1M count=64"
    filler = lab.fumehood("exec", held.id, "--", "sh", "-c", script, **lab.as_user())
    assert (filler.status, filler.stdout) == (137, "")
    assert held.init in held.pids() and hits(lab.json("show", held.id))["max-memory"] == (1, ["dd"])
    succeed(lab, "stop", held.id)
    held.assert_gone()


@pytest.mark.guest("6.1")
@pytest.mark.long
def test_a_callers_own_limits_go_along(lab):
    (CGROUPS / "cgroup.subtree_control").write_text("+memory +pids")
    (caller := CGROUPS / lab.top.name).mkdir()
    try:
        (caller / "pids.max").write_text("77")
        enter = ["sh", "-c", f'echo 0 >{caller}/cgroup.procs; exec "$@"', "sh"]
        assert lab.call(*enter, *lab.run_line("true", "--keep", "--max-memory", "1G")).status == 0
        folder = Path((held := Held.only(lab)).cgroup)
        assert (folder.parent, (folder / "pids.max").read_text()) == (CGROUPS, "77\n")
        succeed(lab, "stop", held.id)
    finally:
        caller.rmdir()


@in_guests
@pytest.mark.long
def test_a_shell_outlives_a_fork_bomb_and_its_terminal_outlives_the_memory(lab):
    """The bomb has 8 generations."""
    bomb = lab.file("bomb", "f() { if (($1)); then f $(($1 - 1)) | f $(($1 - 1)); else sleep 50; fi; }; f 8")
    screen = Screen(lab, {"RUN": " ".join(lab.run_line([], "--max-processes=30", "--max-memory=48M"))})
    try:
        screen.type("$RUN env PS1='in $?> ' bash --norc")
        screen.expect("in 0> ")
        screen.type(f"bash {bomb} 2>/dev/null")
        screen.expect("in 137> ")
        screen.type("dd if=/dev/zero of=/dev/null count=1 bs=200M")
        screen.expect("in 137> ")
        held = Held.only(lab)
        scores = sorted(int(Path(f"/proc/{pid}/oom_score_adj").read_text()) for pid in held.pids())
        assert scores == [-1000, -1000, 0]
        screen.type("exit 0")
        screen.expect(
            r"(?s)hit max-processes 30 .* by bash.*hit max-memory|hit max-memory.*hit max-processes"
        )
        assert screen.status() == 0
    finally:
        screen.close()


@pytest.mark.native
@pytest.mark.user("nobody", "member")
def test_a_host_without_the_controller_refuses_the_rule(lab):
    mount = next(
        line.split()[1] for line in Path("/proc/mounts").read_text().splitlines() if " cgroup2 " in line
    )
    has = Path(mount, "cgroup.controllers").read_text().split()
    for controller, rule in {
        "memory": "--max-memory=1G",
        "cpu": "--max-cpus=2",
        "pids": "--max-processes=99",
    }.items():
        run = lab.run(f"touch {controller}", rule)
        assert (lab.root / controller).exists() == (controller in has)
        if controller not in has:
            assert_explained(run, 125, f"no {controller} controller", "cgroup_no_v1=all")


@pytest.mark.native
@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--max-memory=512", "a bare number counts bytes"),
        ("--max-memory=lots", "not a size"),
        ("--max-cpus=0", "number of CPUs"),
        ("--max-cpus=nan", "number of CPUs"),
        ("--max-processes=0", "whole number"),
    ],
)
def test_a_bad_value_is_explained(lab, flag, words):
    assert_explained(lab.run("true", flag), 125, words)


@pytest.mark.native
def test_the_smallest_limit_holds(lab):
    policy = lab.file("limits.toml", '[limits]\nmax_memory = "2G"\nmax_cpus = 4\nmax_processes = 100\n')
    text = succeed(lab, "context", "--policy", policy, "--max-memory", "4G", "--max-cpus", "0.5").stdout
    bad = lab.file("bad.toml", "limits.max_cpus = 0\n")
    assert_explained(lab.fumehood("context", "--policy", bad), 2, "takes a number of CPUs")
    assert all(each in text for each in ("2.0 GiB of memory", "0.5 CPUs", "100 processes"))


@pytest.mark.native
@pytest.mark.user("nobody", "member")
def test_each_receipt_has_its_cpu_time(lab):
    busy, idle = lab.python(BUSY, flags=("--profile", "busy")), lab.run("true")
    seconds = busy.receipt["usage"]["cpu_seconds"]
    assert 0 < idle.receipt["usage"]["cpu_seconds"] < 0.5 <= seconds and "s of CPU time" in busy.stderr
    assert Metrics(lab)("cpu_seconds_total", profile="busy") == seconds
    lab.start([*PYTHON, "-c", f"{BUSY}\ntime.sleep(100)"], "--name", "live")

    def so_far():
        shown = lab.fumehood("show", "live", "--json")
        return shown.status == 0 and (json.loads(shown.stdout)["usage"]["cpu_seconds"] or 0) > 0.35

    wait_for(so_far, "a live session's receipt to have it")
