"""Through Debian's sudo, either way round, the command finds all as its caller had it."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.client.accounts import GROUPS, Accounts
from tests.gateways.web_world import web_world
from tests.host.refusal import assert_refused
from tests.lab import PYTHON, SYSTEM_PATH, wait_for
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.user("nobody")
CALLS_SUDO, UNDER_SUDO = (FUMEHOOD,), ("sudo", FUMEHOOD)
both_ways = pytest.mark.parametrize("fumehood", [CALLS_SUDO, UNDER_SUDO], ids=["calls-sudo", "under-sudo"])

REPORT = f"""#!{PYTHON[0]} -ISB
import json, os, resource, sys
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
names = ("Uid", "Gid", "Groups", "Umask", "CapEff", "SigIgn", "SigBlk")
facts = {{
    "arguments": sys.argv[2:],
    "status": {{name: status[name].split() for name in names}},
    "environment": dict(each.split("=", 1) for each in open("/proc/self/environ").read().split("\\0")[:-1]),
    "limits": [resource.getrlimit(number) for number in range(16)],
    "nice": os.nice(0),
    "cwd": os.getcwd(),
    "descriptors": sorted(os.listdir("/proc/self/fd")),
    "read": [open(sys.argv[1]).read(), os.read(7, 100).decode(), sys.stdin.read()],
}}
open("/dev/stderr", "w").write("to stderr\\n")
open("made", "w").close()
print(json.dumps(facts))
"""


@pytest.mark.parametrize(
    "fumehood",
    [
        pytest.param(CALLS_SUDO, id="calls-sudo"),
        pytest.param(UNDER_SUDO, id="under-sudo", marks=pytest.mark.native),
    ],
)
def test_the_command_is_the_callers(lab, accounts, fumehood):
    lab.file("bin/report", REPORT, 0o755)
    lab.file("app/sub/seven", "from a file")
    environment = {"PATH": f"{lab.top}/bin:{SYSTEM_PATH}", "API_KEY": "two\nlines=", "TMPDIR": "/var/tmp"}
    # sudo lowers this hard limit to 0, and on some hosts not even root can raise one.
    core = 1000 if lab.call("sh", "-c", "ulimit -c 0; ulimit -c 1").status == 0 else 0

    def report(*wrapper):
        script = (
            f"cd sub; umask 027; ulimit -c {core}; ulimit -n 500; ulimit -Sn 300; ulimit -Ss 4000; "
            "ulimit -St 900; set -o pipefail; echo piped | "
            "nice -n 3 \"$@\" report <(echo substituted) '' 'a b' 7<seven 2> >(cat >&2); exit"
        )
        run = accounts.call("bash", "-c", script, "bash", *wrapper, env=environment)
        assert (run.status, run.stderr) == (0, "to stderr\n")
        made = lab.root / "sub/made"
        assert (made.stat().st_uid, made.stat().st_gid, made.stat().st_mode & 0o777) == (
            lab.uid,
            lab.gid,
            0o640,
        )
        made.unlink()
        return json.loads(run.stdout)

    bare = report()
    assert bare["status"]["Groups"] == list(map(str, GROUPS))
    assert bare["read"] == ["substituted\n", "from a file", "piped\n"]
    wrapped = report(*fumehood, "run", "--backend", lab.backend, "--quiet", "--receipt", "receipt.json", "--")

    written = lab.root / "sub/receipt.json"
    receipt = json.loads(written.read_text())
    assert (written.stat().st_uid, written.stat().st_mode & 0o777) == (lab.uid, 0o640)
    assert (receipt["user"], receipt["roots"]) == ("nobody", [str(lab.root / "sub")])
    assert (lab.state / "sessions" / receipt["session"]).is_dir()
    assert wrapped["environment"].pop("FUMEHOOD_SESSION") == receipt["session"]
    assert wrapped["environment"].pop("TMPDIR") != bare["environment"].pop("TMPDIR")
    assert wrapped == bare


@pytest.mark.native
@both_ways
def test_the_callers_environment_is_never_applied_as_root(lab, accounts, fumehood):
    witness = lab.folder("witness")
    witness.chmod(0o777)
    note = f"import os; open(f'{witness}/python-{{os.geteuid()}}', 'w')"
    variables = {
        "PYTHONPATH": str(lab.file("modules/sitecustomize.py", note).parent),
        "LD_PRELOAD": "libz.so.1",
        # The loader leaves a file for each process that obeys these variables.
        "LD_DEBUG": "files",
        "LD_DEBUG_OUTPUT": f"{witness}/loader",
    }
    run = accounts.call(
        *("env", *(f"{name}={value}" for name, value in variables.items())),
        *(*fumehood, "run", "--allow-write", witness, "--", PYTHON[0], "-Bc"),
        "import os; print(os.environ['LD_PRELOAD'])",
    )
    assert (run.status, run.stdout) == (0, "libz.so.1\n")
    assert (witness / f"python-{lab.uid}").exists() and list(witness.glob("loader.*"))
    assert {path.stat().st_uid for path in witness.iterdir()} == {lab.uid}


@pytest.mark.native
def test_a_variable_on_sudos_command_line_wins(accounts):
    command = ("sudo", "COLOUR=new", FUMEHOOD, "run", "--", "printenv", "COLOUR")
    assert accounts.call(*command, env={"COLOUR": "old"}).stdout == "new\n"


@pytest.mark.native
@both_ways
def test_records_and_housekeeping(lab, accounts, fumehood):
    def answer(*argv, **options):
        run = accounts.call(*argv, "--json", **options)
        assert run.status == 0, run.stderr
        return json.loads(run.stdout)

    assert accounts.call(*fumehood, "run", "--", "sh", "-c", "exit 3").status == 3
    # Root's later session is not the caller's `last`, nor the caller's to remove.
    assert lab.fumehood("run", "--name", "roots", "--", "true").status == 0
    receipt = answer(*fumehood, "show", "last")
    assert receipt["exit_code"] == 3
    assert [each["session"] for each in answer(FUMEHOOD, "ls")] == [receipt["session"]]
    assert receipt["session"] in [each["session"] for each in answer(*fumehood, "ls")]
    assert answer(FUMEHOOD, "ls", user="stranger") == []
    assert_refused(accounts.call(FUMEHOOD, "rm", "roots"), "no session of yours", status=2)

    assert answer(*fumehood, "doctor")["ok"]
    assert answer(*fumehood, "reap")["failed"] == []
    assert accounts.call(*fumehood, "rm", "last").status == 0
    assert [each["name"] for each in lab.json("ls")] == ["roots"]


@pytest.mark.native
@both_ways
def test_errors_and_statuses_come_through(lab, accounts, fumehood):
    run = (*fumehood, "run", "--quiet")
    assert_refused(accounts.call(*run, "--root", "missing", "--", "touch", "ran"), "missing", "--root")
    assert_refused(accounts.call(*run, "--receipt", lab.top / "r", "--", "touch", "ran"), "not writable")
    assert_refused(accounts.call(*run, "--", "no-such-program"), "not found", status=127)
    assert not (lab.root / "ran").exists()
    assert accounts.call(*run, "--fail-on", "denied", "--", "sh", "-c", "touch ../app-old/x; :").status == 123
    assert accounts.call(*run, "--user", "typist", "--", "id", "-un").stdout == "typist\n"


@pytest.mark.native
@both_ways
def test_a_signal_reaches_the_command_once(lab, accounts, fumehood):
    script = "trap 'echo got' TERM; trap 'exit 4' USR1; echo ready; while :; do sleep 0.02; done"
    command = [*accounts.prefix(), *fumehood, "run", "--quiet", "--", "sh", "-c", script]
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, env=lab.environment, **options) as client:
        assert client.stdout.readline() == b"ready\n"
        # To the whole job, as `timeout` and CI runners do. sudo itself would double that.
        (os.killpg if fumehood == CALLS_SUDO else os.kill)(client.pid, signal.SIGTERM)
        assert client.stdout.readline() == b"got\n"
        client.send_signal(signal.SIGUSR1)
        assert (client.stdout.read(), client.wait()) == (b"", 4)


@pytest.mark.native
@both_ways
def test_keep_and_exec(lab, accounts, fumehood):
    script = "(until [ -e go ]; do sleep 0.02; done; touch went) >/dev/null 2>&1 &"
    assert accounts.call(*fumehood, "run", "--keep", "--", "sh", "-c", script).status == 0
    shell = ("sh", "-c", 'ulimit -n 200; "$@"; exit', "sh")
    joined = accounts.call(*shell, *fumehood, "exec", "last", "--", "sh", "-c", "ulimit -n; >go")
    assert (joined.status, joined.stdout) == (0, "200\n")
    wait_for((lab.root / "went").exists, "the kept process to go on")
    assert accounts.call(*fumehood, "stop", "last").status == 0


@pytest.mark.native
@both_ways
def test_names_and_a_private_network(lab, fumehood):
    with web_world(lab.folder("world")), Accounts(lab) as accounts:
        script = "curl -s --noproxy '*' site.test/hello other.test/hello localhost:3128/hello localhost/hello"
        for rules, count in (("--only-host", "site.test"), 2), ((), 3):
            flags = ("--backend", lab.backend, "--private-net", "--host-port", "3128", *rules)
            run = accounts.call(*fumehood, "run", "--state-dir", lab.state, *flags, "--", "sh", "-c", script)
            assert run.stdout == "hello\n" * count, run.stderr


@pytest.mark.native
def test_an_installation_that_root_does_not_see(lab, accounts):
    """As after `pip install --user`."""
    source = (
        "import os\nif not os.geteuid(): import not_there\nfrom fumehood.cli.main import main\nexit(main())"
    )
    script = lab.file("script", f"#!{sys.executable}\n{source}", 0o755)
    assert lab.call(*accounts.enter, "mount", "--bind", script, FUMEHOOD).status == 0
    assert_refused(accounts.call(FUMEHOOD, "run", "--", "true"), "does not find", "virtual environment")


@pytest.mark.native
def test_a_python_that_only_root_can_read(lab, accounts):
    library, upper, work = os.path.dirname(os.__file__), lab.top / "upper", lab.top / "work"
    for folder in (upper, work):
        folder.mkdir(0o700)
    layers = f"lowerdir={library},upperdir={upper},workdir={work}"
    assert lab.call(*accounts.enter, "mount", "-t", "overlay", "-o", layers, "none", library).status == 0
    assert accounts.call("ls", library).status != 0
    run = accounts.call(*UNDER_SUDO, "run", "--receipt", "r", "--", "sh", "-c", "touch a ../b; sleep 600 &")
    assert (run.status, "exited with status 0" in run.stderr) == (0, True), run.stderr


@pytest.mark.native
@pytest.mark.parametrize("user", ["stranger", "typist"])
def test_without_the_right_or_a_terminal_nothing_runs(lab, accounts, user):
    lab.root.chmod(0o777)
    run = accounts.call(FUMEHOOD, "run", "--", "touch", "ran", user=user)
    # sudo's own words follow, and sudo-rs has others.
    assert_refused(run, "sudo did not grant it: ", f"sudo {FUMEHOOD}")
    assert not (lab.root / "ran").exists()
    doctor = accounts.call(FUMEHOOD, "doctor", "--json", user=user)
    assert (doctor.status, json.loads(doctor.stdout)["checks"][0]["name"]) == (2, "privilege")
    assert_refused(accounts.call(FUMEHOOD, "reap", user=user), "sudo did not grant it", status=2)
