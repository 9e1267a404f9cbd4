"""A session's cgroups: `fumehood-ID/agent` and `fumehood-ID/supervisor`."""

import errno
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text, write_text
from fumehood.base.paths import ancestors, is_within, lineage, parent, rebase
from fumehood.base.waiting import wait_until
from fumehood.linux import libc
from fumehood.linux.mount_table import Mount
from fumehood.linux.procfs import cgroup_of

if TYPE_CHECKING:
    from fumehood.observer.events import Usage

GRACE_SECONDS = 2.0
_KILL_SECONDS = 10.0
_EXIT_SECONDS = 5.0
UNIT_SECONDS = 20.0
# The kernel removes a cgroup's files before its folder, and one that is open then answers ENODEV.
_REMOVED = (errno.ENOENT, errno.ENODEV)


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def call_systemd(method: str, signature: str, *arguments: str) -> bool:
    import subprocess

    manager = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
    command = ["busctl", "call", *manager, method, signature, *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            command, env={"PATH": os.defpath}, check=True, capture_output=True, timeout=UNIT_SECONDS
        )
        return True
    return False


def start_unit(unit: str, *properties: tuple[str, ...]) -> bool:
    """Each property is its name, its type and its values."""
    properties = (*properties, ("CollectMode", "s", "inactive-or-failed"))
    words = (str(len(properties)), *(word for each in properties for word in each), "0")
    return call_systemd("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", *words)


def _ask_systemd_for_scope(session: str, within: str | None, service: str | None = None) -> bool:
    """On failure the session stays beneath its caller, which is as safe, though against systemd's rules."""
    return start_unit(
        unit := f"fumehood-{session}.scope",
        ("PIDs", "au", "1", str(os.getpid())),
        ("Delegate", "b", "true"),
        ("Description", "s", f"Fumehood session {session}"),
        *([("Slice", "s", within)] if within else ()),
        *([("BindsTo", "as", "1", service)] if service else ()),
    ) and wait_until(lambda: cgroup_of("self").endswith(unit), UNIT_SECONDS)


def _roots_part(mount: Mount, cgroup: str) -> str:
    """In a cgroup that is delegated to them, a member could freeze or kill the monitor."""
    found = mount.root
    for step in reversed(list(lineage(cgroup))):
        if is_within(step, mount.root):
            folder = rebase(step, mount.root, mount.point)
            if any(os.stat(path).st_uid != 0 for path in (folder, f"{folder}/cgroup.procs")):
                break
            found = step
    return found


def _can_hand_out_controllers(folder: str) -> bool:
    """Only the true root can while it has processes. It has no type."""
    return not os.path.exists(f"{folder}/cgroup.type") or not read_text(f"{folder}/cgroup.procs")


def choose_folder(
    mount: Mount, session: str, members_cgroup: str | None = None, *, has_limits: bool = False
) -> tuple[str, str | None]:
    """A service keeps the session in its own subtree, so that its limits and its stop apply.

    A member's session lies where its caller does, or else in the same slice. Limits need a parent with no
    processes of its own. If the session moves for their sake, the second value is its usual parent.
    """
    above = cgroup_of("self") if members_cgroup is None else _roots_part(mount, members_cgroup)
    units = [name for name in above.split("/") if name.endswith((".service", ".scope", ".slice"))]
    usual, name = rebase(above, mount.root, mount.point), f"fumehood-{session}"
    is_in_service = bool(units) and units[-1].endswith(".service")
    if has_systemd() and (has_limits or not is_in_service):
        service = next(each for each in units if each.endswith(".service")) if is_in_service else None
        outer = units[: units.index(service)] if service else units
        slices = [each for each in outer if each.endswith(".slice") and (members_cgroup or service)]
        if _ask_systemd_for_scope(session, slices[-1] if slices else None, service):
            scope = rebase(cgroup_of("self"), mount.root, mount.point)
            return os.path.join(scope, name), usual if service else None
    if not has_limits:
        return os.path.join(usual, name), None
    fitting = (each for each in lineage(usual) if is_within(each, mount.point))
    return os.path.join(next(filter(_can_hand_out_controllers, fitting), usual), name), usual


def stuck_process(session: str) -> FumehoodError:
    return FumehoodError(
        f"a killed process of session {session} is stuck in the kernel; it stays confined",
        f"See what it waits for (`fumehood inspect {session}`), then stop the session again.",
    )


