"""Landlock, for what mounts cannot do. Its file rules stop inner sandboxes, so few sessions get those."""

import fcntl
import glob
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from fumehood.linux import landlock
from fumehood.policy.rules import Rules

_LOADERS = ("/lib*/ld-*.so*", "/lib*/*/ld-linux*.so*")


def _write_rights() -> int:
    truncate = landlock.TRUNCATE if landlock.abi() >= landlock.ABI_TRUNCATE else 0
    return landlock.WRITE_FILE | landlock.CHANGE_FOLDER | landlock.REFER | truncate


def _writable_files(descriptors: Iterable[int]) -> Iterator[int]:
    """Pipes and memory files need no rule, and take none."""
    for descriptor in descriptors:
        is_output = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
        name = os.readlink(f"/proc/self/fd/{descriptor}")
        is_named = name.startswith("/") and not name.startswith("/memfd:")
        if is_output and is_named and not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            yield descriptor


def restrict_files(rules: Rules, descriptors: Iterable[int], *, writes: bool) -> None:
    # Any file rule forbids moves between folders unless REFER is granted.
    handled = _write_rights() if writes else landlock.REFER
    places = [rule.path for rule in rules.all if rule.action == "write" and rule.allows]
    rights = dict.fromkeys([*places, "/dev", "/proc"], handled)
    grants = [(descriptor, handled) for descriptor in _writable_files(descriptors)]
    if rules.policy.only_exec:
        handled |= landlock.EXECUTE
        for program in (
            *rules.policy.only_exec,
            *(path for pattern in _LOADERS for path in glob.glob(pattern)),
        ):
            rights[program] = rights.get(program, 0) | landlock.EXECUTE
    with ExitStack() as opened:
        for path, granted in rights.items():
            try:
                descriptor = os.open(path, os.O_PATH)
            except OSError:
                continue
            opened.callback(os.close, descriptor)
            grants.append((descriptor, granted))
        landlock.restrict(handled=handled, grants=grants)


def restrict_scopes(*, allow_moves: bool, sockets: bool) -> None:
    """Once any layer has file rules, each layer that does not grant REFER forbids moves between folders."""
    top = os.open("/", os.O_PATH)
    try:
        landlock.restrict(
            handled=landlock.REFER if allow_moves else 0,
            grants=[(top, landlock.REFER)],
            scopes=landlock.SCOPE_ABSTRACT_SOCKETS * sockets | landlock.SCOPE_SIGNALS,
        )
    finally:
        os.close(top)
