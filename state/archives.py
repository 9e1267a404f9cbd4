"""Which records each archive has. Root's `archive` writes this, so that `prune` need reach no archive."""

import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_json, replace_json
from fumehood.base.hashing import sha256
from fumehood.state.folder import StateFolder


class Archives(NamedTuple):
    lists: list[str]  # the files; with none, no archive is set up
    sessions: set[str]  # that any of them has


def note(state: StateFolder, url: str, sessions: Collection[str]) -> None:
    os.makedirs(state.archives, 0o700, exist_ok=True)
    name = sha256(url.encode()).hexdigest()[:16]
    replace_json(f"{state.archives}/{name}.json", {"archive": url, "sessions": sorted(sessions)})


def read(state: StateFolder) -> Archives:
    """A damaged list vouches for no record."""
    names = os.listdir(state.archives) if os.path.isdir(state.archives) else []
    archives = Archives([f"{state.archives}/{name}" for name in names if name.endswith(".json")], set())
    for path in archives.lists:
        with suppress(OSError, ValueError, TypeError, KeyError):
            archives.sessions.update(read_json(path)["sessions"])
    return archives
