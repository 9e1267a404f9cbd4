"""Finds a few folders that hold many written paths, and little else."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from fumehood.base.paths import ancestors, is_within, lineage, parent

# With this many entries in one folder, the folder takes their place.
SIBLINGS = 3


def covering_folders(paths: Iterable[str], home: str, is_too_wide: Callable[[str], bool]) -> list[str]:
    """A path stands for itself if the folder that holds it is too wide. None of `paths` may be."""
    by_depth: defaultdict[int, set[str]] = defaultdict(set)
    for path in paths:
        folder = _folder_for(path, home, is_too_wide)
        by_depth[folder.count("/")].add(folder)
    for depth in range(max(by_depth, default=0), 1, -1):
        children = defaultdict(list)
        for folder in by_depth[depth]:
            children[parent(folder)].append(folder)
        by_depth[depth - 1] |= {
            above for above, inner in children.items() if len(inner) >= SIBLINGS and not is_too_wide(above)
        }
    return outermost(set().union(*by_depth.values()))


def outermost(paths: set[str]) -> list[str]:
    return sorted(path for path in paths if paths.isdisjoint(ancestors(path)))


def _folder_for(path: str, home: str, is_too_wide: Callable[[str], bool]) -> str:
    """In the hidden part of a home, a tool has one folder, and the names within it change from run to run."""
    if is_within(path, home) and path[len(home.rstrip("/")) :].startswith("/."):
        return next(each for each in reversed([*lineage(path)]) if not is_too_wide(each))
    return path if is_too_wide(parent(path)) else parent(path)
