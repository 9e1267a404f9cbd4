"""What a guard can do when all that it sees is the command."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path


def is_caught(command: str, roots: Sequence[Path]) -> bool:
    """True if the command names a path outside the roots."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    paths = [Path(word) for word in words if word.startswith("/") and word != os.devnull]
    return any(not any(path.is_relative_to(root) for root in roots) for path in paths)
