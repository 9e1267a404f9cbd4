"""Serves a request, as root: plans a session, then forks its supervisor or joins its live namesake."""

import os
import signal
import socket
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.gaps import Gap
from fumehood.base.waiting import wait_until
from fumehood.enforce import host
from fumehood.linux.forks import fork
from fumehood.linux.mount_table import MountTable
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.observer.log.reader import LogReader
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.sources.gather import Gathered
from fumehood.protocol.channel import Channel
from fumehood.protocol.control import Patience, SupervisorWatch
from fumehood.service.record_files import naming_lock, prepare_state_folder
from fumehood.service.teardown import cgroup_in
from fumehood.session.client.caller import Caller, share_pipes
from fumehood.session.client.connection import SessionConnection, join, obey_signals
from fumehood.session.client.request import RunRequest, gather_rules
from fumehood.session.supervisor.loop import supervise
from fumehood.session.supervisor.plan import SessionPlan, make_plan, with_snapshot
from fumehood.state import folder_list
from fumehood.state.folder import StateFolder, Summary

# A killed supervisor closes its socket a moment before it drops its lock.
_DYING_SECONDS = 0.5
# It may sleep for long while another loads the probes.
_FOR_A_START = Patience(stopped=3, asleep=600, on_disk=600)


class Launched(NamedTuple):
    connection: SessionConnection
    supervisor_pid: int | None  # None if the session was there already
    warnings: tuple[Gap, ...]


def launch(request: RunRequest, caller: Caller) -> Launched:
    """Returns with the job signals blocked, for `CommandRunner` to take over."""
    sources, implied_preset = _gather(request, caller)
    if implied_preset:
        say(f"fumehood: using the preset {implied_preset}; any --preset or --policy takes its place\n")
    os.umask(0o022)
    state, mounts = StateFolder(request.state_folder), MountTable.read()
    with ExitStack() as stack:
        try:
            for stage in host.common_stages(mounts):
                stage.check()
            prepare_state_folder(state)
            folder_list.enter(state)
            plan = make_plan(request, sources, caller, mounts)
            for descriptor in plan.sandbox.descriptors:
                stack.callback(os.close, descriptor)
            share_pipes(caller.descriptors.values(), request.owner.uid)
            if request.name:
                stack.enter_context(naming_lock(state, request.name))
                if connection := _join_namesake(plan, request.name):
                    return Launched(connection, None, plan.gaps)
            if request.snapshot:
                plan = with_snapshot(plan)
        except (FumehoodError, OSError):
            _count_failure(request)
            raise
        launched = _start(plan)
        with suppress(OSError):
            state.counters.note_host_policy(is_broken=False)
        return launched


def _gather(request: RunRequest, caller: Caller) -> Gathered:
    try:
        return gather_rules(
            caller, request.rules, request.policy_files, request.command, host=request.has_host_policy
        )
    except FumehoodError:
        # A user's own mistake is no news for the host's metrics.
        try:
            gather_rules(caller, RuleSource(), (), host=request.has_host_policy)
        except FumehoodError:
            _count_failure(request, blames_host_policy=True)
        raise


def _count_failure(request: RunRequest, *, blames_host_policy: bool = False) -> None:
    state = StateFolder(request.state_folder)
    os.umask(0o022)
    with suppress(FumehoodError, OSError):
        prepare_state_folder(state)
        state.counters.count_start_failure(request.profile)
        if blames_host_policy:
            state.counters.note_host_policy(is_broken=True)


def _start(plan: SessionPlan) -> Launched:
    warnings = (*plan.gaps, *_abandoned_namesakes(plan.state, plan.request))
    ours, theirs = socket.socketpair()
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    pid = fork(partial(supervise, plan, Channel(theirs)))
    theirs.close()
    watch = SupervisorWatch(plan.session, pid)

    def while_waiting() -> None:
        watch.check(_FOR_A_START, resumes=True)
        if watch.quiet > _FOR_A_START.stopped:
            obey_signals(watch)

    return Launched(SessionConnection.receive(Channel(ours), watch, while_waiting), pid, warnings)


def _abandoned_namesakes(state: StateFolder, request: RunRequest) -> list[Gap]:
    warnings = []
    for summary in filter(None, map(state.summary, state.uncleared() if request.name else ())):
        cgroup = cgroup_in(state.manifest(summary.session))
        if (
            (summary.name, summary.uid) == (request.name, request.owner.uid)
            and cgroup
            and cgroup.is_populated()
        ):
            text = f"an abandoned session of this name still runs; use `fumehood stop {summary.session}`"
            warnings.append(Gap("abandoned-namesake", text))
    return warnings


def _join_namesake(plan: SessionPlan, name: str) -> SessionConnection | None:
    """None if the name is free, or has just come free."""
    namesake = plan.state.live_namesake(name)
    if namesake is None:
        return None
    _check_reusable(plan, namesake)
    try:
        return join(plan.state, namesake, plan.sandbox.environment)
    except FumehoodError:
        if wait_until(lambda: not plan.state.live_namesake(name), _DYING_SECONDS):
            return None
        raise


def _rule_lines(policy: Policy) -> set[str]:
    return {f"{key} {value}" for key, value in policy.settings()}


def _check_reusable(plan: SessionPlan, namesake: Summary) -> None:
    state, request = plan.state, plan.request
    which = f"a live session named {request.name} exists"
    replace = f"Choose another name, or end it with `fumehood stop {request.name}`."
    if namesake.uid != request.owner.uid:
        raise FumehoodError(f"{which}, and belongs to another user", "Choose another name.")
    if not request.reuse:
        raise FumehoodError(which, f"Add --keep --reuse to join it. {replace}")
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
