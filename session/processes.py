"""A session's live processes, for the commands that list them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fumehood.linux.processes import describe
from fumehood.observer.log.redact import redact
from fumehood.service.teardown import member_pids
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.linux.processes import Process


def live_processes(state: StateFolder, session: str) -> list[Process]:
    """Needs no supervisor, and no root for the session's owner."""
    found = describe(member_pids(state.manifest(session)))
    return [{**each, "argv": redact(each["argv"])} for each in found]
