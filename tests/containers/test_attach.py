"""`fumehood attach`, on cgroups and processes of the test's own."""

import json
import os
import signal
import socket

import pytest

from fumehood.linux.arch import call_number
from fumehood.probes.attachment import has_programs
from tests.containers.running import Cgroups, Shell, as_container, attach, cgroup_top
from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("root"), pytest.mark.native]
CONTAINER = "c0ffee" + os.urandom(29).hex()


@pytest.fixture
def cgroups(lab):
    cgroups = Cgroups()
    yield cgroups
    cgroups.remove(cgroups.folder)


@pytest.fixture
def unit(cgroups):
    return cgroups.folder / "unit"


def ended(lab, session):
    wait_for(lambda: not (lab.state / "live" / f"{session}.lock").exists(), "the session's end")
    return lab.json("show", session)


def test_it_records_the_cgroup_and_its_children_and_refuses_nothing(lab, cgroups, unit):
    shell, child = Shell(lab, unit), Shell(lab, unit / "child")
    neighbour, listener = Shell(lab, cgroups.folder / "neighbour"), lab.listen(lab.outside / "socket")
    shell.output("sleep 999 &")
    started = lab.fumehood("attach", "--backend", lab.backend, "--cgroup", unit, "--root", lab.root)
    session = started.stdout.strip()
    assert "3 processes were running already" in started.stderr
    assert [(each["session"], each["state"]) for each in lab.json("ls")] == [(session, "running")]

    later = Shell(lab, unit / "child" / "later")
    connect = f"import socket; socket.socket(socket.AF_UNIX).connect('{lab.outside}/socket')"
    outsider = lab.launch(["sleep", "999"])
    for each, script in (
        (shell, f"echo a >a; echo b >{lab.outside}/b; kill {outsider.pid}"),
        (child, f'touch c; {" ".join(PYTHON)} -c "{connect}"'),
        (later, "touch d"),
        (neighbour, "touch theirs"),
    ):
        assert each.output(script) == ""
    assert outsider.wait() == -signal.SIGTERM and listener.arrivals() == 1
    shown = lab.json("inspect", session)
    assert len(shown["processes"]) == 4 and shown["would"]["stop"].startswith("detach")
    assert "starts no command" in lab.fumehood("exec", session, "--", "true").stderr

    assert "detached" in lab.fumehood("stop", session).stderr and not has_programs(unit)
    assert shell.output("touch afterwards") == ""
    assert len((unit / "cgroup.procs").read_text().split()) == 2
    receipt = lab.json("show", session)
    found = {run["id"]: run for run in receipt["ran"] if run.get("found")}
    assert [run["argv"] for run in found.values()] == [["sh"], ["sh"], ["sleep", "999"]]
    assert (found[3]["parent"], found[1]["pid"], found[1]["cwd"]) == (1, shell.process.pid, str(lab.root))
    changes = {each["path"]: each for each in receipt["changed"]}
    assert set(changes) == {str(lab.outside / "b"), *(str(lab.root / name) for name in "acd")}
    assert (changes[str(lab.root / "a")]["by"], changes[str(lab.root / "a")]["rule"]) == (
        [1],
        f"root {lab.root}",
    )
    assert [each["target"] for each in receipt["connected"]] == [str(lab.outside / "socket")]
    assert receipt["denied"] == [] and receipt["complete"] and "theirs" not in json.dumps(receipt)
    assert [gap["code"] for gap in receipt["gaps"]] == ["unknown-past", "leaves-cgroup"]
    assert not any(each["killed"] for each in receipt["leftovers"])
    assert "was detached" in lab.fumehood("show", session).stdout
    assert "found running" in lab.fumehood("replay", session).stdout
    assert lab.fumehood("verify", session).status == 0


