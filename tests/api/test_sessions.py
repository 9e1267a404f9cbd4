"""`fumehood.api`. Each `program` runs in a process of its own, after the preamble in programs.py."""

# ruff: noqa: F821

import json
import os
import signal

import psutil
import pytest

from tests.api.programs import line_of, run_program
from tests.lab import wait_for

pytestmark = [pytest.mark.native, pytest.mark.user("nobody", "member")]


def test_run_gives_the_output_and_the_receipt_and_a_denial_is_data(lab):
    def program():
        script = f"cat; echo oops >&2; touch made {OUTSIDE}/refused"
        result = run(["sh", "-c", script], input=b"\xff", capture_output=True, **OPTIONS)
        assert (result.exit_code, result.stdout, result.stderr[:4]) == (1, b"\xff", b"oops")
        assert [each.target for each in result.receipt.denied] == [f"{OUTSIDE}/refused"]
        assert open_record(result.receipt.session).receipt == result.receipt
        assert [each.state for each in list_sessions()] == ["exited"]

        error = raised(
            subprocess.CalledProcessError, run, ["id"], deny_exec="id", check=True, stderr=PIPE, **OPTIONS
        )
        assert error.returncode == 126 and "deny-exec" in error.fix
        assert run("echo >.envrc", shell=True, fail_on="flagged", **OPTIONS).exit_code == 123
        error = raised(subprocess.TimeoutExpired, run, ["sleep", "99"], timeout=1, **OPTIONS)
        assert error.result.receipt.ended_by == "timeout"
        error = raised(FumehoodError, run, ["true"], **OPTIONS | {"roots": "/absent"})
        assert "/absent" in error.cause and error.fix in str(error)
        assert "deny_exec" in str(raised(TypeError, run, ["true"], deny_execs=["id"]))

    assert run_program(lab, program) == ""
    assert (lab.root / "made").exists() and os.listdir(lab.outside) == []


def test_a_session_that_ends_during_a_command_still_gives_its_result(lab):
    def program():
        with Session(**OPTIONS) as session, ThreadPoolExecutor() as threads:
            session.exec(["touch", "earlier"])
            result = threads.submit(session.exec, "touch own; sleep 99", shell=True)
            until((ROOT / "own").exists)
            session.stop()
            assert (result.result().exit_code, len(result.result().changed)) == (143, 1)

    run_program(lab, program)


def test_exec_has_the_habits_of_subprocess(lab):
    def program():
        (ROOT / "sub").mkdir(0o777)
        with Session(**OPTIONS) as session:
            for script, options in (
                ("pwd; echo $A $HOME", {"cwd": "sub", "env": {"A": "é"}, "stdout": PIPE, "text": True}),
                (
                    "cat; echo b >&2; exit 3",
                    {"input": "a\r\n", "stdout": PIPE, "stderr": STDOUT, "encoding": "utf-16"},
                ),
                ("cat", {"input": b"x" * 3_000_000, "capture_output": True}),
                ("true", {"input": b"x" * 3_000_000}),
                ("echo a >/dev/stderr; cat", {"stdin": DEVNULL, "stderr": PIPE}),
            ):
                options["errors"] = "replace" if "encoding" in options else None
                ours, theirs = (
                    call(script, shell=True, **options) for call in (session.exec, subprocess.run)
                )
                assert all(
                    getattr(ours, each) == getattr(theirs, each)
                    for each in ("returncode", "stdout", "stderr")
                )
            raised(FileNotFoundError, session.exec, ["true"], cwd="absent")
            assert session.exec(["absent"], stderr=DEVNULL).exit_code == 127
            session.exec(["echo", "inherited"])

            # It goes on only once its first line has been seen.
            script = "echo first; until [ -e seen ]; do sleep 0.05; done"
            session.exec(script, shell=True, text=True, on_stdout=(ROOT / "seen").write_text)
            script = "echo so far; sleep 99 & echo $! >pid; wait"
            error = raised(TimeoutExpired, session.exec, script, shell=True, stdout=PIPE, timeout=2)
            assert error.stdout == b"so far\n" and "timed out" in error.result.for_model()
            until(lambda: session.exec("kill -0 $(cat pid)", shell=True, stderr=DEVNULL).exit_code)
            # A server that holds the pipe neither holds up its command, nor dies of writing to it.
            script = "(until [ -e go ]; do sleep 0.05; done; echo late; touch alive) &"
            assert session.exec(script, shell=True, capture_output=True).stdout == b""
            (ROOT / "go").touch()
            until((ROOT / "alive").exists)
        assert (session.receipt.state, session.receipt.exit_code) == ("exited", 0)
        assert "has ended" in raised(FumehoodError, session.exec, ["true"]).cause

    assert run_program(lab, program) == "inherited\n"
    assert (lab.root / "seen").read_text() == "first\n"


