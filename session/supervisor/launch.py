"""The client's work while it is root: resolve the policy, then start a session or join one."""

import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.text import printable
from fumehood.base.waiting import wait_until
from fumehood.enforce import host
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.resolver import Resolved, Resolver
from fumehood.linux.identity import Identity, file_rights_of
from fumehood.linux.mount_table import MountTable
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.observer.log.capped import DEFAULT_CAP
from fumehood.observer.log.reader import LogReader
from fumehood.policy.model import Policy, RuleSource
from fumehood.probes.ring import default_size
from fumehood.protocol.channel import Channel
from fumehood.service.record_files import naming_lock, prepare_state_folder
from fumehood.service.scratch import choose_scratch
from fumehood.service.teardown import cgroup_in
from fumehood.session.approvals.notify import Notifier
from fumehood.session.client.caller import Caller, home_of, share_pipes
from fumehood.session.client.runner import SessionConnection, current_folder, join, say
from fumehood.session.supervisor.loop import supervise
from fumehood.session.supervisor.start import SessionPlan
from fumehood.state import folder_list
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt
    from fumehood.service.snapshots import Progress

# A killed supervisor closes its socket a moment before it drops its lock.
_DYING_SECONDS = 0.5
_AUDIT = Gap("audit", "this session is audited: nothing is refused but tampering with Fumehood")


class RunRequest(NamedTuple):
    """What `run` was asked for."""

    command: list[str]
    rules: list[RuleSource]
    owner: Identity
    backend: str = "auto"
    name: str | None = None
    profile: str = "default"
    labels: dict[str, str] | None = None
    keep: bool = False
    reuse: bool = False
    audit: bool = False
    snapshot: "Progress | None" = None  # given, one is taken
    is_trial: bool = False
    max_log: int = DEFAULT_CAP
    notify: str | None = None
    describe: "Callable[[Receipt], str]" = str
    while_waiting: Callable[[], object] = bool  # for the client to do while the supervisor builds the session


class Launched(NamedTuple):
    connection: SessionConnection
    supervisor_pid: int | None  # None if the session was there already
    gaps: list[Gap]  # in the rules as they were given


def launch(state: StateFolder, caller: Caller, request: RunRequest) -> Launched:
    """Returns with the job signals blocked, for `CommandRunner` to take over."""
    os.umask(0o022)
    mounts = MountTable.read()
    with ExitStack() as stack:
        try:
            for stage in host.common_stages(mounts):
                stage.check()
            prepare_state_folder(state)
            folder_list.enter(state)
            plan = _draw_up(state, caller, request, mounts, stack)
            share_pipes(caller.descriptors.values(), request.owner.uid)
            if request.name:
                stack.enter_context(naming_lock(state, request.name))
                if connection := _join_namesake(state, request.name, request, plan):
                    return Launched(connection, None, plan.gaps)
            if request.snapshot:
                plan = _with_snapshot(plan, request.snapshot)
        except (FumehoodError, OSError):
            with suppress(FumehoodError, OSError):
                prepare_state_folder(state)
                state.counters.count_start_failure(request.profile)
            raise
        warnings = _abandoned_namesakes(state, request)
        launched = _start(plan, request.while_waiting)
        return launched._replace(gaps=[*launched.gaps, *warnings])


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


def _ring_size(caller: Caller) -> int:
    wanted = caller.environment.get("FUMEHOOD_RING_KIB")
    if not wanted:
        return default_size()
    if not wanted.isdecimal() or not 4 <= int(wanted) <= 1 << 20 or int(wanted).bit_count() != 1:
        raise FumehoodError(f"FUMEHOOD_RING_KIB is {wanted}", "Set it to a power of two from 4 to 1048576.")
    return int(wanted) << 10