def test_a_containers_own_files_are_counted_apart_and_the_session_ends_with_it(lab, cgroups):
    folder = cgroups.folder / f"docker-{CONTAINER}.scope"
    shell = Shell(lab, folder, as_container(lab))
    session = attach(lab, "--container", CONTAINER[:12], "--root", lab.root)
    script = (
        "cd /app; echo >made; echo >/out/far; echo >/own; /bin/mv /own /moved; echo >/tmp/x; /bin/rm /bin/ln"
    )
    assert shell.output(f"{script}; /bin/cat /root/.netrc") == "original\n"
    cgroups.remove(folder)

    receipt = ended(lab, session)
    assert {run["container"] for run in receipt["ran"]} == {CONTAINER} and receipt["complete"]
    assert [(run["exe"], run["cwd"]) for run in receipt["ran"][:2]] == [
        ("/bin/busybox", "/"),
        ("/bin/busybox", str(lab.root)),
    ]
    assert {each["path"] for each in receipt["changed"]} == {str(lab.root / "made"), str(lab.outside / "far")}
    own = {each["path"]: each["change"] for each in receipt["changed_in_containers"]}
    assert own == {"/moved": "created", "/bin/ln": "deleted"}
    assert [each["path"] for each in receipt["read"]] == [f"{CONTAINER[:12]}:/root/.netrc"]
    text = lab.fumehood("show", session).stdout
    assert "ended with its cgroup" in text and "1 deleted, 1 created" in text
    assert CONTAINER[:12] in lab.fumehood("show", session, "--html").stdout
    assert 'outcome="ok"' in "".join(
        line for line in lab.fumehood("metrics").stdout.splitlines() if line.endswith(" 1.0")
    )


@pytest.mark.backend("bpf-lsm")
def test_rules_hold_after_a_canary_and_until_it_is_stopped(lab, cgroups):
    key, locked = lab.file("app/private/key"), lab.file("app/locked")
    inside = as_container(lab)
    shell, neighbour = (Shell(lab, cgroups.folder / name, inside) for name in (CONTAINER, "neighbour"))
    rules = ("--deny-read", key.parent, "--deny-write", locked, "--deny-exec", "id", "--deny-read", lab.home)
    started = lab.fumehood("attach", "--container", CONTAINER, *rules)
    session = started.stdout.strip()
    assert (
        f"--deny-read {lab.home} has no effect" in started.stderr and started.stderr.count("no effect") == 1
    )
    assert f"- reading or writing: {key.parent}" in lab.fumehood("context", session).stdout
    assert not any(each.is_dir() for each in (cgroups.folder / CONTAINER).iterdir())

    tries = "for try in '/bin/cat /app/private/key' 'echo >>/app/locked' /bin/id 'echo >/app/free'"
    tries += '; do (eval "$try") >/tmp/out 2>&1 && echo yes || echo no; done'
    assert shell.output(tries).split() == ["no", "no", "no", "yes"] and locked.read_text() == "original\n"
    assert neighbour.output(tries).split() == ["yes"] * 4

    # The rules outlive the supervisor, and the reaper leaves them to whoever stops the session.
    os.kill(lab.json("inspect", session)["supervisor_pid"], signal.SIGKILL)
    wait_for(lambda: lab.json("ls")[0]["state"] == "abandoned", "the supervisor's end")
    assert [each["session"] for each in lab.json("reap", "--older-than", "0")["spared"]] == [session]
    assert shell.output(tries).split() == ["no", "no", "no", "yes"]
    assert lab.fumehood("stop", session).status == 0
    assert shell.output(tries).split() == ["yes"] * 4
    assert {(each["kind"], each["target"]) for each in lab.json("show", session)["denied"]} == {
        ("read", str(key)),
        ("write", str(locked)),
        ("exec", "/bin/busybox called as id"),
    }


@pytest.mark.backend("namespace")
def test_the_other_commands_tell_the_truth_of_it(lab, unit):
    key = lab.file("outside/home/.aws/credentials")
    shell = Shell(lab, unit, ["env", f"HOME={key.parent.parent}"])
    session = attach(lab, "--cgroup", unit)
    assert "- nothing" in lab.fumehood("context", session).stdout
    (lab.outside / "built").mkdir()
    shell.output(f"cat {key}; echo >{lab.outside}/built/made")
    lab.fumehood("stop", session)
    receipt = ended(lab, session)
    assert [each["path"] for each in receipt["read"]] == [str(key)]
    assert "no-workspace" in [each["code"] for each in receipt["gaps"]]
    assert "Only `fumehood run` takes a snapshot" in lab.fumehood("diff", session).stderr
    assert f"{lab.outside}/built" in lab.fumehood("policy", "learn", session).stdout


