"""Finds a repository's folders from its files. Running git would run whatever its config names."""

import os
import stat

from fumehood.base.files import real_path
from fumehood.base.paths import is_within, lineage, parent

_MAX_POINTER = 8192
_MAX_INDEX, _MAX_SOUGHT = 16 << 20, 50


def top_level(folder: str) -> str | None:
    return next(filter(_is_top_level, lineage(folder)), None)


def _is_top_level(folder: str) -> bool:
    """Anyone can put a `.git` in a shared folder such as /tmp, so it must be the folder's owner's."""
    marker = f"{folder}/.git"
    is_repository = os.path.isfile(f"{marker}/HEAD") or _read_pointer(marker).startswith("gitdir: ")
    return is_repository and os.lstat(marker).st_uid in (0, os.stat(folder).st_uid)


def outside_folders(root: str) -> list[str]:
    """The git folders that a worktree or a submodule keeps elsewhere.

    The agent can write `.git` and make it name any folder. So a folder counts only if it lies outside the
    root, where the agent cannot write, and itself names this root.
    """
    pointer = _read_pointer(f"{root}/.git")
    if not pointer.startswith("gitdir: "):
        return []
    own = real_path(os.path.join(root, pointer.removeprefix("gitdir: ")))
    if not own or is_within(own, root):
        return []
    if _leads_to(own, _read_pointer(f"{own}/gitdir"), f"{root}/.git"):
        common = parent(parent(own))
        is_shared = parent(own).endswith("/worktrees") and os.path.isdir(f"{common}/objects")
        return [common] if is_shared and _leads_to(own, _read_pointer(f"{own}/commondir"), common) else []
    settings = (line.partition("=") for line in _read_pointer(f"{own}/config").splitlines())
    if any(key.strip() == "worktree" and _leads_to(own, value.strip(), root) for key, _, value in settings):
        return [own]
    return []


def git_folder(top: str) -> str | None:
    """Where the index of this working tree lies. A session may have chosen it, so grant nothing by it."""
    pointer = _read_pointer(f"{top}/.git")
    return real_path(os.path.join(top, pointer.removeprefix("gitdir: ") if pointer else ".git"))


def branch(folder: str) -> str | None:
    """Or the start of a commit's id. It runs no git, which would obey the session's config."""
    own = (top := top_level(folder)) and git_folder(top)
    head = _read_pointer(f"{own}/HEAD") if own else ""
    if head.startswith("ref: refs/heads/"):
        return head.removeprefix("ref: refs/heads/")
    return head[:8] if len(head) in (40, 64) and not head.strip("0123456789abcdef") else None


def common_folder(folder: str) -> str:
    """Where the config and the hooks lie, which all worktrees share."""
    return real_path(os.path.join(folder, _read_pointer(f"{folder}/commondir"))) or folder


def tracked(top: str, paths: list[str]) -> list[str]:
    """Those that the index names, or names a file in. An index of the rare version 4 shows few."""
    folder = git_folder(top)
    if not paths or not folder or not os.path.isfile(index := f"{folder}/index"):
        return []
    try:
        with open(os.open(index, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            entries = file.read(_MAX_INDEX)
    except OSError:
        return []
    return [path for path in paths[:_MAX_SOUGHT] if _has(entries, os.fsencode(os.path.relpath(path, top)))]


def _has(entries: bytes, name: bytes) -> bool:
    """Each name follows its length, and ends in a zero."""
    if len(name).to_bytes(2) + name + b"\0" in entries:
        return True
    start = 1
    for _ in range(_MAX_SOUGHT):
        if (start := entries.find(name + b"/", start + 1)) < 0:
            break
        if entries.find(b"\0", start) - start == int.from_bytes(entries[start - 2 : start]):
            return True
    return False


def missing_lfs_hook(top: str) -> str | None:
    """The hook that uploads large files, if the repository has those and lacks it."""
    if "filter=lfs" not in _read_pointer(f"{top}/.gitattributes") or not (folder := git_folder(top)):
        return None
    common = common_folder(folder)
    is_elsewhere = "hookspath" in _read_pointer(f"{common}/config").lower()
    hook = real_path(f"{common}/hooks/pre-push")
    return None if is_elsewhere or not hook or "lfs" in _read_pointer(hook) else hook


def _leads_to(start: str, pointer: str, target: str) -> bool:
    return bool(pointer) and real_path(os.path.join(start, pointer)) == target


def _read_pointer(path: str) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
    except OSError:
        return ""
    try:
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        return os.fsdecode(os.read(descriptor, _MAX_POINTER).replace(b"\0", b"")).strip() if is_file else ""
    finally:
        os.close(descriptor)