def _draw_up(
    state: StateFolder, caller: Caller, request: RunRequest, mounts: MountTable, stack: ExitStack
) -> SessionPlan:
    session, folder = os.urandom(6).hex(), current_folder()
    home, scratch = home_of(caller.user, caller.environment), choose_scratch(session)
    resolver = Resolver(caller.environment, home, request.owner.uid, mounts)
    records = folder_list.record_folders(state)

    def resolve() -> Resolved:
        with file_rights_of(request.owner):
            return resolver.resolve(request.rules, records, scratch, audit=request.audit)

    rules, matches, gaps = resolve()
    if rules.policy.presets and _provision(rules.policy, caller, request.owner):
        rules, matches, gaps = resolve()
    _check_gateways(rules.policy, caller)
    # Copies, since the forks point their standard streams elsewhere.
    handed_in = tuple(map(os.dup, caller.descriptors.values()))
    for descriptor in handed_in:
        stack.callback(os.close, descriptor)
    return SessionPlan(
        session=session,
        state=state,
        sandbox=SandboxContext(rules, mounts, request.owner, home, caller.environment, handed_in, matches),
        gaps=[*gaps, *[_AUDIT] * request.audit],
        backend=request.backend,
        command=request.command,
        folder=folder,
        name=request.name,
        profile=request.profile,
        labels=request.labels or {},
        keep=request.keep,
        caller_uid=caller.user.uid,
        caller_pid=caller.pid,
        ring_size=_ring_size(caller),
        max_log=request.max_log,
        is_trial=request.is_trial,
        notifier=Notifier(request.notify, caller.user, caller.environment) if request.notify else None,
        describe=request.describe,
    )


def _check_gateways(policy: Policy, caller: Caller) -> None:
    for credential in policy.credentials:
        if not caller.environment.get(credential.variable):
            raise FumehoodError(
                f"the policy keeps the key in {credential.variable} outside, but that variable is not set",
                "Set it for `fumehood run`, or drop the credential.",
            )
    if policy.docker_socket and not os.path.exists(policy.docker_socket):
        raise FumehoodError(
            f"there is no socket at {policy.docker_socket}", "Start the engine, or mend --docker."
        )


def _provision(policy: Policy, caller: Caller, owner: Identity) -> bool:
    """True if it made anything."""
    from fumehood.enforce.resolve.provision import provision

    with file_rights_of(owner):
        lines = provision(policy, caller.environment, owner.uid)
    say("".join(f"fumehood: {printable(line)}\n" for line in lines))
    return bool(lines)


def _with_snapshot(plan: SessionPlan, progress: "Progress") -> SessionPlan:
    from fumehood.service.snapshots import SessionSnapshot

    snapshot = SessionSnapshot(plan.state, plan.session, plan.sandbox, progress)
    return plan._replace(snapshot=snapshot, gaps=[*plan.gaps, *snapshot.gaps()])


def _start(plan: SessionPlan, while_waiting: Callable[[], object]) -> Launched:
    ours, theirs = Channel.pair()
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    pid = os.fork()
    if pid == 0:
        supervise(plan, theirs)
    theirs.close()
    while_waiting()
    return Launched(SessionConnection.receive(ours), pid, plan.gaps)


def _join_namesake(
    state: StateFolder, name: str, request: RunRequest, plan: SessionPlan
) -> SessionConnection | None:
    """None if the name is free, or has just come free."""
    namesake = state.live_namesake(name)
    if namesake is None:
        return None
    _check_reusable(state, namesake, request, plan)
    try:
        return join(state, namesake, plan.sandbox.environment)
    except FumehoodError:
        if wait_until(lambda: not state.live_namesake(name), _DYING_SECONDS):
            return None
        raise


def _rule_lines(policy: Policy) -> set[str]:
    return {f"{key} {value}" for key, value in policy.settings()}


def _check_reusable(state: StateFolder, namesake: Summary, request: RunRequest, plan: SessionPlan) -> None:
    which = f"a live session named {request.name} exists"
    replace = f"Choose another name, or end it with `fumehood stop {request.name}`."
    if namesake.uid != request.owner.uid:
        raise FumehoodError(f"{which}, and belongs to another user", "Choose another name.")
    if not request.reuse:
        raise FumehoodError(which, f"Add --keep --reuse to join it. {replace}")
    with open(state.log(namesake.session), "rb") as file:
        header = LogReader(file, file.name).header
    theirs = _rule_lines(Policy.from_json(header["policy"]))
    ours = _rule_lines(plan.sandbox.rules.policy)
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
