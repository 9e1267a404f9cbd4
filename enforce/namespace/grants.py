"""What a grant can do with mounts: lay a new one over the path, with all that the rules put beneath it."""

import os

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import is_within
from fumehood.enforce.backend import SandboxContext
from fumehood.policy.rules import Action, Rank
from fumehood.policy.views import stand_ins


def _obstacle_to(sandbox: SandboxContext, action: Action, path: str) -> str | None:
    if action == "exec" or (action == "write" and sandbox.owner.uid == 0):
        return "Landlock holds that rule too, and its rules can never be widened"
    if path.startswith("@"):
        return "an abstract socket can be allowed only when the session starts"
    own = ("/dev", "/proc", sandbox.rules.policy.scratch or "/", *stand_ins(sandbox.rules.policy))
    if is_within(path, "/dev") or any(is_within(folder, path) for folder in own):
        return "a mount there would cover the session's own files"
    if not os.path.exists(path):
        return "there is nothing to mount; create it first"
    for rule in sandbox.rules.all if action == "write" else ():
        is_deny_beneath = rule.rank == Rank.DENY and rule.action == "write" and is_within(rule.path, path)
        if is_deny_beneath and not rule.glob and not os.path.lexists(rule.path):
            return f"that would open {rule.path}, which is denied and absent; create it first"
    return None


def refuse_impossible(sandbox: SandboxContext, granted: list[tuple[Action, str]]) -> None:
    for action, path in granted:
        if obstacle := _obstacle_to(sandbox, action, path):
            raise FumehoodError(
                f"the namespace back end cannot grant {action} {path}: {obstacle}",
                "Nothing was granted. Give the rule to a new `fumehood run`.",
            )
