"""The rules on reading that a record cannot judge, since it lacks the reads that they cover."""

from collections.abc import Iterator

from fumehood.base.paths import is_within
from fumehood.base.text import counted
from fumehood.policy import globs
from fumehood.policy.model import PRESET, Policy
from fumehood.policy.rules import Rules
from fumehood.policy.secrets import SECRET_PRESETS


def _is_recorded(pattern: str, policy: Policy, recorded: Policy, level: str) -> bool:
    if level == "none":
        return False
    if level == "roots" and any(is_within(globs.split(pattern)[0], root) for root in recorded.roots):
        return True
    is_secret = policy.source_of("deny_read", pattern) in (PRESET + name for name in SECRET_PRESETS)
    return level == "all" or is_secret or pattern in recorded.watch_read


def unjudged_reads(rules: Rules, recorded: Rules, level: str) -> Iterator[str]:
    policy = rules.policy
    why = f"reads were recorded at the level {level}"
    if level == "none":
        why = "successful reads are not recorded"
    new = (each for each in policy.deny_read if each not in recorded.policy.deny_read)
    if unseen := [each for each in new if not _is_recorded(each, policy, recorded.policy, level)]:
        more = f" and {counted(len(unseen) - 1, 'other')}" if unseen[1:] else ""
        yield f"{why}, so deny-read {unseen[0]}{more} cannot be judged"
    was_hidden = recorded.policy.hide_home and all(
        rules.allows("read", each) for each in recorded.kept_readable
    )
    if policy.hide_home and level != "all" and not was_hidden:
        yield f"{why}, so hide-home cannot be judged"
