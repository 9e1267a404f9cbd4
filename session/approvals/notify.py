"""Runs the caller's command for each new ask."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.text import printable
from fumehood.linux.identity import Identity
from fumehood.session.workers import run_detached

_MOST_SECONDS = 60


class Notifier(NamedTuple):
    command: str
    user: Identity
    environment: Mapping[str, str]
    cgroup: str  # outside the session's own

    def notify(self, facts: Mapping[str, str]) -> None:
        """The agent's words come as variables, never as part of the command. It starts outside the roots."""
        variables = {f"FUMEHOOD_ASK_{name.upper()}": printable(value) for name, value in facts.items()}
        environment = {**self.environment, **variables}

        def become_command() -> None:
            # It ends the whole process group.
            limit = ("/usr/bin/timeout", "-s", "KILL", str(_MOST_SECONDS))
            os.execve(limit[0], [*limit, "/bin/sh", "-c", self.command], environment)

        with suppress(OSError):
            run_detached(self.user, self.cgroup, become_command)
