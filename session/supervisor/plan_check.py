"""Holds a member's plan to the host. Their client has done the same, but it is theirs to change."""

import os
from collections.abc import Iterator, Sequence

from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.enforce.resolve.host_defaults import account_settings
from fumehood.enforce.resolve.link_targets import links_on
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import GRANT, Policy, RuleSource
from fumehood.policy.rules import Rules
from fumehood.protocol.plan import AUDIT_GAP, SessionPlan, Terms
from fumehood.service.requests import bad_request
from fumehood.state.folder_list import record_folders

# These allow or mount something, so they are the host's word. To the others a client may add.
_REPLACED = ("shared_memory", "service_sockets", "temporary_folders", "scratch", "locked_by")
_ADDED_TO = (
    *("engine_sockets", "kernel_folders", "installation", "policy_files"),
    *("records", "saved_places", "homes"),
)


def _with_defaults(policy: Policy, defaults: Policy) -> Policy:
    fields = {field: getattr(defaults, field) for field in _REPLACED}
    for field in _ADDED_TO:
        fields[field] = tuple(dict.fromkeys((*getattr(policy, field), *getattr(defaults, field))))
    # Only the log's own events say that something was granted.
    sources = {rule: source for rule, source in policy.sources.items() if not source.startswith(GRANT)}
    return policy._replace(**fields, sources=sources)


def _saved_places(uid: int) -> Iterator[str]:
    """The account's own. In a home that is closed to the supervisor, only the client can follow the links."""
    for folder in account_settings([uid]):
        try:
            os.stat(folder)
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                continue
        yield from (os.path.realpath(folder), *links_on(folder))


def checked_plan(plan: SessionPlan, terms: Terms, of_host: Sequence[RuleSource]) -> SessionPlan:
    uid, mounts = terms.owner.uid, MountTable.read()
    resolver = Resolver(plan.environment, plan.home, uid, mounts)
    defaults = resolver.defaults(of_host, record_folders(terms.state), terms.scratch)
    defaults = defaults._replace(saved_places=tuple(_saved_places(uid)))
    policy = resolver.without_resolvers(_with_defaults(plan.policy, defaults))
    if any(each.locked for each in of_host):
        from fumehood.enforce.resolve.host_lock import HostLock

        try:
            matches = Matches.from_names(plan.matches, plan.unsearched, Rules(policy))
        except KeyError:
            raise bad_request("the plan's matches name no rule of its policy") from None
        rules, matches, _ = HostLock(of_host, policy, plan.environment, uid, mounts).bind(policy, matches)
        policy = resolver.without_resolvers(rules.policy)
        plan = plan._replace(matches=matches.by_name(), unsearched=matches.unsearched)
    # As the client has it. A plan that differs costs root a second compilation.
    if not policy.hide_home:
        policy = policy._replace(homes=())
    return plan._replace(policy=policy, gaps=tuple(dict.fromkeys((*plan.gaps, *[AUDIT_GAP] * policy.audit))))
