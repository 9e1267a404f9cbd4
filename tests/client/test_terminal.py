"""On a real terminal, a command in a session behaves as it does unwrapped, by whichever way it got there."""

import errno
import os
import re
import select
import signal
from pathlib import Path

import pytest

from tests.client.accounts import PASSWORD
from tests.client.screen import Screen
from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD, GUEST, PATIENCE

PASSWORD_PROMPT = "password for typist: |Password: "  # sudo's, or sudo-rs's
# Who the session's user is, on each way.
WAYS = {
    "root": "root",
    "user": "nobody",
    "calls-sudo": "nobody",
    "under-sudo": "nobody",
    "keep": "root",
    "exec": "nobody",
    "service": "member",
}
# Whatever it runs, sudo-rs does not stop a background job that reads, and its pty outlives the terminal.
WITHOUT_SUDO_RS_PTY = [name for name in WAYS if (GUEST, name) != ("ubuntu-like", "under-sudo")]


def ways(*names, in_guests=()):
    def marks(name):
        return [pytest.mark.user(WAYS[name]), *([] if name in in_guests else [pytest.mark.native])]

    return pytest.mark.parametrize("way", [pytest.param(name, marks=marks(name)) for name in names or WAYS])


@pytest.fixture
def screen(lab, way, request):
    """In its shell, `$RUN COMMAND` takes that way into a session."""
    run = f"{FUMEHOOD} run --backend {lab.backend} --quiet"
    line = {
        "root": run,
        "user": f"{run} --user nobody",
        "calls-sudo": run,
        "under-sudo": f"sudo {run}",
        "service": run,
        "keep": f"{run} --keep",
        "exec": f"{FUMEHOOD} exec kept",
    }[way]
    if way == "exec":
        assert lab.run("true", "--keep", "--name", "kept").status == 0
    console = lab.file("console.py", Path(__file__).with_name("console.py").read_text())
    variables = {"RUN": f"{line} --", "CONSOLE": " ".join([*PYTHON, str(console)])}
    if "sudo" in way:
        screen = Screen(lab, variables, request.getfixturevalue("accounts").prefix(), lab.uid)
    elif way == "service":
        screen = Screen(lab, variables, lab.as_member(), lab.uid)
    else:
        screen = Screen(lab, variables)
    yield screen
    screen.close()


def converse(screen, line, interrupts=0):
    screen.type(line)
    assert int(screen.expect(rf"\[read {line} after (\d+) interrupts\]")[1]) == interrupts


def modes(screen):
    return re.search(r"(?:[0-9a-f]+:){10}[0-9a-f:]+", screen.run("stty -g")[1])[0]


@ways(in_guests=("root", "calls-sudo"))
def test_keys_resize_and_job_control(screen):
    before = modes(screen)
    screen.type("$RUN $CONSOLE")
    screen.expect(r"\[started at 100x40\]\r\n")
    converse(screen, "hello")
    screen.resize(120, 30)
    screen.expect("SIGWINCH at 120x30")
    screen.press("C-c")
    screen.expect("SIGINT")
    converse(screen, "once", interrupts=1)
    screen.type("inject")
    assert int(screen.expect(r"errno (\d+)")[1]) == errno.EPERM
    screen.type("reopen")
    screen.expect("again again again")
    screen.type("pty")
    screen.expect("pty gave through")

    screen.press("C-z")
    screen.expect("Stopped")
    assert screen.status() == 128 + signal.SIGTSTP
    assert modes(screen) == before
    screen.resize(90, 20)
    screen.type("fg")
    screen.expect("SIGCONT at 90x20")
    converse(screen, "back", interrupts=1)

    screen.type("crash")
    assert screen.status() == 128 + signal.SIGKILL
    assert modes(screen) == before


@ways()
def test_bg_lets_it_run_and_leaves_the_keyboard_to_the_shell(lab, screen):
    # Not dash, which cannot be stopped in the middle of its vfork().
    script = "echo $((6*7)); until [ -e go ]; do sleep 0.02; done; touch went; exec $CONSOLE"
    screen.type(f"$RUN bash -c '{script}'")
    screen.expect("42")
    screen.press("C-z")
    screen.expect("Stopped")
    screen.status()
    screen.run("bg")
    screen.type("touch go")
    wait_for((lab.root / "went").exists, "the job to go on")
    # It has come to read its input.
    screen.expect("Stopped")
    screen.type("fg")
    screen.expect("SIGCONT")
    converse(screen, "hello")
    screen.press("C-d")
    assert screen.status() == 7