def test_calls_that_no_tracepoint_shows_are_a_named_gap(lab, unit):
    shell = Shell(lab, unit)
    session = attach(lab, "--cgroup", unit)
    source = (
        f"import ctypes as c; print(c.CDLL(None).syscall({call_number('io_setup')}, 1, c.byref(c.c_long())))"
    )
    assert shell.output(f'{" ".join(PYTHON)} -c "{source}"') == "0\n"
    lab.fumehood("stop", session)
    (gap,) = (each for each in lab.json("show", session)["gaps"] if each["code"] == "unseen-calls")
    assert gap["text"].startswith(os.path.realpath(PYTHON[0]))


@pytest.mark.backend("namespace")
def test_the_reaper_detaches_and_kills_nothing(lab, unit):
    shell = Shell(lab, unit)
    session = attach(lab, "--cgroup", unit)
    os.kill(lab.json("inspect", session)["supervisor_pid"], signal.SIGKILL)
    wait_for(lambda: lab.json("reap", "--older-than", "0")["reaped"], "the reaper")
    assert shell.output("echo alive") == "alive\n" and not has_programs(unit)
    assert attach(lab, "--cgroup", unit) != session


def test_the_list_of_hosts_holds_on_either_back_end(lab, unit):
    with socket.create_server(("127.0.0.1", 0)) as listed, socket.create_server(("127.0.0.1", 0)) as other:
        shell, ports = Shell(lab, unit), [each.getsockname()[1] for each in (listed, other)]
        session = attach(lab, "--cgroup", unit, "--only-host", f"127.0.0.1:{ports[0]}")
        source = (
            f"import socket; print([socket.socket().connect_ex(('127.0.0.1', port)) for port in {ports}])"
        )
        tries = f'{" ".join(PYTHON)} -c "{source}"'
        assert shell.output(tries) == "[0, 1]\n"
        assert lab.fumehood("grant", session, "--only-host", f"127.0.0.1:{ports[1]}").status == 0
        assert shell.output(tries) == "[0, 0]\n"
    assert [each["target"] for each in lab.json("show", session)["denied"]] == [f"127.0.0.1:{ports[1]}"]


@pytest.mark.backend("namespace")
def test_what_it_cannot_do_is_refused_with_the_reason(lab, cgroups, unit):
    def refusal(*flags):
        run = lab.fumehood("attach", "--backend", "namespace", *flags)
        assert run.status == 2 and "Traceback" not in run.stderr and run.stdout == "", run.stderr
        return run.stderr

    shell = Shell(lab, unit)
    assert "root cgroup" in refusal("--cgroup", cgroup_top())
    assert "not the folder of a cgroup" in refusal("--cgroup", lab.root)
    assert "no running container" in refusal("--container", CONTAINER)
    assert "only bpf-lsm can hold --deny-exec" in refusal("--cgroup", unit, "--deny-exec", "id")
    assert "--deny-command cannot hold" in refusal("--cgroup", unit, "--deny-command", "git push")
    assert "Give --root" in refusal("--cgroup", unit, "--preset", "secrets")
    assert "Give --root" in refusal("--cgroup", unit, "--deny-write", ":roots/x")
    assert "holds Fumehood itself" in shell.output(f"{FUMEHOOD} attach --backend namespace --cgroup {unit}")
    assert lab.json("ls") == [] and not has_programs(unit)

    attach(lab, "--cgroup", unit)
    (unit / "child").mkdir()
    for folder in (unit, unit / "child", cgroups.folder):
        assert "overlaps a session" in refusal("--cgroup", folder)
    assert "sessions do not nest" in shell.output(f"{FUMEHOOD} run -- true")


@pytest.mark.backend("namespace")
@pytest.mark.user("member")
def test_the_services_group_is_not_enough(lab, unit):
    Shell(lab, unit)
    run = lab.member("attach", "--cgroup", unit)
    assert run.status != 0 and "sudo" in run.stderr and not has_programs(unit) and lab.json("ls") == []
