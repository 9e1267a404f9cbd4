"""A gap that every session has is printed once the session comes upon it, and not before."""

import os
import socket

import pytest

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]


def fifo(lab, path):
    os.mkfifo(path)
    lab.give(path)
    return open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0)


def test_a_fifo_that_was_written_is_named(lab):
    with fifo(lab, lab.root / "fifo") as own, fifo(lab, lab.outside / "fifo") as other:
        quiet = lab.run("echo in > fifo; echo a > /dev/stdout; echo $$ > own.pid")
        assert own.read() == b"in\n"
        assert "gaps" not in quiet.stderr + lab.fumehood("show", "last").stdout
        run = lab.run(f"echo out > {lab.outside}/fifo")
        is_written = other.read() == b"out\n"
    assert is_written == (lab.backend == "namespace") == ("fifos" in quiet.gaps)
    assert is_written == (f"fifo-reached: the session opened the FIFO {lab.outside}/fifo" in run.stderr)
    assert not run.changes and run.receipt["complete"]


def test_the_lock_of_a_live_process_outside_holds_or_is_named(lab):
    assert lab.call("git", "init", "-q", **lab.as_user()).status == 0
    holder = lab.launch(["sleep", "600"], **lab.as_user())
    lock = lab.file("app/.git/gc.pid", f"{holder.pid} {socket.gethostname()}")
    run = lab.run(f"kill -0 {holder.pid} && test -d /proc/{holder.pid} && echo alive; git gc -q")
    if lab.backend == "namespace":
        assert not lock.exists() and "outside-pids: " in run.stderr and f"replaced: {lock})" in run.stderr
    else:
        assert lock.exists() and run.stdout == "alive\n" and "already running" in run.stderr
        assert "outside-pids" not in run.gaps and not run.denials
