"""fumehood policy check"""

import os
import re
import shutil
import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import COULD_NOT_TELL, NO, YES
from fumehood.base.text import printable
from fumehood.cli.effective_policy import add_policy_flags, effective_policy
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.linux.mount_table import MountTable
from fumehood.policy.rules import ACTIONS, Action, Rules
from fumehood.session.agent.policy_check import Answer, check, spelt_path, without_path
from fumehood.state.policy_info import SessionPolicyInfo


def _resolve(action: Action, target: str, rules: Rules, *, is_inside: bool) -> str:
    if action == "connect":
        target = target.removeprefix("unix://")
        if target.startswith("@"):
            return target
        if re.fullmatch(r"[\w.-]+\.(?!sock)\w+", target) and not os.path.lexists(target):
            advice = f"{target} is taken for a socket's path; for a host, add a port, as in {target}:443"
            print(f"fumehood: {advice}", file=sys.stderr)
    if action == "exec" and "/" not in target:
        if not (found := shutil.which(target, os.F_OK)):
            raise FumehoodError(f"no program named {target} is on PATH", "Give its path.")
        target = found
    spelt = os.path.abspath(target := os.path.expanduser(target))
    # What the host has in its /tmp says nothing of the session's own.
    return spelt if not is_inside and rules.view.host_path(spelt) != spelt else os.path.realpath(target)


def _answer(info: SessionPolicyInfo, action: Action, target: str) -> Answer:
    if answer := without_path(info.policy, action, target):
        return answer
    rules = Rules(info.policy)
    path = _resolve(action, target, rules, is_inside=info.session is not None)
    if not info.session and path.startswith("/"):
        mounts = MountTable.read()
        names = (path, *mounts.paths_to(mounts.locate(path)))
        path = next((each for each in names if rules.judge(action, each).is_explicit_deny), path)
    return check(info, rules, action, path, spelt_path(target) if action == "exec" else "")


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("target", type=not_empty, metavar="TARGET", help="a path, a program or HOST:PORT")
    add_policy_flags(parser)
    parser.add_json()
    info = effective_policy(invocation, options := invocation.parse(parser))
    answer = _answer(info, options.action, options.target)
    for gap in () if info.session else info.gaps:
        print(f"fumehood: {printable(gap.text)}", file=sys.stderr)
    if options.json:
        print_json(answer._asdict() | {"gap": answer.gap and answer.gap._asdict()})
    else:
        print(
            answer.text() + "\n  This session is audited, so only tampering is refused." * info.policy.audit
        )
    if answer.gap and info.backend == "namespace":
        return COULD_NOT_TELL
    return YES if answer.allowed else NO
