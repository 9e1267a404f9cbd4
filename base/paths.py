"""Arithmetic on absolute, normalised paths. Nothing here looks at the disk."""

from collections.abc import Callable, Iterable, Iterator


def is_within(path: str, folder: str) -> bool:
    """Whether path is the folder or lies beneath it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def parent(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def ancestors(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    if path != "/" and path.startswith("/"):
        while (path := path.rpartition("/")[0]) not in ("", "/"):
            yield path
        yield "/"


def lineage(path: str) -> Iterator[str]:
    yield path
    yield from ancestors(path)


def are_nested(one: str, other: str) -> bool:
    """Whether either is, or lies within, the other."""
    return is_within(one, other) or is_within(other, one)


def rebase(path: str, old: str, new: str) -> str:
    """Where a path within `old` lies once `old` is at `new`."""
    return (new.rstrip("/") + path[len(old.rstrip("/")) :]).rstrip("/") or "/"


def within_any(folders: Iterable[str]) -> Callable[[str], bool]:
    """For testing many paths."""
    own = frozenset(folders)
    prefixes = tuple(folder.rstrip("/") + "/" for folder in own)
    return lambda path: path.startswith(prefixes) or path in own
