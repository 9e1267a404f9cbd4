"""Takes down what a manifest lists. A supervisor does this at its end, and the reaper for one that died."""

from contextlib import ExitStack

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.probes.pins import Pins, locked
from fumehood.session.cgroup import SessionCgroup
from fumehood.session.scratch import remove_scratch
from fumehood.session.state import Manifest


def this_boot() -> str:
    return read_text("/proc/sys/kernel/random/boot_id").strip()


def cgroup_in(manifest: Manifest | None) -> SessionCgroup | None:
    """A reboot takes the cgroups and the pins, and gives their ids to others."""
    if manifest and manifest.cgroup and manifest.boot == this_boot():
        return SessionCgroup(manifest.cgroup)
    return None


def take_down(session: str, manifest: Manifest) -> None:
    """Safe to repeat. A step that fails does not keep the others from being tried."""
    cgroup = cgroup_in(manifest)
    # The rules stay for as long as anything is left to obey them.
    if cgroup and cgroup.is_populated():
        raise FumehoodError(f"session {session} still has processes", f"Run `fumehood stop {session}`.")
    with ExitStack() as last_first:
        last_first.callback(remove_scratch, manifest.scratch, session)
        if cgroup:
            last_first.callback(cgroup.remove)
            if manifest.pins and manifest.cgroup_id:
                with locked():
                    Pins(manifest.pins).forget_session(manifest.cgroup_id)
