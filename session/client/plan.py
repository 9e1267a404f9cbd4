"""Turns a request into a plan. It is the caller's own process that resolves rules and walks globs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.text import printable
from fumehood.enforce.resolve.resolver import Resolved, Resolver
from fumehood.linux.identity import Identity, file_rights_of
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import Policy
from fumehood.probes.ring import default_size
from fumehood.protocol.plan import AUDIT_GAP, SessionPlan
from fumehood.session.client.caller import Caller, current_folder, home_of
from fumehood.session.client.request import GivenRules, RunRequest, blaming
from fumehood.state import folder_list
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.session.client.root_link import RootLink


def resolve_given(
    resolver: Resolver, given: GivenRules, records: Sequence[str], scratch: str, **known: object
) -> Resolved:
    """Call it with the file rights of the session's owner."""
    with blaming(given.saved):
        rules, matches, gaps = resolver.resolve(
            given.sources, records, scratch, saved=given.saved, saved_places=given.saved_places, **known
        )
    return Resolved(rules, matches, [*given.gaps, *gaps])


def make_plan(request: RunRequest, given: GivenRules, caller: Caller, scratch: str) -> SessionPlan:
    folder, home, owner = current_folder(), home_of(caller.user, caller.environment), request.owner
    resolver = Resolver(caller.environment, home, owner.uid, MountTable.read())
    records = folder_list.record_folders(StateFolder(request.state_folder))

    def resolve() -> Resolved:
        with file_rights_of(owner):
            return resolve_given(
                resolver, given, records, scratch, audit=request.audit, attached=request.attached
            )

    rules, matches, gaps = resolve()
    if request.attached:
        from fumehood.session.client.attach import fitted

        rules, gaps = fitted(rules, gaps, given.sources)
        folder = "/"
    elif rules.policy.presets and request.purpose == "session" and _provision(rules.policy, caller, owner):
        rules, matches, gaps = resolve()
    if "ci" in rules.policy.presets:
        from fumehood.session.client.checkout_token import checkout_tokens

        with file_rights_of(owner):
            gaps = [*gaps, *checkout_tokens(rules.policy)]
    with blaming(given.saved):
        _check_gateways(rules.policy, caller)
    return SessionPlan(
        command=request.command,
        policy=rules.policy,
        matches=matches.by_name(),
        unsearched=matches.unsearched,
        gaps=(*gaps, *[AUDIT_GAP] * request.audit),
        environment=caller.environment,
        home=home,
        folder=folder,
        backend=request.backend,
        name=request.name,
        profile=request.profile,
        labels=dict(request.labels),
        keep=request.keep,
        max_log=request.max_log,
        ring_size=_ring_size(caller),
        notify=request.notify,
        notify_secrets=request.notify_secrets,
    )


def with_snapshot(plan: SessionPlan, request: RunRequest, link: RootLink) -> SessionPlan:
    from fumehood.session.client.progress import snapshot_progress
    from fumehood.session.snapshots import gaps_of, take_snapshot

    state, session = StateFolder(request.state_folder), link.await_welcome()["ticket"]
    progress = partial(snapshot_progress, quiet=request.quiet)
    count = partial(link.note_store, request.owner.uid, is_total=False)
    snapshot = take_snapshot(state, session, plan, request.owner, progress, count)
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