@ways(*WITHOUT_SUDO_RS_PTY)
def test_started_in_the_background(screen):
    screen.type("$RUN sh -c 'echo $((6*7))' & wait $!; echo ended $?")
    screen.expect(r"(?s)42.*ended 0")
    screen.status()
    screen.type("$RUN $CONSOLE &")
    screen.expect("Stopped")
    screen.type("fg")
    screen.expect("SIGCONT")
    # With the modes of a foreground job, not those of the shell's line editor: erase works.
    screen.type("hellx\x7fo")
    screen.expect(r"\[read hello after")
    screen.press("C-d")
    assert screen.status() == 7


@ways("root", "user", "calls-sudo")
def test_a_stopped_job_can_be_killed(lab, screen):
    screen.type("$RUN cat &")
    screen.expect("Stopped")
    screen.type("kill %1")
    screen.expect("Exit 143")
    # This one reaches the client alone, and the command must not stay stopped for ever.
    screen.type("$RUN cat &")
    screen.expect("Stopped")
    screen.type("kill -KILL $!")
    wait_for(lambda: [each["exit_code"] for each in lab.json("ls")] == [129, 143], "both records to close")


@ways()
def test_ctrl_c_ends_the_loop_around_it(way, screen):
    loop = 'for n in 6 7; do $RUN sh -c "echo round \\$(($n*7)); exec sleep 600"; done'
    # sudo keeps the key's signal from a script, whatever it runs.
    for line in (loop, f"bash -c '{loop}'")[: 1 if way == "under-sudo" else 2]:
        screen.type(line)
        screen.expect("round 42")
        screen.press("C-c")
        assert screen.status() == 128 + signal.SIGINT
    assert "round 49" not in screen.text()


@ways()
def test_a_shell_inside_has_its_own_job_control(screen):
    screen.type("$RUN env PS1='inner$((6*7)) $?> ' bash --norc -i")
    screen.expect("inner42 0> ")
    screen.type("$CONSOLE")
    screen.expect("started at")
    screen.press("C-z")
    screen.expect(r"(?s)Stopped.*inner42 148> ")
    screen.type("fg")
    screen.expect("SIGCONT")
    screen.press("C-c")
    screen.expect("SIGINT")
    converse(screen, "hello", interrupts=1)
    screen.press("C-d")
    screen.expect("inner42 7> ")
    screen.type("exit 5")
    assert screen.status() == 5
    assert "job control" not in screen.text()


@ways()
def test_pipelines(way, screen):
    # sudo turns the terminal's output processing off, whatever it runs.
    end = "\r*\n" if way == "under-sudo" else "\r\n"
    before = modes(screen)
    status, shown = screen.run("echo abc | $RUN tr a-c A-C")
    assert status == 0 and re.search(f"ABC{end}", shown), shown
    status, shown = screen.run(
        "$RUN sh -c 'echo $((6*7)); test -t 0 && test ! -t 1' | cat; (exit $PIPESTATUS)"
    )
    assert status == 0 and re.search(f"42{end}", shown), shown
    screen.type("$RUN sh -c 'echo $((6*8)); read word; echo $word$word' | cat")
    screen.expect("48")
    screen.type("bon")
    screen.expect(f"bonbon{end}")
    assert screen.status() == 0
    assert modes(screen) == before


@ways("root", "user", "calls-sudo")
def test_a_prompt_within_a_command_substitution(screen):
    screen.type("""echo "<$($RUN sh -c 'echo $((6*7)) >&2; read word; echo $word$word')>" """)
    screen.expect("42")
    screen.type("bon")
    screen.expect("<bonbon>")
    assert screen.status() == 0


@ways("root", "user")
def test_an_orphaned_job_that_reads_is_hung_up(lab, screen):
    screen.run("($RUN sh -c 'until [ -e go ]; do sleep 0.02; done; read word' </dev/tty &)")
    screen.run("touch go")
    (session,) = wait_for(lambda: [each for each in lab.json("ls") if each["state"] == "exited"], "its end")
    assert session["exit_code"] == 128 + signal.SIGHUP
    assert "42" in screen.run("echo $((6*7))")[1]


@ways("root", "user")
def test_the_timeout_gives_the_terminal_back(screen):
    before = modes(screen)
    status, _ = screen.run("${RUN% --} --timeout 0.5 -- sh -c 'stty raw -echo; exec sleep 600'")
    assert (status, modes(screen)) == (124, before)


@ways("root", "user", "calls-sudo", "keep", "exec")
def test_a_pager_keeps_the_keyboard(screen):
    pager = "{ read first; echo $first; read key </dev/tty; echo $key$key; touch go; }"
    screen.type(f"$RUN sh -c 'echo $((6*7)); until [ -e go ]; do sleep 0.02; done' | {pager}")
    screen.expect("42")
    screen.type("bon")
    screen.expect("bonbon")
    assert screen.status() == 0


