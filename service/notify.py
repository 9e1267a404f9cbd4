"""Runs the caller's command for each new ask and, if they want it, for each unexpected read of a secret."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.text import printable
from fumehood.linux.forks import fork, succeeds_in_a_fork
from fumehood.linux.identity import become
from fumehood.service.callers import Requester
from fumehood.service.cgroup import SessionCgroup
from fumehood.service.init.command import set_limits
from fumehood.service.workers import start_afresh

_MOST_SECONDS = 60
_FACTS = ("id", "session", "kind", "what")


class Notifier(NamedTuple):
    command: str
    requester: Requester
    environment: Mapping[str, str]
    cgroup: SessionCgroup

    def notify(self, facts: Mapping[str, str]) -> None:
        """The agent's words come as variables, never as part of the command. It starts outside the roots."""
        variables = {f"FUMEHOOD_ASK_{name.upper()}": printable(facts[name]) for name in _FACTS}

        def leave_an_orphan() -> None:
            fork(lambda: self._become_command({**self.environment, **variables}))

        with suppress(OSError):
            succeeds_in_a_fork(leave_an_orphan)

    def _become_command(self, environment: Mapping[str, str]) -> None:
        """Nobody waits for it, and it may outlive the session."""
        start_afresh(())
        self.cgroup.leave()
        os.setsid()
        if member := self.requester.member:
            member.pass_on()
            set_limits(self.requester.limits)
        become(self.requester.caller)
        # It ends the whole process group.
        limit = ("/usr/bin/timeout", "-s", "KILL", str(_MOST_SECONDS))
        os.execve(limit[0], [*limit, "/bin/sh", "-c", self.command], environment)
