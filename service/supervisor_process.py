"""Starts a session's supervisor, as the service account. It gets ready while the client makes its plan."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.identity import Identity
from fumehood.protocol.channel import Channel
from fumehood.protocol.plan import Terms
from fumehood.service.keys import open_private_key
from fumehood.service.workers import run_unprivileged

if TYPE_CHECKING:
    from fumehood.protocol.verbs import FromMonitor, ToMonitor

_MODULE = "fumehood.session.supervisor.main"


class SupervisorProcess:
    def __init__(self, account: Identity, *, is_spare: bool = False) -> None:
        """A spare has time to import all that it needs before it is given a session."""
        ours, theirs = socket.socketpair()
        monitor = os.getpid()

        def main() -> None:
            libc.close_all_but([theirs.fileno()])
            libc.prctl(libc.PR_SET_NAME, "fumehood-super")
            os.setsid()
            os.chdir("/")
            # It must not slow the start that used up the last one.
            if is_spare:
                os.nice(19)
            run_unprivileged(_MODULE, account, Channel(theirs), monitor, is_spare)

        self.pid, self.account = fork(main), account
        theirs.close()
        self.channel: Channel[FromMonitor, ToMonitor] = Channel(ours)
        self._has_ended = False

    def assign(self, terms: Terms) -> None:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self.pid, os.getpriority(os.PRIO_PROCESS, 0))
        # Only the supervisor reads it: the init is a fork of this process.
        key = open_private_key(terms.state) if terms.purpose == "session" else None
        self.channel.send({"kind": "terms", "terms": terms._asdict()}, [] if key is None else [key])
        if key is not None:
            os.close(key)

    def end(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            with suppress(OSError):
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
