"""Joins a live session, to run one more command in it."""

from __future__ import annotations

import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.policy.environment import variable_names
from fumehood.protocol import control
from fumehood.protocol.control import Patience, SupervisorWatch
from fumehood.session.client.connection import SessionConnection, obey_signals
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.protocol.messages import Join

_FOR_JOINING = Patience(stopped=4, asleep=10, on_disk=60, in_all=120)


def join_message(environment: Mapping[str, str]) -> Join:
    names = variable_names(environment)
    return {"kind": "join", "present": names["present"], "secrets": names["secrets"]}


def join(state: StateFolder, summary: Summary, environment: Mapping[str, str]) -> SessionConnection:
    watch = SupervisorWatch(summary.session, control.supervisor_pid(state, summary.session))

    def while_waiting() -> None:
        watch.check(_FOR_JOINING)
        if watch.waited >= 1:
            obey_signals(watch)

    supervisor = control.connect(state, summary.session, while_waiting) if summary.is_live else None
    if supervisor is None:
        raise FumehoodError(
            f"session {summary.session} is not live: it is {summary.state}",
            "Start one that stays with `fumehood run --keep`. "
            f"`fumehood stop {summary.session}` ends what this one left.",
        )
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    supervisor.send(join_message(environment))
    return SessionConnection.receive(supervisor, watch, while_waiting)
