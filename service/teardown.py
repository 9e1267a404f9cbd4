"""What a manifest lists: whether it is still in force, and how it is taken down."""

import os
from contextlib import ExitStack, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.probes.attachment import is_covered
from fumehood.probes.pins import Pins, locked
from fumehood.service.cgroup import SessionCgroup
from fumehood.service.scratch import remove_scratch
from fumehood.state.folder import Manifest


def this_boot() -> str:
    return read_text("/proc/sys/kernel/random/boot_id").strip()


def cgroup_in(manifest: Manifest | None) -> SessionCgroup | None:
    """A reboot takes the cgroups and the pins, and gives their ids to others."""
    if manifest and manifest.cgroup and manifest.boot == this_boot():
        return SessionCgroup(manifest.cgroup, manifest.usual_parent)
    return None


def take_down(session: str, manifest: Manifest) -> None:
    """Safe to repeat. A step that fails does not keep the others from being tried."""
    cgroup = cgroup_in(manifest)
    # The rules stay for as long as anything is left to obey them.
    if cgroup and cgroup.is_populated():
        raise FumehoodError(f"session {session} still has processes", f"Run `fumehood stop {session}`.")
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
    if not (cgroup := cgroup_in(manifest)) or not cgroup.is_populated():
        return True
    if os.geteuid() == 0:
        with suppress(OSError, FumehoodError):
            last_known = is_covered(Pins(manifest.pins), cgroup.agent)
    # Looked at again, since a session that ends in good order is emptied before its programs go.
    return last_known or not cgroup.is_populated()
