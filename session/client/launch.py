"""Plans a session, and then has root start it, or joins its live namesake."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.gaps import Gap
from fumehood.base.waiting import wait_until
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.policy.model import Policy, RuleSource
from fumehood.protocol.control import NoAnswerError, Patience, SupervisorWatch
from fumehood.protocol.plan import SessionPlan
from fumehood.session.client.caller import Caller, share_pipes
from fumehood.session.client.connection import NameTakenError, SessionConnection, join, obey_signals
from fumehood.session.client.plan import make_plan, with_snapshot
from fumehood.session.client.request import RunRequest, gather_rules
from fumehood.session.client.root_link import NotServedError, RootLink
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from collections.abc import Callable

    from fumehood.protocol.control import SupervisorChannel

# A killed supervisor closes its socket a moment before its monitor drops the lock.
_DYING_SECONDS = 0.5
# It may sleep for long while another loads the probes.
_FOR_A_START = Patience(stopped=3, asleep=600, on_disk=600)


class Launched(NamedTuple):
    connection: SessionConnection
    warnings: tuple[Gap, ...]


def launch(
    request: RunRequest, caller: Caller, link: RootLink, meanwhile: Callable[[], object] = bool
) -> Launched:
    """Returns with the job signals blocked, for `CommandRunner` to take over. Raises NotServedError.

    `meanwhile` is called while root builds the session.
    """
    welcome, state = link.await_welcome(), StateFolder(request.state_folder)
    try:
        of_host = list(map(RuleSource.from_json, welcome["host_policy"]))
        sources, implied = gather_rules(
            caller, request.rules, request.policy_files, request.command, of_host=of_host
        )
        if implied:
            say(f"fumehood: using the preset {implied}; any --preset or --policy takes its place\n")
        os.umask(0o022)
        return _Start(request, caller, link, state).run(sources, meanwhile)
    except (FumehoodError, OSError) as error:
        # A supervisor that hangs must not be waited for.
        if not isinstance(error, NoAnswerError):
            link.close()
            if request.snapshot:
                with (
                    suppress(FumehoodError, OSError, NotServedError),
                    RootLink.open(caller, request.owner, state, "upkeep") as root,
                ):
                    root.sweep_stores(state, {welcome["ticket"]})
        raise


class _Start(NamedTuple):
    request: RunRequest
    caller: Caller
    link: RootLink
    state: StateFolder

    def run(self, sources: list[RuleSource], meanwhile: Callable[[], object]) -> Launched:
        request, caller, link, state = self
        try:
            plan = make_plan(request, sources, caller, link.await_welcome()["scratch"])
            if os.geteuid() == 0:
                share_pipes(caller.descriptors.values(), request.owner.uid)
            while not (connection := _join_namesake(state, request, plan)):
                if request.snapshot and not plan.snapshot:
                    plan = with_snapshot(plan, request, link)
                warnings = (*plan.gaps, *_abandoned_namesakes(state, request))
                if connection := self._start(plan, meanwhile):
                    return Launched(connection, warnings)
        except (FumehoodError, OSError):
            # If root has failed by itself, it has counted that, and reads no more.
            link.send({"kind": "give-up"})
            raise
        link.close()
        return Launched(connection, plan.gaps)

    def _start(self, plan: SessionPlan, meanwhile: Callable[[], object]) -> SessionConnection | None:
        """None if one of the owner's own has taken the name meanwhile."""
        welcome = self.link.await_welcome()
        watch = SupervisorWatch(welcome["ticket"], welcome["supervisor_pid"])

        def while_waiting() -> None:
            watch.check(_FOR_A_START, resumes=True)
            if watch.quiet > _FOR_A_START.stopped:
                obey_signals(watch)

        signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
        self.link.send({"kind": "start", "plan": plan.to_json()}, list(self.caller.descriptors.values()))
        meanwhile()
        try:
            return SessionConnection.receive(
                cast("SupervisorChannel", self.link.channel), watch, while_waiting
            )
        except NameTakenError as taken:
            if not taken.is_own:
                raise _taken_by_another(self.request) from None
            return None


def _taken_by_another(request: RunRequest) -> FumehoodError:
    return FumehoodError(
        f"a live session named {request.name} exists, and belongs to another user", "Choose another name."
    )


def _abandoned_namesakes(state: StateFolder, request: RunRequest) -> list[Gap]:
    if not request.name:
        return []
    from fumehood.service.teardown import cgroup_in

    warnings = []
    for summary in filter(None, map(state.summary, state.uncleared())):
        cgroup = cgroup_in(state.manifest(summary.session))
        if (
            (summary.name, summary.uid) == (request.name, request.owner.uid)
            and cgroup
            and cgroup.is_populated()
        ):
            text = f"an abandoned session of this name still runs; use `fumehood stop {summary.session}`"
            warnings.append(Gap("abandoned-namesake", text))
    return warnings


def _join_namesake(state: StateFolder, request: RunRequest, plan: SessionPlan) -> SessionConnection | None:
    """None if the name is free, or has just come free."""
    name = request.name or ""
    namesake = state.live_namesake(name) if name else None
    if namesake is None:
        return None
    _check_reusable(state, request, plan, namesake)
    try:
        return join(state, namesake, plan.environment)
    except FumehoodError:
        if wait_until(lambda: not state.live_namesake(name), _DYING_SECONDS):
            return None
        raise


def _rule_lines(policy: Policy) -> set[str]:
    return {f"{key} {value}" for key, value in policy.settings()}


def _check_reusable(state: StateFolder, request: RunRequest, plan: SessionPlan, namesake: Summary) -> None:
    which = f"a live session named {request.name} exists"
    replace = f"Choose another name, or end it with `fumehood stop {request.name}`."
    if namesake.uid != request.owner.uid:
        raise _taken_by_another(request)
    if not request.reuse:
        raise FumehoodError(which, f"Add --keep --reuse to join it. {replace}")
    from fumehood.observer.log.reader import LogReader

    with open(state.log(namesake.session), "rb") as file:
        header = LogReader(file, file.name).header
    theirs = _rule_lines(Policy.from_json(header["policy"]))
    ours = _rule_lines(plan.policy)
    if request.snapshot and not header.get("snapshot"):
        ours.add("snapshot")
    if request.backend not in ("auto", namesake.backend):
        theirs.add(f"backend {namesake.backend}")
        ours.add(f"backend {request.backend}")
    if theirs != ours:
        difference = [f"-{line}" for line in sorted(theirs - ours)] + [
            f"+{line}" for line in sorted(ours - theirs)
        ]
        raise FumehoodError(
            f"{which}, but its policy differs (- its own, + this one): {'; '.join(difference)}",
            f"Give the same rules. {replace}",
        )
