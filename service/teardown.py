"""What a manifest lists: whether it is still in force, and how it is taken down."""

import os
from contextlib import ExitStack, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.linux.cgroups import CgroupTree
from fumehood.probes.attachment import is_covered
from fumehood.probes.pins import Pins, locked
from fumehood.service.cgroup import SessionCgroup, remove_cgroup
from fumehood.service.scratch import remove_scratch
from fumehood.state.folder import Manifest


def this_boot() -> str:
    return read_text("/proc/sys/kernel/random/boot_id").strip()


def cgroup_in(manifest: Manifest | None) -> SessionCgroup | None:
    """A reboot takes the cgroups and the pins, and gives their ids to others."""
    if manifest and manifest.cgroup and manifest.boot == this_boot():
        return SessionCgroup(manifest.cgroup, manifest.usual_parent)
    return None


def followed_in(manifest: Manifest | None) -> CgroupTree | None:
    """None once it has gone."""
    if manifest and manifest.followed and manifest.boot == this_boot():
        with suppress(FileNotFoundError):
            if manifest.attached_id in (None, os.stat(manifest.followed).st_ino):
                return CgroupTree(manifest.followed, has_monitors=not manifest.attached_id)
    return None


def member_pids(manifest: Manifest | None) -> list[int]:
    """Of all the session's processes but its init."""
    if not (manifest and (cgroup := cgroup_in(manifest))):
        return []
    followed = followed_in(manifest)
    return sorted({*cgroup.pids(), *(followed.processes() if followed else ())} - {manifest.init_pid or 0})


def has_confined_processes(manifest: Manifest | None) -> bool:
    """Those that are only recorded do not count: nothing changes for them when the session goes."""
    cgroup, followed = cgroup_in(manifest), followed_in(manifest)
    is_followed = manifest and manifest.has_followed_rules and followed and followed.is_populated()
    return bool(is_followed or (cgroup and cgroup.is_populated()))


def canary_cgroup(attached: str, session: str) -> str:
    return f"{attached}/fumehood-{session}.canary"


def _stop_following(session: str, manifest: Manifest) -> None:
    """The session's containers end with it. What it is attached to goes on."""
    from fumehood.probes import following
    from fumehood.service.followed import containers

    pins, tree = Pins(manifest.pins or ""), followed_in(manifest)
    if tree and manifest.attached_id:
        following.unwatch(pins, tree.folder)
    elif tree:
        containers.remove(tree.folder)
    following.unfollow(pins, manifest.cgroup_id or 0)
    if tree and manifest.attached_id:
        remove_cgroup(canary_cgroup(tree.folder, session))


def take_down(session: str, manifest: Manifest) -> None:
    """Safe to repeat. A step that fails does not keep the others from being tried."""
    cgroup = cgroup_in(manifest)
    # The rules stay for as long as anything is left to obey them.
    if cgroup and cgroup.is_populated():
        raise FumehoodError(f"session {session} still has processes", f"Run `fumehood stop {session}`.")
    if cgroup and manifest.followed:
        _stop_following(session, manifest)
    with ExitStack() as last_first:
        last_first.callback(remove_scratch, manifest.scratch, session, manifest.member_uid)
        if cgroup:
            last_first.callback(cgroup.remove)
            if manifest.pins and manifest.cgroup_id:
                with locked():
                    Pins(manifest.pins).forget_session(manifest.cgroup_id)


def is_enforced(manifest: Manifest | None, last_known: bool) -> bool:
    """Root asks the kernel. For the others, what root last found stands."""
    if not (manifest and manifest.pins):
        return last_known
    if not (cgroup := cgroup_in(manifest)) or not has_confined_processes(manifest):
        return True
    if os.geteuid() == 0:
        with suppress(OSError, FumehoodError):
            pins = Pins(manifest.pins)
            last_known = is_covered(pins, cgroup.agent)
            if last_known and (tree := followed_in(manifest)) and tree.is_populated():
                last_known = is_covered(pins, tree.folder) or not tree.is_populated()
    # Looked at again, since a session that ends in good order is emptied before its programs go.
    return last_known or not has_confined_processes(manifest)
