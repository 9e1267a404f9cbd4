"""One command, as the init sees it: started for a client, signalled for it, and reported to it."""

import fcntl
import os
import signal
import termios
from contextlib import suppress
from typing import NoReturn

from fumehood.base.status import EXIT_FAILED
from fumehood.enforce.backend import Backend
from fumehood.linux import libc
from fumehood.session.channel import Channel
from fumehood.session.command import Launch, become_command


def give_terminal(group: int) -> None:
    with suppress(OSError):
        terminal = os.open("/dev/tty", os.O_RDWR)
        try:
            os.tcsetpgrp(terminal, group)
        finally:
            os.close(terminal)


class Job:
    """The command leads a process group of its own, so that `kill 0` reaches nothing of the caller's."""

    def __init__(self, client: Channel, ticket: int) -> None:
        self.client: Channel | None = client
        self.ticket = ticket
        self.pid = 0
        self.status: int | None = None
        # With a pty of its own, the command's parent is a process that leads the terminal's session.
        self.leader_pid = 0
        self.leader: Channel | None = None
        self.master: int | None = None

    def start(self, launch: Launch, received: list[int], backend: Backend) -> None:
        descriptors = dict(zip(launch.numbers, received, strict=True))
        if launch.terminal == "pty":
            self._start_on_pty(launch, descriptors, backend)
            return
        self.pid = os.fork()
        if self.pid == 0:
            if launch.terminal == "none":
                os.setsid()
            else:
                os.setpgid(0, 0)
            if launch.foreground:
                give_terminal(os.getpid())
            become_command(launch, descriptors, backend)

    def _start_on_pty(self, launch: Launch, descriptors: dict[int, int], backend: Backend) -> None:
        self.master, terminal = os.openpty()
        model = descriptors[launch.pty_numbers[0]]
        with suppress(OSError, termios.error):
            termios.tcsetattr(terminal, termios.TCSANOW, termios.tcgetattr(model))
            termios.tcsetwinsize(terminal, termios.tcgetwinsize(model))
        self.leader, init = Channel.pair()
        self.leader_pid = os.fork()
        if self.leader_pid == 0:
            descriptors |= dict.fromkeys(launch.pty_numbers, terminal)
            _lead_terminal(terminal, init, launch, descriptors, backend)
        init.close()
        os.close(terminal)
        self.pid = self.leader.expect("started", "terminal").fields["pid"]

    def send_signal(self, number: int, *, to_group: bool) -> None:
        if self.pid and self.status is None:
            with suppress(OSError):
                # Until it has made its group, the command is alone anyway.
                is_leader = to_group and os.getpgid(self.pid) == self.pid
                os.kill(-self.pid if is_leader else self.pid, number)


def _lead_terminal(
    terminal: int, init: Channel, launch: Launch, descriptors: dict[int, int], backend: Backend
) -> NoReturn:
    """Were the command the leader, Ctrl-Z would not stop it, and its end would hang up its children."""
    status = EXIT_FAILED
    try:
        signal.set_wakeup_fd(-1)
        os.setsid()
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        pid = os.fork()
        if pid == 0:
            os.setpgid(0, 0)
            os.tcsetpgrp(terminal, os.getpid())
            become_command(launch, descriptors, backend)
        libc.close_all_but([terminal, init.fileno()])
        init.send("started", pid=pid)
        while True:
            _, wait_status = os.waitpid(pid, os.WUNTRACED)
            init.send("status", status=wait_status)
            if not os.WIFSTOPPED(wait_status):
                break
        os.tcsetpgrp(terminal, os.getpid())
        status = 0
    finally:
        os._exit(status)
