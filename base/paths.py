"""Arithmetic on absolute, normalised paths. Nothing here looks at the disk."""

from collections.abc import Iterator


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
