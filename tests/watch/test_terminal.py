"""On a real terminal, in tmux: the view, and how a session's own terminal tells of an ask."""

import shlex

import pytest

from tests.approvals.person import settle, waiting
from tests.client.screen import Screen
from tests.lab import wait_for
from tests.lifecycle.watch import assert_explained, is_alive, keep, succeed
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


@pytest.fixture
def screen(lab):
    user = ["/usr/bin/setpriv", f"--reuid={lab.uid}", f"--regid={lab.gid}", "--clear-groups"]
    screen = Screen(lab, {"TERM": "tmux-256color", "F": FUMEHOOD}, user, lab.uid)
    screen.resize(80, 24)
    yield screen
    screen.close()


def shows(screen, text):
    wait_for(lambda: text in screen.picture(), f"{text!r} on the screen")


def test_the_owner_watches_by_keyboard_and_gets_the_terminal_back(lab, screen):
    assert_explained(lab.fumehood("watch"), 2, "needs a terminal")
    keep(lab, "true", "--user", "daemon", "--name", "theirs")
    title = screen.tell("pane_title")
    screen.type("$F watch")
    shows(screen, "No session is live")
    client = lab.start(["sh", "-c", 'touch "$1"', "sh", "a\x1b]2;taken\x07"], "--ask-command", "touch")
    shows(screen, r"touch 'a\x1b]2;taken\x07'")
    screen.resize(120, 30)
    shows(screen, str(lab.root))
    screen.press("a")
    assert client.wait() == 0
    screen.press("Enter")
    shows(screen, "approved by nobody")
    assert screen.tell("pane_title") == title and "theirs" not in screen.text()
    screen.press("q")
    wait_for(lambda: screen.tell("alternate_on") == "0", "the shell's screen")
    shows(screen, "$F watch\nstatus 0>")

    screen.type("sh -c 'echo pid $$; exec $F watch'")
    pid = int(screen.expect(r"pid (\d+)")[1])
    shows(screen, "0 live")
    screen.close()
    wait_for(lambda: not is_alive(pid), "the view to end with its terminal")


@pytest.mark.user("member")
@pytest.mark.parametrize("draws", [False, True], ids=["lines", "full-screen"])
@pytest.mark.parametrize("command", ["run", "exec"])
def test_the_sessions_own_terminal_tells_of_an_ask(lab, screen, command, draws):
    keep(lab, "true", "--name", "kept", "--ask-command", "touch")
    start = "run --quiet --ask-command touch" if command == "run" else "exec kept"
    script = "stty raw; printf '\\033[2J\\033[Hdrawn'; " * draws + "touch x; read line"
    title = screen.tell("pane_title")
    screen.type(f"$F {start} -- sh -c {shlex.quote(script)}")
    (ask,) = waiting(lab)
    wait_for(lambda: "1 ask waits" in screen.tell("pane_title"), "the title")
    assert "\a" in screen.text()
    if draws:
        assert screen.picture().split() == ["drawn"]
    else:
        shows(screen, f"ask {ask['id']} waits: touch x")
    settle(lab, "approve", ask["id"])
    wait_for(lambda: screen.tell("pane_title") == title, "the title to come back")


def test_undo_asks_before_it_touches_what_another_session_changed(lab, screen):
    shared = lab.file("app/shared")
    first = keep(lab, "echo 1 >>shared", "--snapshot")
    lab.run("echo 2 >>shared")
    succeed(lab, "stop", first.id)
    for answer, status, content in (("", 2, "original\n1\n2\n"), ("y", 0, "original\n")):
        screen.type(f"$F undo {first.id}")
        screen.expect(r"(?s)also changed.*\[y/N\]")
        screen.type(answer)
        assert (screen.status(), shared.read_text()) == (status, content)