def test_each_of_many_threads_gets_its_own_effects_and_the_caller_is_left_alone(lab):
    def program():
        def state():
            handlers = [signal.getsignal(number) for number in range(1, 32)]
            return handlers, signal.pthread_sigmask(signal.SIG_BLOCK, ()), os.umask(0o027), dict(os.environ)

        def work(number):
            script = f"touch {number}; until [ -e all ]; do sleep 0.05; done; touch {OUTSIDE}/{number}"
            return session.exec(script, shell=True, stderr=DEVNULL)

        os.umask(0o027)
        before, forks = state(), []
        os.register_at_fork(before=lambda: forks.append(1))
        with Session(**OPTIONS) as session, ThreadPoolExecutor(8) as threads:
            results = threads.map(work, range(8))
            until(lambda: len(os.listdir()) == 8)
            (ROOT / "all").touch()
            for number, result in enumerate(results):
                assert [each.path for each in result.changed] == [f"{ROOT}/{number}"]
                assert [each.target for each in result.denied] == [f"{OUTSIDE}/{number}"]
                assert f"write {OUTSIDE}/{number}: default: no writes" in result.feedback
            assert session.exec(["true"]).feedback == ""
        assert (state(), forks) == (before, []) and (ROOT / "0").stat().st_mode & 0o777 == 0o640
        assert raised(ChildProcessError, os.wait)

    run_program(lab, program)


def test_cancelling_ends_the_command_and_not_the_session(lab):
    def program():
        async def cancel(call, name):
            task = asyncio.create_task(call(f"trap '' TERM; touch {name}; sleep 99", shell=True))
            while not (ROOT / name).exists():
                await asyncio.sleep(0.02)
            task.cancel()
            assert isinstance((await asyncio.gather(task, return_exceptions=True))[0], asyncio.CancelledError)

        async def main():
            async with Session(**OPTIONS) as session:
                await cancel(session.exec_async, "one")
                async for event in session.events_async():
                    if event["kind"] == "exit" and event["exit_code"] == 137:
                        break
                assert (await session.exec_async(["true"])).exit_code == 0
            assert session.receipt.leftovers == []
            await cancel(lambda *arguments, **options: run_async(*arguments, **options, **OPTIONS), "other")
            assert {each.state for each in list_sessions()} == {"exited"}

        asyncio.run(main())

    run_program(lab, program)


def test_asks_grants_diff_and_undo(lab):
    def program():
        with (
            Session(snapshot=True, ask_command="rm a", ask_timeout=20, **OPTIONS) as session,
            ThreadPoolExecutor() as threads,
        ):
            for decide, status in ((lambda ask: ask.refuse("keep it"), 126), (Ask.approve, 0)):
                result = threads.submit(session.exec, ["rm", "a"], stderr=DEVNULL)
                (ask,) = until(session.asks)
                assert (ROOT / "a").exists() and ask.what == "rm a"
                decide(ask)
                assert result.result().exit_code == status
            assert "keep it" in str(session.receipt.asks)
            assert session.exec(["touch", OUTSIDE / "b"], stderr=DEVNULL).denied
            session.grant(allow_write=OUTSIDE)
            assert not session.exec(["touch", OUTSIDE / "b"]).denied
            assert b"-original" in session.diff()
            assert "is still running" in raised(FumehoodError, session.undo).cause
        assert [(each.path, each.action) for each in session.undo()] == [(f"{ROOT}/a", "restored")]
        assert [each["kind"] for each in session.events()][-1] == "end"

    lab.file("app/a")
    run_program(lab, program)
    assert (lab.root / "a").read_text() == "original\n" and (lab.outside / "b").exists()


