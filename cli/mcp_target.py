"""What a check is about, as the session sees it. The supervisor has neither its mounts nor its PATH."""

import os
import shutil

from fumehood.base.errors import FumehoodError
from fumehood.enforce.policy.model import Policy
from fumehood.enforce.policy.rules import Action
from fumehood.session.checking import without_path


def resolve(action: Action, target: str) -> str:
    if without_path(Policy(), action, target):
        return target
    if action == "connect":
        target = target.removeprefix("unix://")
        if target.startswith("@"):
            return target
        if "://" in target:
            raise FumehoodError(f"{target} is a URL", "Give HOST:PORT.")
    if action == "exec" and "/" not in target:
        # On the namespace back end, a denied program does not look executable.
        if not (found := shutil.which(target, os.F_OK)):
            raise FumehoodError(f"no program named {target} is on PATH", "Give its path.")
        target = found
    return os.path.realpath(os.path.expanduser(target))
