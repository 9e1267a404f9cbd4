"""One command, as the init sees it: started for a client, signalled for it, and reported to it."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import termios
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fumehood.enforce.backend import Backend
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.signals import CATCHABLE, SignalQueue, wait_for
from fumehood.protocol.channel import Channel
from fumehood.service.init.command import become_command

if TYPE_CHECKING:
    from fumehood.protocol.messages import ClientToInit, FromTerminalLeader, InitToClient, Launch, Resume


def _give_terminal(group: int) -> None:
    with suppress(OSError):
        terminal = os.open("/dev/tty", os.O_RDWR)
        try:
            os.tcsetpgrp(terminal, group)
        finally:
            os.close(terminal)


def _signal_group(leader: int, number: int) -> None:
    """A command that has not made its group yet, or has left it, is signalled alone."""
    with suppress(OSError):
        os.kill(-leader if os.getpgid(leader) == leader else leader, number)


def _fork_command(
    launch: Launch,
    descriptors: dict[int, int],
    backend: Backend,
    *,
    is_job: bool,
    client: Channel[InitToClient, ClientToInit] | None = None,
) -> int:
    """The command leads a process group of its own, so that `kill 0` reaches nothing of the caller's."""

    def main() -> int:
        if client and launch.get("tells_pid"):
            client.send({"kind": "forked"})
        if is_job:
            os.setpgid(0, 0)
        else:
            os.setsid()
        if launch["foreground"]:
            _give_terminal(os.getpid())
        return become_command(launch, descriptors, backend)

    mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
    try:
        return fork(main)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class Job:
    def __init__(self, client: Channel[InitToClient, ClientToInit], ticket: int) -> None:
        self.client: Channel[InitToClient, ClientToInit] | None = client
        self.ticket = ticket
        self.pid = 0
        self.status: int | None = None
        # With a pty of its own, the command's parent is a process that leads the terminal's session.
        self.leader_pid = 0
        self.leader: Channel[Resume, FromTerminalLeader] | None = None
        self.master: int | None = None
        self._slave: int | None = None
        self._is_stopped = False

    def open_pty(self) -> int:
        self.close_pty()
        self.master, self._slave = os.openpty()
        os.set_blocking(self.master, False)
        return self.master

    def close_pty(self) -> None:
        """With the client's copy closed too, the command finds its terminal hung up."""
        for descriptor in (self.master, self._slave):
            if descriptor is not None:
                os.close(descriptor)
        self.master = self._slave = None

    def start(self, launch: Launch, received: list[int], backend: Backend) -> None:
        descriptors = dict(zip(launch["numbers"], received, strict=True))
        if self._slave is None:
            self.pid = _fork_command(
                launch, descriptors, backend, is_job=launch["shares_terminal"], client=self.client
            )
            return
        descriptors |= dict.fromkeys(launch["pty_numbers"], self._slave)
        ours, theirs = socket.socketpair()
        self.leader = Channel(ours)
        self.leader_pid = fork(partial(_lead_terminal, self._slave, theirs, launch, descriptors, backend))
        theirs.close()
        os.close(self._slave)
        self._slave = None
        message = self.leader.receive()
        if message["kind"] != "started":
            raise self.leader.error_for(message, "terminal")
        self.pid = message["pid"]

    def send_signal(self, number: int, *, to_group: bool) -> None:
        if not self.pid or self.status is not None:
            return
        if to_group:
            _signal_group(self.pid, number)
        else:
            with suppress(OSError):
                os.kill(self.pid, number)

    def resume(self, *, foreground: bool) -> None:
        self._is_stopped = False
        if self.leader:
            self.leader.send({"kind": "resume", "foreground": foreground})
            return
        if foreground and not self.leader_pid:
            _give_terminal(self.pid)
        self.send_signal(signal.SIGCONT, to_group=True)

    def report_stop(self, number: int) -> None:
        self._is_stopped = number != signal.SIGSTOP
        if self.client:
            self.client.send({"kind": "stopped", "number": number})
        else:
            self._wake_orphan()

    def lose_client(self) -> None:
        self.client = None
        if not self.pid:
            self.close_pty()
        self._wake_orphan()

    def _wake_orphan(self) -> None:
        """As the kernel does for a stopped job whose shell has gone: nobody else would continue it."""
        if self._is_stopped:
            self.send_signal(signal.SIGHUP, to_group=True)
            self.close_pty()
            self.resume(foreground=False)


def _lead_terminal(
    terminal: int, to_init: socket.socket, launch: Launch, descriptors: dict[int, int], backend: Backend
) -> None:
    """Were the command the leader, Ctrl-Z would not stop it, and its end would hang up its children."""
    init: Channel[FromTerminalLeader, Resume] = Channel(to_init)
    signal.set_wakeup_fd(-1)
    os.setsid()
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    pid = _fork_command(launch, descriptors, backend, is_job=True)
    libc.close_all_but([terminal, init.fileno()])
    init.send({"kind": "started", "pid": pid})
    _watch_job(pid, terminal, init)


def _watch_job(pid: int, terminal: int, init: Channel[FromTerminalLeader, Resume]) -> None:
    """Does a shell's part: the terminal is the leader's whenever the command is not in the foreground."""
    signals = SignalQueue([signal.SIGCHLD])
    while True:
        changed, status = os.waitpid(pid, os.WUNTRACED | os.WNOHANG)
        if changed:
            with suppress(OSError):
                os.tcsetpgrp(terminal, os.getpid())
            init.send({"kind": "status", "status": status})
            if not os.WIFSTOPPED(status):
                return
        elif init.fileno() in wait_for([init.fileno(), signals.fileno()]):
            message = init.receive()
            if message["kind"] != "resume":
                return
            with suppress(OSError):
                if message["foreground"] and os.tcgetpgrp(terminal) == os.getpid():
                    os.tcsetpgrp(terminal, pid)
            _signal_group(pid, signal.SIGCONT)
        signals.take()
