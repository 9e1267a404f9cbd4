"""Starts the process that will do a member's planning. It imports what it needs before the member calls."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.identity import Identity
from fumehood.linux.signals import wait_for
from fumehood.protocol.channel import Channel
from fumehood.service.callers import Requester
from fumehood.service.workers import run_unprivileged, start_afresh

if TYPE_CHECKING:
    from fumehood.protocol.verbs import FromHandler, PlanFor, ToHandler

_MODULE = "fumehood.cli.planner"
_LAST_WORDS_SECONDS = 30


class PlannerProcess:
    def __init__(self, account: Identity) -> None:
        """It is `account` until it is assigned."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        handler = os.getpid()

        def main() -> None:
            start_afresh([theirs.fileno()])
            signal.signal(signal.SIGPIPE, signal.SIG_IGN)
            libc.prctl(libc.PR_SET_NAME, "fumehood-plan")
            # It must not slow the start that used up the last one.
            os.nice(19)
            run_unprivileged(_MODULE, account, Channel(theirs), handler)

        self.pid = fork(main)
        theirs.close()
        self.channel: Channel[FromHandler | PlanFor, ToHandler] = Channel(ours)
        self._has_ended = False

    def assign(self, requester: Requester, client: socket.socket, state_folder: str) -> None:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self.pid, requester.member.nice if requester.member else 0)
        self.channel.send(
            {
                "kind": "plan-for",
                "user": requester.caller,
                "pid": requester.pid,
                "state_folder": state_folder,
            },
            [client.fileno()],
        )

    def collect(self) -> None:
        """If it has ended."""
        self._has_ended = self._has_ended or bool(os.waitpid(self.pid, os.WNOHANG)[0])

    def is_alive(self) -> bool:
        self.collect()
        return not self._has_ended

    def kill(self) -> None:
        if not self._has_ended:
            os.kill(self.pid, signal.SIGKILL)

    def end(self) -> None:
        """It may still have an error to pass on to the client."""
        self.channel.close()
        if self.is_alive():
            process = libc.pidfd_open(self.pid)
            if not wait_for([process], _LAST_WORDS_SECONDS):
                self.kill()
            os.close(process)
            self.collect()
