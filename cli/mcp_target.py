"""What a check is about, as the session sees it. The supervisor has neither its mounts nor its PATH."""

import os
import re
import shutil

from fumehood.base.errors import FumehoodError
from fumehood.enforce.policy.rules import Action

_ADDRESS = re.compile(r"@.*|[^/]+:\d{1,5}", re.DOTALL)
# Resolving these would give the server's own pipes.
_OWN_STREAM = re.compile(r"/dev/(?:std(?:in|out|err)|fd/\d+)")


def resolve(action: Action, target: str) -> str:
    if action == "connect":
        target = target.removeprefix("unix://").removeprefix("tcp://")
        if _ADDRESS.fullmatch(target):
            return target
        if "://" in target:
            raise FumehoodError(f"{target} is a URL", "Give HOST:PORT.")
    if action == "exec" and "/" not in target:
        if not (found := shutil.which(target)):
            raise FumehoodError(f"no program named {target} is on PATH", "Give its path.")
        target = found
    return target if _OWN_STREAM.fullmatch(target) else os.path.realpath(os.path.expanduser(target))
