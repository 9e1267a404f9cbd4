"""Git removes the objects that no ref leads to, and a ref without its object breaks the repository."""

import mmap
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fumehood.base.paths import parent
from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.undo.workspace import Workspace

_NAME = r"[0-9a-f]{40}(?:[0-9a-f]{24})?"
_LOOSE = re.compile(r"(.*)/objects/([0-9a-f]{2})/([0-9a-f]{38}(?:[0-9a-f]{24})?)", re.DOTALL)


def is_loose_object(path: str) -> bool:
    return _LOOSE.fullmatch(path) is not None


def loose_path(repository: str, name: str) -> str:
    return f"{repository}/objects/{name[:2]}/{name[2:]}"


def _lists(index: str, name: str) -> bool:
    """Each version of a pack's index holds its objects' names as plain bytes."""
    with (
        suppress(OSError, ValueError),
        open(os.open(index, os.O_RDONLY | os.O_NONBLOCK), "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        return data.find(bytes.fromhex(name)) >= 0
    return False


def is_missing(repository: str, name: str, workspace: Workspace) -> bool:
    """False too if that cannot be told, as when the repository borrows another's objects."""
    packs = f"{repository}/objects/pack"
    places = (loose_path(repository, name), f"{repository}/objects/info/alternates")
    if not re.fullmatch(_NAME, name) or any(map(os.path.lexists, places)):
        return False
    return not any(
        _lists(f"{packs}/{each}", name) for each in workspace.tree.names(packs) if each.endswith(".idx")
    )


def pruned_since(
    made: list[Transition], undone: Mapping[str, Transition], workspace: Workspace
) -> list[Transition]:
    """For a redo: the session's objects that an undo left alone, and that git has removed since."""

    def returning() -> Iterator[Transition]:
        for path, before, after, _ in made:
            found = _LOOSE.fullmatch(path) if after and after.sha256 and not before else None
            if not found or path in undone or f"{found[1]}/HEAD" not in undone:
                continue
            if is_missing(found[1], found[2] + found[3], workspace):
                if parent(path) not in undone and not os.path.lexists(parent(path)):
                    yield Transition(parent(path), FileState("folder", 0o755), None)
                yield Transition(path, after, None)

    return list({each.path: each for each in returning()}.values())
