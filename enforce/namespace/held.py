"""The part of a policy that mounts can hold. A path that is not there has nothing to mount on."""

import os

from fumehood.base.gaps import Gap
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.policy import globs
from fumehood.policy.model import Policy
from fumehood.policy.rules import Action, Rules


def held_policy(policy: Policy, matches: Matches) -> Policy:
    def present(patterns: tuple[str, ...], *, hides: bool) -> tuple[str, ...]:
        split = (globs.split(pattern) for pattern in patterns)
        paths = [path for path, glob in split if not glob and os.path.lexists(path)]
        paths += [path for path, rule in matches.paths.items() if rule.hides == hides]
        return tuple(map(globs.escape, paths))

    return policy._replace(
        allow_write=tuple(filter(os.path.exists, policy.allow_write)),
        deny_write=present(policy.deny_write, hides=False),
        deny_read=present(policy.deny_read, hides=True),
        deny_exec=tuple(filter(os.path.exists, policy.deny_exec)),
    )


def gap_at(rules: Rules, held: Policy, action: Action, path: str) -> Gap | None:
    """Why the namespace back end would answer otherwise than the policy, if it would."""
    rule = rules.judge(action, path)
    if rule.allows == Rules(held).judge(action, path).allows:
        return None
    if rule.allows:
        return Gap("absent-path", f"{rule.path} must exist at the start, or the session cannot write it")
    if rule.glob:
        return Gap("later-matches", "a glob holds only for what it is found to match at the start")
    return Gap(
        "absent-deny", f"{rule.path} is not there at the start, so it is open until it has been covered"
    )
