"""`fumehood watch` at 80x24, driven by Textual's pilot, on real sessions."""

import asyncio
import time

import pytest
from textual.events import Key

from fumehood.cli.watch.app import WatchApp
from fumehood.state.folder import StateFolder
from tests.approvals.test_channel import CLIENT
from tests.lab import PYTHON
from tests.lifecycle.watch import keep, kill, server, succeed
from tests.machine import PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]
HOSTILE = "[bold red]x[/] [@click=app.quit]y \x1b]0;z\x07\x1b[2J \u202e"
SPELT = r"[bold red]x[/] [@click=app.quit]y \x1b]0;z\x07\x1b[2J \u202e"


class View:
    def __init__(self, pilot):
        self.pilot, self.press = pilot, pilot.press

    def lines(self):
        return [strip.text for strip in self.pilot.app.screen._compositor.render_strips()]

    async def until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert not self.pilot.app.failure, repr(self.pilot.app.failure)
            assert time.monotonic() < deadline, "\n".join([f"gave up waiting for {what}", *self.lines()])
            await asyncio.sleep(0.03)

    async def shows(self, *texts):
        await self.until(lambda: all(any(text in line for line in self.lines()) for text in texts), texts)

    async def lacks(self, text):
        await self.until(lambda: not any(text in line for line in self.lines()), f"{text} to go")

    async def readable(self):
        await self.until(lambda: not self.pilot.app.query_one("AskPanel").is_too_new, "the keys to count")

    def row(self, name):
        return next((line.split() for line in self.lines() if line.startswith(name)), [])


def watch(lab, steps, opened=None):
    async def drive():
        async with (app := WatchApp(StateFolder(str(lab.state)), opened, None)).run_test(
            size=(80, 24)
        ) as pilot:
            await steps(View(pilot))
        if app.failure:
            raise app.failure

    asyncio.run(drive())


def test_it_lists_them_with_those_that_need_a_person_first(lab):
    lab.file("app/.git/HEAD", "ref: refs/heads/login\n")

    async def steps(view):
        await view.shows("No session is live")
        await view.press("enter", "g", "s", "a", "down")
        calm = keep(lab, server(), "--name", "calm")
        refused = keep(lab, "touch a b ../app-old/x; true", "--name", "refused")
        lab.start("touch held", "--name", "asking", "--ask-command", "touch")
        await view.shows("3 live", "1 ask waits", "ASKING")
        assert [line.split()[0] for line in view.lines()[2:5]] == ["asking", "refused", "calm"]
        await view.until(lambda: view.row("calm")[8].endswith("%"), "its CPU")
        _, state, workspace, branch, _, changes, denials, port, _, memory = view.row("calm")
        assert (state, branch, changes, denials, port) == ("kept", "login", "0", "0", calm.run.stdout.strip())
        assert workspace.endswith("/app") and memory.endswith("M") and view.row("refused")[5:7] == ["2", "1"]

        lab.run("echo 2 >>a")
        await view.shows("overlaps in", " !2 ")
        kill(refused.supervisor)
        await view.until(lambda: view.row("refused")[1] == "abandoned", "its death")
        await view.pilot.resize_terminal(160, 40)
        await view.shows(str(lab.root))
        await view.pilot.resize_terminal(10, 3)
        await view.pilot.resize_terminal(80, 24)
        succeed(lab, "stop", refused.id)
        succeed(lab, "rm", refused.id)
        await view.shows("removed")

    watch(lab, steps)


def test_one_key_decides_the_ask_that_is_shown(lab):
    question = CLIENT + 'open("answer", "w").write(call("ask", question="Which port?")["answer"])'
    script = f'touch yes "$1"; touch no; touch long {"z" * 90}/{" w" * 900}; {" ".join(PYTHON)} "$2"'
    command = ["sh", "-c", script, "sh", HOSTILE.replace("/", "|"), lab.file("ask.py", question)]
    client = lab.start(command, "--ask-command", "touch")

    async def steps(view):
        await view.shows("│touch yes", SPELT.replace("/", "|"))
        first, repeat = Key("a", "a"), Key("a", "a")
        repeat.time = first.time + 0.03
        view.pilot.app.post_message(first)
        await view.shows("│touch no")
        await view.readable()
        view.pilot.app.post_message(repeat)
        await view.pilot.pause()
        await view.press("r")
        await view.shows("│touch long", "v shows it all")
        await view.press("a")
        await view.shows("Approve this?")
        await view.shows("more lines: y turns the page")
        await view.press("enter", "y")
        await view.lacks("y turns the page")
        await view.press("n")
        await view.shows("v shows it all")
        await view.press("t", *"nay", "enter")
        await view.shows("│Which port?")
        await view.press("t", *"8080", "enter")
        await view.shows("exited")

    watch(lab, steps)
    client.communicate()
    assert [(lab.root / name).exists() for name in ("yes", "no", "long")] == [True, False, False]
    assert [each["answer"] for each in lab.json("show", "last")["asks"]] == [None, None, "nay", "8080"]
    assert (lab.root / "answer").read_text() == "8080"


def test_an_opened_session_is_followed_widened_and_stopped(lab):
    lab.file("app/notes")
    held = keep(lab, "sleep 3000 >/dev/null 2>&1 &", "--snapshot", "--name", "api")

    def write_outside():
        return lab.fumehood("exec", "api", "--", "touch", lab.outside / "x").status

    async def steps(view):
        await view.shows("1 events", "sleep 3000")
        succeed(lab, "exec", "api", "--", "sh", "-c", 'echo "$1" >>notes', "sh", HOSTILE)
        await view.shows(f"{lab.root}/notes")
        await view.press("right")
        await view.shows("MiB  sleep 3000")
        await view.press("3")
        await view.shows(f"+{SPELT}")
        await view.press("g")
        await view.shows("no denial's hint names a grant")
        assert write_outside()
        await view.press("4")
        await view.shows(f"write {lab.outside}/x")
        await view.press("g")
        await view.shows(f"--allow-write {lab.outside}", "may create, change and")
        await view.press("enter", "n")
        assert write_outside()
        await view.press("g")
        await view.shows("Widen api?")
        await view.press("y")
        await view.shows("granted: write")
        assert write_outside() == 0
        await view.press("escape", "s")
        await view.shows("Stop api, and end its 1 process?")
        await view.press("enter", "escape")
        assert held.work()
        await view.press("s")
        await view.shows("Stop api")
        await view.press("y")
        await view.shows("stopped", "exited")

    watch(lab, steps, held.id)
    held.assert_gone()
