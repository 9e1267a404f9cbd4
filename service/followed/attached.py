"""Checks a cgroup that a session is to be attached to, and lists what runs there."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.paths import is_within, lineage
from fumehood.linux.cgroups import CgroupTree
from fumehood.linux.mount_table import Location, Mount, MountTable
from fumehood.linux.procfs import Stat, stat_of
from fumehood.probes.following import find_member

if TYPE_CHECKING:
    from fumehood.protocol.verbs import FoundProcess

_OWN_NAMES = ("fumehood", "fumehood-root", "fumehood-super", "fumehood-gate")
_NARROWER = "Name a narrower cgroup, such as one service's or one container's."


def check(tree: CgroupTree, mount: Mount) -> None:
    folder = tree.folder
    if folder == mount.point or not os.path.exists(f"{folder}/cgroup.type"):
        raise FumehoodError(f"{folder} is the root cgroup, which holds every process", _NARROWER)
    if read_text(f"{folder}/cgroup.type").strip() == "threaded":
        raise FumehoodError(f"{folder} holds threads, and not processes", "Name the cgroup above it.")
    above = (os.stat(each).st_ino for each in lineage(folder) if is_within(each, mount.point))
    if find_member([*above, *(number for _, number in tree.walk())]):
        raise FumehoodError(
            f"{folder} overlaps a session, and a process can be part of only one",
            "Stop that session first: `fumehood inspect SESSION` shows the cgroup of each.",
        )
    for pid, stat in stats_in(tree).items():
        if pid == os.getpid() or stat.name in _OWN_NAMES:
            raise FumehoodError(
                f"{folder} holds Fumehood itself (pid {pid}), which cannot record its own work",
                f"{_NARROWER} Or run `fumehood attach` from outside it.",
            )


def stats_in(tree: CgroupTree) -> dict[int, Stat]:
    """By pid, the oldest first, and so each parent before its children."""
    stats = {}
    for pid in tree.processes():
        with suppress(OSError):
            stats[pid] = stat_of(pid)
    return dict(sorted(stats.items(), key=lambda each: (each[1].started, each[0])))


def inherited(stats: Mapping[int, Stat], execs: Mapping[int, int]) -> dict[int, int]:
    """Each process that came too late for an exec of its own, with the exec that it was forked from."""
    known = dict(execs)
    for pid, stat in stats.items():
        if pid not in known and stat.parent in known:
            known[pid] = known[stat.parent]
    return {pid: exec_id for pid, exec_id in known.items() if pid not in execs}


def _place(pid: int, link: str, mounts: MountTable) -> Location:
    """`mounts` are the process's, whose paths begin at its root."""
    path = os.readlink(f"/proc/{pid}/{link}").removesuffix(" (deleted)")
    if (root := os.readlink(f"/proc/{pid}/root")) != "/" and is_within(path, root):
        path = path.removeprefix(root) or "/"
    try:
        return mounts.locate(path)
    except FumehoodError:
        return Location(0, path)


def describe(
    tree: CgroupTree, stats: Mapping[int, Stat], execs: Mapping[int, int]
) -> Iterator["FoundProcess"]:
    """Leaves out those that have ended meanwhile."""
    folders, tables = tree.processes(), dict[tuple[str, str], MountTable]()
    for pid, exec_id in execs.items():
        with suppress(OSError, KeyError):
            view = os.readlink(f"/proc/{pid}/ns/mnt"), os.readlink(f"/proc/{pid}/root")
            mounts = tables[view] = tables.get(view) or MountTable.read(pid)
            line = read_text(f"/proc/{pid}/cmdline").rstrip("\0")
            yield {
                "id": exec_id,
                "parent": execs.get(stats[pid].parent),
                "pid": pid,
                "argv": line.split("\0") if line else [stats[pid].name],
                "cgroup_id": os.stat(folders[pid]).st_ino,
                "exe": _place(pid, "exe", mounts),
                "cwd": _place(pid, "cwd", mounts),
                "root": _place(pid, "root", mounts),
            }
