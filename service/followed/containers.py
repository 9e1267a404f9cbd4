"""The cgroup beneath which an engine puts a session's containers. They are members before they can run."""

import os
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_text
from fumehood.base.waiting import wait_until
from fumehood.enforce.followed_gaps import CGROUP_TOP
from fumehood.linux.cgroups import CgroupTree
from fumehood.service.cgroup import UNIT_SECONDS, call_systemd, remove_cgroup, start_unit

# Podman's monitor clears up after a container that has gone.
_CLEARING_SECONDS = 2.0


def folder_for(session: str, *, is_slice: bool) -> str:
    """A slice's name spells its place, which is where Docker would have put them."""
    name = f"system.slice/system-fumehood_{session}.slice" if is_slice else f"fumehood-{session}.containers"
    return f"{CGROUP_TOP}/{name}"


def name_for_engine(folder: str) -> str:
    return os.path.basename(folder) if folder.endswith(".slice") else folder.removeprefix(CGROUP_TOP)


def make(folder: str, session: str) -> None:
    if not folder.endswith(".slice"):
        os.mkdir(folder, 0o755)
        return
    description = ("Description", "s", f"Containers of Fumehood session {session}")
    is_started = start_unit(os.path.basename(folder), description)
    if not (is_started and wait_until(lambda: os.path.isdir(folder), UNIT_SECONDS)):
        raise FumehoodError("systemd made no slice for them", "See `journalctl`.")


def remove(folder: str) -> None:
    """With whatever the engine has left there."""
    tree = CgroupTree(folder)
    if not wait_until(lambda: not tree.is_populated(), _CLEARING_SECONDS):
        with suppress(FileNotFoundError):
            write_text(f"{folder}/cgroup.kill", "1")
    if folder.endswith(".slice") and call_systemd("StopUnit", "ss", os.path.basename(folder), "replace"):
        wait_until(lambda: not os.path.isdir(folder), UNIT_SECONDS)
    for each, _ in reversed(list(tree.walk())):
        remove_cgroup(each)
