"""Turns a request into a plan: all that is decided before the supervisor is forked."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.gaps import Gap
from fumehood.base.text import printable
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.resolver import Resolved, Resolver
from fumehood.linux.identity import Identity, file_rights_of
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import Policy, RuleSource, Scratch
from fumehood.probes.ring import default_size
from fumehood.service.scratch import choose_scratch
from fumehood.session.client.caller import Caller, current_folder, home_of
from fumehood.session.client.request import RunRequest
from fumehood.state import folder_list
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.snapshot.scan import Snapshot

_AUDIT = Gap("audit", "this session is audited: nothing is refused but tampering with Fumehood")


class SessionPlan(NamedTuple):
    session: str
    request: RunRequest
    state: StateFolder
    sandbox: SandboxContext
    scratch: Scratch
    gaps: tuple[Gap, ...]  # in the rules as they were given, and in the snapshot
    folder: str
    caller: Identity
    caller_pid: int
    ring_size: int
    snapshot: Snapshot | None = None

    @property
    def policy(self) -> Policy:
        """As at the start. Grants do not change a plan."""
        return self.sandbox.rules.policy


def make_plan(
    request: RunRequest, sources: Sequence[RuleSource], caller: Caller, mounts: MountTable
) -> SessionPlan:
    """Whoever gets the plan closes `sandbox.descriptors`."""
    state, owner = StateFolder(request.state_folder), request.owner
    session, folder = os.urandom(6).hex(), current_folder()
    home, scratch = home_of(caller.user, caller.environment), choose_scratch(session)
    resolver = Resolver(caller.environment, home, owner.uid, mounts)
    records = folder_list.record_folders(state)

    def resolve() -> Resolved:
        with file_rights_of(owner):
            return resolver.resolve(sources, records, scratch, audit=request.audit)

    rules, matches, gaps = resolve()
    if rules.policy.presets and not request.is_trial and _provision(rules.policy, caller, owner):
        rules, matches, gaps = resolve()
    _check_gateways(rules.policy, caller)
    ring_size = _ring_size(caller)
    # Copies, since the forks point their standard streams elsewhere.
    handed_in = tuple(map(os.dup, caller.descriptors.values()))
    return SessionPlan(
        session=session,
        request=request,
        state=state,
        sandbox=SandboxContext(rules, mounts, owner, home, caller.environment, handed_in, matches),
        scratch=Scratch(scratch),
        gaps=(*gaps, *[_AUDIT] * request.audit),
        folder=folder,
        caller=caller.user,
        caller_pid=caller.pid,
        ring_size=ring_size,
    )


def with_snapshot(plan: SessionPlan) -> SessionPlan:
    from fumehood.service.snapshots import gaps_of, take_snapshot
    from fumehood.session.client.progress import snapshot_progress

    progress = partial(snapshot_progress, quiet=plan.request.quiet)
    snapshot = take_snapshot(plan.state, plan.session, plan.sandbox, progress)
    return plan._replace(snapshot=snapshot, gaps=(*plan.gaps, *gaps_of(snapshot)))


def _ring_size(caller: Caller) -> int:
    wanted = caller.environment.get("FUMEHOOD_RING_KIB")
    if not wanted:
        return default_size()
    if not wanted.isdecimal() or not 4 <= int(wanted) <= 1 << 20 or int(wanted).bit_count() != 1:
        raise FumehoodError(f"FUMEHOOD_RING_KIB is {wanted}", "Set it to a power of two from 4 to 1048576.")
    return int(wanted) << 10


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
