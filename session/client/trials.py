"""Trial sessions, which check enforcement where no supervisor does: on an idle host, or after one died."""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

from fumehood.base.errors import FumehoodError, explain
from fumehood.linux.identity import Identity, named_user
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.gather import host_sources
from fumehood.protocol.control import Patience, await_message
from fumehood.service.cleanup.reaper import clear_aside
from fumehood.service.record_files import check_state_folder, clearing_lock, naming_lock
from fumehood.service.teardown import is_enforced
from fumehood.session.client.caller import Caller
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.launch import launch
from fumehood.session.client.request import RunRequest
from fumehood.session.client.root_link import RootLink
from fumehood.session.client.runner import CommandRunner
from fumehood.state.folder import StateFolder

_COMMAND = ("/bin/sh", "-c", ":")
_TIMEOUT_SECONDS = 60
_PATIENCE = Patience(stopped=3, asleep=_TIMEOUT_SECONDS, on_disk=_TIMEOUT_SECONDS)
_NO_KEY = "no-key-for-a-trial"
_LOCK_NAME = ":canary"  # no session can be called so


def _owner(caller: Caller) -> Identity:
    """Sessions are seldom root's, and root's need more of the kernel."""
    with suppress(FumehoodError):
        return named_user("nobody") if os.geteuid() == 0 else caller.user
    return caller.user


def _launch(request: RunRequest, caller: Caller) -> tuple[RootLink, SessionConnection]:
    link = RootLink.open(caller, request.owner, StateFolder(request.state_folder), request.purpose)
    connection, _ = launch(request, caller, link)
    return link, connection


def run_trial(request: RunRequest, caller: Caller) -> tuple[BinaryIO, int]:
    """The session's log and its command's status, once all else of it is gone."""
    link, connection = _launch(request, caller)
    runner = CommandRunner(connection, caller, request.command)
    outcome = runner.wait()
    if not (outcome.is_recorded and runner.await_supervisors_end()):
        raise connection.watch().error()
    link.close()
    return open(connection.log, "rb"), outcome.status


@contextmanager
def _trial(aside: StateFolder, caller: Caller, backend: str) -> Iterator[tuple[RunRequest, Caller]]:
    with tempfile.TemporaryDirectory(prefix="fumehood-canary-") as root, open(os.devnull, "r+b") as null:
        owner = _owner(caller)
        os.chown(root, owner.uid, owner.gid)
        rules = RuleSource(roots=(root,), timeout=_TIMEOUT_SECONDS)
        request = RunRequest(_COMMAND, owner, aside.path, rules, backend=backend, purpose="trial")
        yield request, caller._replace(descriptors=dict.fromkeys(range(3), null.fileno()))


@contextmanager
def folder_aside(state: StateFolder) -> Iterator[StateFolder]:
    """A session in there counts nowhere."""
    aside = StateFolder(f"{state.path}/canary")
    with naming_lock(state, _LOCK_NAME):
        try:
            yield aside
        finally:
            clear_aside(aside)


def try_host_policy(aside: StateFolder, caller: Caller, backend: str | None) -> None:
    """Starts a session under it, and runs no command: it may forbid any. With no back end, only reads it."""
    of_host = host_sources()
    if not (of_host and backend):
        return
    # Each user brings a key of their own.
    keys = {each.variable: _NO_KEY for source in of_host for each in source.credentials}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        with _trial(aside, caller._replace(environment=caller.environment | keys), backend) as trial:
            link, connection = _launch(*trial)
            connection.init.close()
            os.close(connection.log)
            with connection.supervisor.socket:
                await_message(connection.supervisor, partial(connection.watch().check, _PATIENCE))
            link.close()
    except (FumehoodError, OSError) as failure:
        error = explain(failure)
        files = ", ".join(each.source for each in of_host if each.file)
        cause = f"no session can start under the host's policy {files}: {error.cause}"
        raise FumehoodError(cause.replace(f"{files}: " * 2, f"{files}: "), error.fix) from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def run_canary_session(state: StateFolder, caller: Caller, backend: str) -> None:
    """Every session starts with a canary."""
    check_state_folder(state)
    caller = caller._replace(environment={"PATH": os.defpath})
    with folder_aside(state) as aside, _trial(aside, caller, backend) as (request, caller):
        log, status = run_trial(request._replace(purpose="kernel-trial"), caller)
        log.close()
    # Being told to stop says nothing about the host.
    if status - 128 in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        raise KeyboardInterrupt
    if status:
        raise FumehoodError(
            f"the canary's session ended with status {status}",
            "Run `fumehood doctor` to see what this host can enforce.",
        )


def look_after_abandoned(state: StateFolder) -> list[str]:
    """Publishes the kernel's word in a dead supervisor's place. Returns the sessions that are not covered."""
    uncovered = []
    for session in state.uncleared():
        if state.is_supervised(session):
            continue
        with clearing_lock(state, session):
            if not (metrics := state.counters.published(session)):
                continue
            attached = is_enforced(state.manifest(session), metrics.attached)
            if attached != metrics.attached:
                state.counters.publish(session, metrics._replace(attached=attached))
            if not attached:
                uncovered.append(session)
    return uncovered
