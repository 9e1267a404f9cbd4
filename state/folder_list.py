"""The host's list of state folders, so that no session reads the records in another."""

import os
from contextlib import suppress

from fumehood.state.folder import DEFAULT_STATE_FOLDER, StateFolder

_LIST = f"{DEFAULT_STATE_FOLDER}/other-state-folders"


def _entries() -> dict[str, StateFolder]:
    entries = {}
    with suppress(OSError):
        for name in os.listdir(_LIST) if os.stat(_LIST).st_uid == 0 else ():
            with suppress(OSError):
                entries[f"{_LIST}/{name}"] = StateFolder(os.readlink(f"{_LIST}/{name}"))
    return entries


def _is_in_use(state: StateFolder) -> bool:
    """Once it is gone, anyone may put something else at its path."""
    try:
        return os.path.realpath(state.sessions) == state.sessions and os.stat(state.sessions).st_uid == 0
    except OSError:
        return False


def enter(state: StateFolder) -> None:
    """Needs root. A host whose /var/lib is read-only keeps no list."""
    with suppress(OSError):
        entries = _entries()
        for entry, listed in entries.items():
            if not _is_in_use(listed):
                with suppress(FileNotFoundError):
                    os.unlink(entry)
        if state.path not in (DEFAULT_STATE_FOLDER, *(each.path for each in entries.values())):
            import hashlib

            # Made later, it would lie open to other folders' sessions until their mounts were mended.
            os.makedirs(state.snapshots, 0o755, exist_ok=True)
            os.makedirs(_LIST, 0o755, exist_ok=True)
            os.symlink(state.path, f"{_LIST}/{hashlib.sha256(os.fsencode(state.path)).hexdigest()[:16]}")


def record_folders(state: StateFolder) -> list[str]:
    """All that a session in this state folder may not read."""
    others = [each for each in _entries().values() if each.path != state.path and _is_in_use(each)]
    return [
        state.path,
        DEFAULT_STATE_FOLDER,
        *sorted(part for each in others for part in (each.sessions, each.snapshots)),
        *sorted(each.keys for each in others if os.path.lexists(each.keys)),
    ]