def test_only_its_own_caller_can_end_a_session_as_done(lab):
    def program():
        from fumehood.protocol import control
        from fumehood.state.folder import StateFolder

        with Session(**OPTIONS) as own:
            pass
        with Session(**OPTIONS) as other:
            stranger = control.connect(StateFolder(os.environ["FUMEHOOD_STATE_DIR"]), other.id, bool)
            with stranger.socket:
                stranger.send({"kind": "stop", "is_done": True})
                until(lambda: other.receipt.state == "exited")
        assert (own.receipt.ended_by, own.receipt.exit_code) == ("exit", 0)
        assert (other.receipt.ended_by, other.receipt.exit_code) == ("stop", None)

    assert run_program(lab, program) == ""


def test_a_caller_that_dies_takes_its_sessions_along_unless_they_are_kept(lab):
    def program():
        kept, tied = Session(keep=True, name="kept", **OPTIONS), Session(name="tied", **OPTIONS)
        for session in (kept, tied):
            session.exec("sleep 99 &", shell=True, stdout=DEVNULL, stderr=DEVNULL)
        # As a pool of workers would, it outlives its parent.
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        run("echo ready; sleep 99", shell=True, name="run", **OPTIONS)

    def rejoin():
        session = Session.join("kept")
        assert session.exec(["true"]).exit_code == 0
        session.stop()
        assert [each.killed for each in session.receipt.leftovers] == [True]

    caller = lab.launch(line_of(lab, program), stdin=-1)
    assert caller.stdout.readline() == "ready\n"
    os.kill(caller.pid, signal.SIGKILL)
    states = {"kept": "running", "tied": "exited", "run": "exited"}
    wait_for(lambda: {each["name"]: each["state"] for each in lab.json("ls")} == states, "their end")
    for name in ("tied", "run"):
        receipt = lab.json("show", name)
        assert receipt["ended_by"] == "stop" and "caller-gone" in [each["code"] for each in receipt["gaps"]]
        assert not any(psutil.pid_exists(each["pid"]) for each in receipt["ran"])
    caller.stdin.close()
    run_program(lab, rejoin)


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.long)])
def test_many_commands_leak_nothing(lab, count):
    def program():
        def held():
            return len(os.listdir("/proc/self/fd")), threading.active_count()

        before = held()
        with Session(name="many", **OPTIONS) as session:
            for count in sys.stdin:
                for _ in range(int(count)):
                    session.exec(["cat"], input=b"a", capture_output=True, check=True)
                print(flush=True)
        assert held() == before

    def held(count):
        print(count, file=caller.stdin, flush=True)
        assert caller.stdout.readline() == "\n"
        manifest = json.loads(next(lab.state.glob("live/*.json")).read_text())
        return [psutil.Process(pid) for pid in (caller.pid, manifest["supervisor_pid"], manifest["init_pid"])]

    caller = lab.launch(line_of(lab, program), stdin=-1)
    before = [(each.num_fds(), each.memory_info().rss) for each in held(20)]
    for process, (descriptors, memory) in zip(held(count), before, strict=True):
        wait_for(lambda: process.num_fds() <= descriptors, "its descriptors to close")  # noqa: B023
        assert process.memory_info().rss < memory + (8 << 20)
    assert caller.communicate("")[1] == "" and caller.returncode == 0
