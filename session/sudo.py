"""Runs the same command again as root. The first process waits, and the second draws on it."""

import json
import os
import signal
import sys
from typing import NoReturn

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text, write_all
from fumehood.base.status import exit_code
from fumehood.linux import libc
from fumehood.linux.identity import Identity
from fumehood.session.caller import Caller, claim_sudos_terminal, this_process
from fumehood.session.signals import JOB_SIGNALS

_SI_KERNEL = 0x80
_FORWARDED = frozenset(JOB_SIGNALS) - {signal.SIGTSTP, signal.SIGCONT, signal.SIGWINCH}
_NEEDS_ROOT = "Fumehood needs root's privilege for this"


def _find_sudo() -> str:
    if "NoNewPrivs:\t1" in read_text("/proc/self/status"):
        raise FumehoodError(
            f"{_NEEDS_ROOT}, and this process can gain none",
            "Run it outside any session or sandbox, or as root.",
        )
    for folder in (*os.get_exec_path(), "/usr/bin"):
        if os.access(path := os.path.join(folder, "sudo"), os.X_OK) and os.stat(path).st_uid == 0:
            return path
    raise FumehoodError(
        f"{_NEEDS_ROOT}, and sudo is not installed", "Run it as root, with --user for the command."
    )


def rerun_as_root(arguments: list[str], handoff_flag: str) -> NoReturn:
    """The arguments travel with the rest, so that no secret in them reaches sudo's log."""
    sudo, caller = _find_sudo(), this_process()
    handoff = os.memfd_create("fumehood-caller")
    write_all(handoff, json.dumps([arguments, caller]).encode())
    script = os.path.abspath(sys.argv[0])
    command = [sudo, "--", script, arguments[0], handoff_flag, f"{os.getpid()}:{handoff}"]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_FORWARDED, signal.SIGCHLD})
    child = os.posix_spawn(
        sudo, command, os.environ, setsigmask=(), setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
    )

    def worker() -> int | None:
        answer = os.pread(handoff, 16, 0)
        return int(answer) if answer.isdigit() else None

    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        received = signal.sigwaitinfo({*_FORWARDED, signal.SIGCHLD})
        # The terminal's own signals reach sudo too.
        if received.si_signo != signal.SIGCHLD and received.si_code != _SI_KERNEL:
            _forward(received.si_signo, worker(), child)
    if worker() is None and not os.WIFSIGNALED(ended[1]):
        raise FumehoodError(
            f"{_NEEDS_ROOT}, and sudo did not run {script}",
            "Get the right to sudo it (which equals root), or run it as root with --user.",
        )
    sys.exit(exit_code(ended[1]))


def _forward(number: int, *candidates: int | None) -> None:
    for pid in filter(None, candidates):
        try:
            os.kill(pid, number)
            return
        except (PermissionError, ProcessLookupError):
            continue


def take_over(reference: str) -> tuple[list[str], Caller]:
    """Root's side of `rerun_as_root`."""
    pid, handoff = map(int, reference.split(":"))
    process = os.pidfd_open(pid)
    with open(libc.pidfd_getfd(process, handoff), "r+b", buffering=0) as file:
        file.seek(0)
        arguments, (user, environment, umask, numbers, ignored, _) = json.loads(file.read())
        file.truncate(0)
        os.pwrite(file.fileno(), str(os.getpid()).encode(), 0)
    # sudo passes the first three on, through its own terminal if it has one, and closes the rest.
    descriptors = {
        number: number if number < 3 else libc.pidfd_getfd(process, number) for number in map(int, numbers)
    }
    os.close(process)
    name, uid, gid, groups = user
    caller = Caller(Identity(name, uid, gid, tuple(groups)), environment, umask, descriptors, ignored, pid)
    claim_sudos_terminal(caller)
    return arguments, caller
