"""fumehood context"""

import sys
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.effective_policy import add_policy_flags, effective_policy
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.rule_flags import has_rule_flags
from fumehood.policy.context import context_block
from fumehood.policy.model import Policy
from fumehood.protocol import agent_calls


def _of_a_record(path: str) -> str:
    from fumehood.cli.commands.show import read_receipt

    receipt = read_receipt(path)
    try:
        policy = Policy.from_json(receipt["policy"])
    except ValueError as error:
        raise FumehoodError(f"{path}: {error}", "The log has been altered.") from None
    live = (each for each in receipt["listening"] if each.get("is_published"))
    published = {each["port"]: str(each["published"]) for each in live}
    return context_block(policy, published, for_agent=False)


def _of_this_session(policy: Policy) -> str:
    """Only the supervisor knows where ports are published."""
    if policy.private_net:
        with suppress(FumehoodError):
            return agent_calls.call({"kind": "policy"})["text"]
    return context_block(policy, {})


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("session", metavar="SESSION", nargs="?", help="from outside: the session to speak of")
    add_policy_flags(parser)
    options = invocation.parse(parser)
    if options.session is not None:
        if has_rule_flags(options):
            parser.error("give a session or rules, not both")
        state = invocation.state(options)
        block = _of_a_record(state.log(invocation.find(state, options.session).session))
    else:
        info = effective_policy(invocation, options, may_be_coarse=True)
        for gap in () if info.session else info.gaps:
            if gap.code == "untrusted-settings":
                print(f"fumehood: {printable(gap.text)}", file=sys.stderr)
        # A block that describes rules which are not there would mislead whoever reads it.
        if not (info.session or has_rule_flags(options) or info.policy.saved):
            raise FumehoodError(
                "this is no session", "Run it inside one, name one, or give rules as for `run`."
            )
        block = _of_this_session(info.policy) if info.session else context_block(info.policy, {})
    print(block)
    return YES
