"""Runs the same command again under sudo, and hands root's process the caller's state over a socket."""

from __future__ import annotations

import os
import signal
import socket
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.status import exit_code
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.signals import wait_for
from fumehood.protocol.channel import Channel
from fumehood.session.client.caller import Caller, check_descriptors

if TYPE_CHECKING:
    from fumehood.protocol.messages import FromRoot, ToRoot

_NEEDS_ROOT = "Fumehood needs root's privilege for this"
# Before PATH, which may hold a folder that an agent can write.
_USUAL_FOLDERS = ("/usr/bin", "/usr/local/bin", "/run/wrappers/bin")
_MAX_COMPLAINT = 2048


def _find_sudo() -> str:
    if "NoNewPrivs:\t1" in read_text("/proc/self/status"):
        raise FumehoodError(
            f"{_NEEDS_ROOT}, and this process can gain none",
            "Run it outside any session or sandbox, or as root.",
        )
    for folder in (*_USUAL_FOLDERS, *os.get_exec_path()):
        if os.access(path := os.path.join(folder, "sudo"), os.X_OK) and os.stat(path).st_uid == 0:
            return path
    raise FumehoodError(
        f"{_NEEDS_ROOT}, and sudo is not installed",
        "Run it as root, with --user for the command.",
    )


def _spawn(command: list[str], output: int) -> int:
    """Not posix_spawn(), which leaves two signals ignored all the way down to the command."""

    def main() -> int:
        try:
            # With no terminal among its streams sudo leaves the keyboard alone, save to ask for a password.
            for stream, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), output, output)):
                os.dup2(descriptor, stream)
            os.execv(command[0], command)
        except OSError as error:
            os.write(output, os.fsencode(f"{command[0]}: {error.strerror}"))
        return 1

    return fork(main)


class Sudo:
    """The caller's side. All goes by a channel: sudo logs arguments, drops variables and closes files."""

    def __init__(self, arguments: list[str], handoff_flag: str, caller: Caller) -> None:
        check_descriptors(caller)
        sudo, script = _find_sudo(), os.path.abspath(sys.argv[0])
        ours, theirs = socket.socketpair()
        self.channel: Channel[ToRoot, FromRoot] = Channel(ours)
        self._complaints = libc.memfd_create("sudo")
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        command = [sudo, "--", script, arguments[0], handoff_flag, f"{os.getpid()}:{theirs.fileno()}"]
        self._pid = _spawn(command, self._complaints)
        has_answered = self._await_answer()
        theirs.close()
        if not has_answered:
            raise self._refusal(script)
        if (answer := self.channel.receive())["kind"] != "ready":
            raise self.channel.error_for(answer, "launcher")
        self.channel.send(
            {"kind": "caller", "arguments": arguments, "caller": caller._asdict()},
            list(caller.descriptors.values()),
        )

    def _await_answer(self) -> bool:
        """False if sudo ended first."""
        process = libc.pidfd_open(self._pid)
        try:
            return self.channel.fileno() in wait_for([self.channel.fileno(), process])
        except KeyboardInterrupt:
            # At its prompt, sudo must put the terminal's modes back before the shell reads on.
            with suppress(PermissionError):
                os.kill(self._pid, signal.SIGINT)
            wait_for([self.channel.fileno(), process])
            raise
        finally:
            os.close(process)

    def _refusal(self, script: str) -> FumehoodError:
        if os.waitpid(self._pid, 0)[1] == signal.SIGINT:
            raise KeyboardInterrupt
        lines = os.pread(self._complaints, _MAX_COMPLAINT, 0).decode(errors="replace").splitlines()
        if lines and lines[-1].startswith("ModuleNotFoundError"):
            return FumehoodError(
                f"root's Python does not find the installation that {script} belongs to",
                "Install Fumehood in a virtual environment, as pipx does, and not with `pip --user`.",
            )
        said = "; ".join(filter(None, (line.removeprefix("sudo: ").strip(" .") for line in lines)))
        return FumehoodError(
            f"{_NEEDS_ROOT}, and sudo did not grant it{': ' if said else ''}{said}",
            f"Get the right to sudo {script}, which equals root "
            "(with no terminal, it takes NOPASSWD), or run it as root with --user.",
        )

    def wait(self) -> int:
        """Returns the status of root's process, which has said for itself what went wrong."""
        status = os.waitpid(self._pid, 0)[1]
        os.close(self._complaints)
        if status == signal.SIGINT:
            raise KeyboardInterrupt
        if os.WIFSIGNALED(status):
            raise FumehoodError(
                f"Fumehood's process under sudo was killed by signal {os.WTERMSIG(status)}", "Try again."
            )
        return exit_code(status)


def take_over(reference: str) -> tuple[list[str], Caller, Channel[FromRoot, ToRoot]]:
    """Root's side. From here on, it prints where the caller does."""
    pid, descriptor = map(int, reference.split(":"))
    process = libc.pidfd_open(pid)
    try:
        channel: Channel[FromRoot, ToRoot] = Channel.adopt(libc.pidfd_getfd(process, descriptor))
    except PermissionError:
        raise FumehoodError(
            "root may not reach the caller's process (no CAP_SYS_PTRACE, or ptrace_scope is 3)",
            "Type `sudo fumehood` instead.",
        ) from None
    os.close(process)
    channel.send({"kind": "ready"})
    message, descriptors = channel.receive_with_descriptors()
    if message["kind"] != "caller":
        raise channel.error_for(message, "caller")
    caller = Caller.from_json(message["caller"], descriptors)
    for stream in caller.descriptors.keys() & {1, 2}:
        os.dup2(caller.descriptors[stream], stream)
    if caller.environment.get("FUMEHOOD_TRACEBACK"):
        os.environ["FUMEHOOD_TRACEBACK"] = "1"
    return message["arguments"], caller, channel
