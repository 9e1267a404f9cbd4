"""What a session sees in place of a hidden home folder: its first levels of names, with nothing in them.

An empty folder would not do. A tool would take a hidden file for absent, and no denial would explain that.
Nor would a closed one, in which a tool fails on the settings that it merely looks for.
"""

import os
import stat
from collections import deque
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from fumehood.base.paths import ancestors, is_within, parent, rebase
from fumehood.linux.identity import Identity, file_rights_of
from fumehood.policy.rules import Rules

_CLOSED, _SEARCHABLE, _LISTABLE = 0, 0o111, 0o555
_MOST_ON_THE_WAY, _MOST_ELSEWHERE, _MOST_IN_ALL = 2_000, 300, 3_000
_SECOND_LEVEL = (".local/share", ".local/state")


def _entries(folder: str, most: int) -> dict[str, bool | str] | None:
    """For each path, a link's target, or else whether it is a folder. None if they cannot all be told."""
    try:
        with os.scandir(folder) as entries:
            found = {
                each.path: os.readlink(each) if each.is_symlink() else each.is_dir()
                for each in islice(entries, most + 1)
            }
    except OSError:
        return None
    return found if len(found) <= most else None


def _entry(path: str) -> dict[str, bool | str]:
    with suppress(OSError):
        mode = os.lstat(path).st_mode
        return {path: os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISDIR(mode)}
    return {}


def _make(path: str, kind: bool | str) -> bool:
    """Whether a folder stands there now. What an earlier call made stays, and no link is followed."""
    with suppress(FileExistsError):
        if isinstance(kind, str):
            os.symlink(kind, path)
        elif kind:
            os.mkdir(path, _CLOSED)
        else:
            os.mknod(path, stat.S_IFREG | _CLOSED)
    return kind is True and stat.S_ISDIR(os.lstat(path).st_mode)


def build_skeleton(home: str, top: str, shown: Collection[str], rules: Rules, owner: Identity) -> None:
    """In `top`, with a mount point for each of the `shown` paths. A grant builds on what is there."""
    inside = {path for path in shown if is_within(path, home)}
    inside = {path for path in inside if inside.isdisjoint(ancestors(path))}
    on_the_way = {home, *(each for path in inside for each in ancestors(path) if is_within(each, home))}
    _make(top, True)
    pending, room = deque([home]), _MOST_IN_ALL
    while pending:
        folder = pending.popleft()
        is_on_the_way = folder in on_the_way
        with file_rights_of(owner):
            listed = _entries(folder, _MOST_ON_THE_WAY if is_on_the_way else min(room, _MOST_ELSEWHERE))
            entries = dict(listed or {})
            for path in (each for each in (*inside, *on_the_way) if parent(each) == folder):
                entries |= _entry(path)
        if listed is None and not is_on_the_way:
            continue
        room -= len(entries)
        os.chmod(rebase(folder, home, top), _LISTABLE if is_on_the_way else _SEARCHABLE)
        for path, kind in entries.items():
            name = path[len(home) + 1 :]
            holds_settings = (folder == home and name.startswith(".")) or name in _SECOND_LEVEL
            is_entered = path in on_the_way or (holds_settings and path not in inside)
            is_folder = _make(rebase(path, home, top), kind)
            if is_folder and is_entered and not rules.decide("read", path).is_explicit_deny:
                pending.append(path)
