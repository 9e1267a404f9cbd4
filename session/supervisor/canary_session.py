"""What keeps `fumehood_enforcement_up` true where no supervisor does: on an idle host, and after a death."""

import os
import shutil
import signal
import tempfile
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.linux.identity import Identity, named_user
from fumehood.policy.model import RuleSource
from fumehood.service.record_files import clearing_lock, naming_lock
from fumehood.service.teardown import is_enforced
from fumehood.session.cleanup.reaper import reap
from fumehood.session.client.caller import Caller
from fumehood.session.client.request import RunRequest
from fumehood.session.client.runner import CommandRunner
from fumehood.session.supervisor.launch import launch
from fumehood.state.folder import StateFolder

_COMMAND = ("/bin/sh", "-c", ":")
_TIMEOUT_SECONDS = 60
_LOCK_NAME = ":canary"  # no session can be called so


def _owner(caller: Caller) -> Identity:
    """Sessions are seldom root's, and root's need more of the kernel."""
    with suppress(FumehoodError):
        return named_user("nobody")
    return caller.user


def _clear(aside: StateFolder) -> None:
    """Also after a canary that was killed. What cannot be taken down yet keeps its manifest."""
    list(reap(aside, older_than=0))
    if not aside.uncleared():
        shutil.rmtree(aside.path, ignore_errors=True)


def run_trial(request: RunRequest, caller: Caller) -> tuple[str, int]:
    """The session's id and its command's status, once all of it is gone."""
    connection, supervisor, _ = launch(request, caller)
    runner = CommandRunner(connection, caller, request.command)
    outcome = runner.wait()
    if not (outcome.is_recorded and runner.await_supervisors_end()):
        raise connection.watch().error()
    os.waitpid(supervisor or -1, 0)
    return connection.session, outcome.status


def _run_command(aside: StateFolder, caller: Caller, backend: str) -> int:
    with tempfile.TemporaryDirectory(prefix="fumehood-canary-") as root, open(os.devnull, "r+b") as null:
        owner = _owner(caller)
        os.chown(root, owner.uid, owner.gid)
        rules = RuleSource(roots=(root,), timeout=_TIMEOUT_SECONDS)
        request = RunRequest(_COMMAND, owner, aside.path, rules, backend=backend, is_trial=True)
        caller = caller._replace(
            descriptors=dict.fromkeys(range(3), null.fileno()), environment={"PATH": os.defpath}
        )
        return run_trial(request, caller)[1]


def run_canary_session(state: StateFolder, caller: Caller, backend: str) -> None:
    """Every session starts with a canary. This one has a state folder of its own, so it counts nowhere."""
    aside = StateFolder(f"{state.path}/canary")
    with naming_lock(state, _LOCK_NAME):
        try:
            status = _run_command(aside, caller, backend)
        finally:
            _clear(aside)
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
            if not (figures := state.counters.published(session)):
                continue
            attached = is_enforced(state.manifest(session), figures.attached)
            if attached != figures.attached:
                state.counters.publish(session, figures._replace(attached=attached))
            if not attached:
                uncovered.append(session)
    return uncovered