@ways()
def test_a_password_prompt_with_no_stream_on_the_terminal(lab, screen):
    lab.file("app/ask.py", "import getpass; print(getpass.getpass('Pass' + 'word: ')[::-1])")
    screen.type(f"$RUN {' '.join(PYTHON)} ask.py </dev/null >answer 2>&1")
    screen.expect("Password: ")
    screen.type("hunter2")
    assert screen.status() == 0
    assert (lab.root / "answer").read_text() == "2retnuh\n"
    assert "hunter2" not in screen.text()


@ways(*WITHOUT_SUDO_RS_PTY)
def test_a_closed_terminal_hangs_up_and_the_record_closes(lab, way, screen):
    # No `touch`: the shell above and the kernel each send a SIGHUP, and the second would end it.
    script = 'trap ": >hung-up" HUP; echo $((6*7)); cat; until [ -e hung-up ]; do sleep 0.02; done; cat'
    screen.type(f"$RUN sh -c '{script}; : >ended; exit 9'")
    screen.expect("42")
    screen.close()
    wait_for((lab.root / "ended").exists, "the command to get SIGHUP, and to find its input ended")
    state, status = {"keep": ("kept", 9), "exec": ("kept", 0)}.get(way, ("exited", 9))
    (session,) = wait_for(lambda: [each for each in lab.json("ls") if each["state"] == state], state)
    receipt = lab.json("show", session["session"])
    assert (receipt["exit_code"], receipt["complete"]) == (status, True)


SPY = """
import os, select, sys, time
def opened(path):
    try:
        return [os.open(path, os.O_RDONLY | os.O_NOCTTY)]
    except OSError:
        return []
held = [0, 1, 2, *opened("/dev/tty"), *opened(sys.argv[1])]
with open("held", "w") as file:
    print(*(f"{os.fstat(each).st_dev}:{os.fstat(each).st_rdev}" for each in held), file=file)
if os.fork():
    sys.exit()
while not os.path.exists("go"):
    print("still here", flush=True)
    for each in select.select(held, [], [], 0.02)[0]:
        with open("overheard", "ab") as file:
            file.write(os.read(each, 100))
open("survived", "w").close()
"""


@ways("keep", "exec", in_guests=("keep",))
def test_what_is_kept_outlives_the_terminal_and_cannot_read_it(lab, screen):
    lab.file("app/spy.py", SPY)
    assert screen.run(f"$RUN {' '.join(PYTHON)} spy.py {screen.name}")[0] == 0
    assert "42" in screen.run("echo $((6*7))")[1]
    terminal = os.stat(screen.name)
    screen.close()
    (lab.root / "go").touch()
    wait_for((lab.root / "survived").exists, "the background process to go on")
    assert f"{terminal.st_dev}:{terminal.st_rdev}" not in (lab.root / "held").read_text().split()
    assert not (lab.root / "overheard").exists()


@pytest.mark.native
@pytest.mark.parametrize("flags", [(), ("--keep",)], ids=["plain", "keep"])
def test_with_no_shell_on_the_terminal(lab, flags):
    """As from `ssh -t` or `script`. All output arrives, and Ctrl-C gives the promised status."""
    master, terminal = os.openpty()
    command = "seq 50000; echo $((6*7))end; exec sleep 600"
    options = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    client = lab.start(command, *flags, preexec_fn=lambda: os.login_tty(0), **options)
    os.close(terminal)
    shown = b""
    while not shown.endswith(b"42end\r\n"):
        assert select.select([master], [], [], PATIENCE)[0]
        shown += os.read(master, 1 << 16)
    assert shown.split(b"\r\n")[:-2] == [b"%d" % number for number in range(1, 50001)]
    os.write(master, b"\x03")
    assert client.wait(PATIENCE) == 128 + signal.SIGINT
    os.close(master)


@pytest.mark.native
@pytest.mark.user("nobody")
def test_sudo_asks_for_the_password_on_the_terminal(lab, accounts):
    lab.root.chmod(0o777)
    uid = accounts.ids["typist"][0]
    screen = Screen(lab, {"RUN": f"{FUMEHOOD} run --"}, accounts.prefix("typist"), uid)
    try:
        screen.type("$RUN touch never")
        screen.expect(PASSWORD_PROMPT)
        screen.press("C-c")
        assert screen.status() == 128 + signal.SIGINT
        screen.type("$RUN id -u")
        screen.expect(PASSWORD_PROMPT)
        screen.type(PASSWORD)
        screen.expect(rf"(?s){uid}\r\n.*exited with status 0[^\n]*\r\n")
        assert screen.status() == 0
        # sudo remembers it for this terminal.
        status, shown = screen.run(f"{FUMEHOOD} doctor")
        assert (status, "`fumehood run` uses" in shown) == (0, True)
    finally:
        screen.close()
    assert PASSWORD not in screen.text()
    assert not (lab.root / "never").exists()
