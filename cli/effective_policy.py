"""The policy that `policy` and `context` speak of: the caller's own session's, or what `run` would use."""

import argparse
import sys

from fumehood.base.errors import FumehoodError
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.rule_flags import add_rule_flags, has_rule_flags, rules_in_flags
from fumehood.state.folder_list import record_folders
from fumehood.state.policy_info import SessionPolicyInfo, own_policy_info


def add_policy_flags(parser: Parser) -> None:
    add_rule_flags(parser)
    parser.add_argument("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")


def effective_policy(
    invocation: Invocation, options: argparse.Namespace, *, may_be_coarse: bool = False
) -> SessionPolicyInfo:
    if not has_rule_flags(options) and (policy_info := own_policy_info()):
        if policy_info.policy.coarse_feedback and not may_be_coarse:
            raise FumehoodError("this session's policy does not show its rules", "Ask the user.")
        return policy_info
    if sys.platform != "linux":
        raise FumehoodError("rules are worked out on Linux", "To try one on a record, use `replay --policy`.")
    from fumehood.enforce.namespace.held import held_policy
    from fumehood.enforce.resolve.resolver import Resolver
    from fumehood.linux.mount_table import MountTable
    from fumehood.policy.sources.gather import host_sources
    from fumehood.service.scratch import choose_scratch
    from fumehood.session.client.caller import current_folder, home_of, rights_of
    from fumehood.session.client.plan import resolve_given
    from fumehood.session.client.request import gather_rules

    caller = invocation.caller
    current_folder()
    given = gather_rules(
        caller,
        rules_in_flags(options),
        options.policy,
        of_host=host_sources(),
        with_saved=not options.no_saved,
    )
    home = home_of(caller.user, caller.environment)
    resolver = Resolver(caller.environment, home, caller.user.uid, MountTable.read())
    records = record_folders(invocation.state(options))
    try:
        scratch = choose_scratch("ID")
    except FumehoodError:
        scratch = "/tmp/fumehood-ID"
    with rights_of(caller):
        rules, matches, gaps = resolve_given(resolver, given, records, scratch)
        held = held_policy(rules.policy, matches)
    return SessionPolicyInfo(
        None, None if options.backend == "auto" else options.backend, rules.policy, held, gaps
    )