class SessionCgroup:
    def __init__(self, folder: str, usual_parent: str | None = None) -> None:
        self.folder, self._usual_parent = folder, usual_parent
        self.agent = f"{folder}/agent"
        self._supervisor = f"{folder}/supervisor"

    def create(self) -> int:
        """Moves this process into its leaf. Returns the id of the agent's."""
        for folder in (self.folder, self.agent, self._supervisor):
            os.mkdir(folder, 0o755)
        # The probes match this one cgroup, and no ancestor or child.
        write_text(f"{self.agent}/cgroup.max.descendants", "0")
        write_text(f"{self._supervisor}/cgroup.procs", "0")
        return os.stat(self.agent).st_ino

    def supervisor_id(self) -> int:
        return os.stat(self._supervisor).st_ino

    def open_procs(self, leaf: str = "agent") -> int:
        """A process enters by writing "0" to it. To move another, the kernel would wait a grace period."""
        return os.open(f"{self.folder}/{leaf}/cgroup.procs", os.O_WRONLY)

    def open_kill(self) -> int:
        return os.open(f"{self.agent}/cgroup.kill", os.O_WRONLY)

    def _is_a_fault(self, error: OSError) -> bool:
        """systemd, or another reaper, removes an empty cgroup at any moment."""
        return error.errno not in _REMOVED and os.path.isdir(self.agent)

    def _read(self, name: str) -> str:
        try:
            return read_text(f"{self.agent}/{name}")
        except OSError as error:
            if self._is_a_fault(error):
                raise
            return ""

    def pids(self, *, but: int | None = None) -> list[int]:
        return sorted({int(pid) for pid in self._read("cgroup.procs").split()} - {but, 0})

    def figure(self, name: str, key: str | None = None) -> int | None:
        """From a file with one number, or with a key on each line. None if the host has no such file."""
        with suppress(OSError, ValueError):
            words = read_text(f"{self.agent}/{name}").split()
            return int(words[words.index(key) + 1] if key else words[0])
        return None

    def usage(self) -> "Usage":
        microseconds = self.figure("cpu.stat", "usage_usec")
        return {
            "cpu_ms": microseconds and microseconds // 1000,
            "peak_memory_bytes": self.figure("memory.peak"),
        }

    def is_populated(self) -> bool:
        return "populated 1" in self._read("cgroup.events")

    def send_signals(self, spared: int | None, *numbers: int, only: list[int] | None = None) -> None:
        for pid in self.pids(but=spared) if only is None else set(only) - {spared}:
            with suppress(ProcessLookupError, FileNotFoundError):
                process = libc.pidfd_open(pid)
                try:
                    # The pid may have been reused since the listing, but not since the pidfd.
                    if cgroup_of(pid).endswith(f"/{os.path.basename(self.folder)}/agent"):
                        for number in numbers:
                            libc.pidfd_send_signal(process, number)
                finally:
                    os.close(process)

    def end_work(self, init_pid: int | None, while_waiting: Callable[[], object] = bool) -> None:
        """Asks all but the init to end, then makes them, so that the init can still report how they did."""
        for numbers, seconds in (((signal.SIGTERM, signal.SIGCONT), GRACE_SECONDS), ((signal.SIGKILL,), 0.5)):
            self.send_signals(init_pid, *numbers)
            if wait_until(lambda: not self.pids(but=init_pid), seconds, while_waiting):
                return

    def kill_as_owner(self, seconds: float) -> bool:
        """Only root can have the kernel kill them all at once. False if any is left."""
        return wait_until(
            lambda: not self.is_populated(), seconds, partial(self.send_signals, None, signal.SIGKILL)
        )

    def kill(self, while_waiting: Callable[[], object] = bool, seconds: float = _KILL_SECONDS) -> bool:
        """False if a process is stuck in the kernel and stays."""
        try:
            write_text(f"{self.agent}/cgroup.kill", "1")
        except OSError as error:
            if self._is_a_fault(error):
                raise
        return wait_until(lambda: not self.is_populated(), seconds, while_waiting)

    def leave(self) -> None:
        """For the nearest cgroup that takes processes. One that hands out controllers does not."""
        places = [*filter(None, [self._usual_parent]), *ancestors(self.folder)]
        if (scope := parent(self.folder)).endswith(f"{os.path.basename(self.folder)}.scope"):
            # systemd removes it with the scope.
            with suppress(OSError):
                os.mkdir(f"{scope}/outside", 0o755)
            places.insert(0, f"{scope}/outside")
        for folder in places:
            with suppress(OSError):
                write_text(f"{folder}/cgroup.procs", "0")
                return

    def remove(self) -> None:
        if cgroup_of("self").endswith(f"/{os.path.basename(self.folder)}/supervisor"):
            self.leave()
        for folder in (self.agent, self._supervisor, self.folder):
            remove_cgroup(folder)


def remove_cgroup(folder: str) -> None:
    if not wait_until(partial(_remove_if_empty, folder), _EXIT_SECONDS):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), folder)


def _remove_if_empty(folder: str) -> bool:
    """A killed supervisor drops its lock a moment before it leaves its cgroup."""
    try:
        os.rmdir(folder)
    except OSError as error:
        if error.errno not in (*_REMOVED, errno.EBUSY):
            raise
        return error.errno != errno.EBUSY
    return True
