"""The session's own /dev and /proc. The host's would lead around every read-only mount."""

import os
import stat
from collections.abc import Iterable

from fumehood.base.paths import parent
from fumehood.linux import mounts

_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
}
_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_INERT = mounts.NO_SETUID | mounts.NO_DEVICES | mounts.NO_EXEC


class Devices:
    """Make it while the host's /dev is in view."""

    def __init__(self, descriptors: Iterable[int], wanted: Iterable[str]) -> None:
        """`wanted` are the paths in /dev that layers will be attached to."""
        names = {_terminal_name(descriptor) for descriptor in descriptors if os.isatty(descriptor)}
        self._terminals = {name: mounts.clone(name, recursive=False) for name in names if name}
        self._wanted = {path: os.path.isdir(path) for path in wanted}
        self._log = os.path.realpath("/dev/log")
        if self._log == "/dev/log" and os.path.exists(self._log):
            self._terminals[self._log] = mounts.clone(self._log, recursive=False)

    def mount(self) -> None:
        mounts.attach(mounts.create("tmpfs", mounts.NO_SETUID | mounts.NO_EXEC, mode="755"), "/dev")
        for name, (major, minor) in _DEVICES.items():
            os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(major, minor))
        for name, target in _LINKS.items():
            os.symlink(target, f"/dev/{name}")
        if self._log != "/dev/log":
            os.symlink(self._log, "/dev/log")
        os.mkdir("/dev/pts")
        for path, is_folder in {**dict.fromkeys(self._terminals, False), **self._wanted}.items():
            os.makedirs(path if is_folder else parent(path), 0o755, exist_ok=True)
            if not os.path.lexists(path):
                os.mknod(path)
        # Programs touch /dev/null and expect that to work.
        null = mounts.clone("/dev/null", recursive=False)
        folder = os.open("/dev", os.O_PATH)
        mounts.restrict(folder, mounts.READ_ONLY)
        os.close(folder)
        mounts.attach(null, "/dev/null")
        ptys = mounts.create("devpts", mounts.NO_SETUID | mounts.NO_EXEC, ptmxmode="666", mode="620")
        mounts.attach(ptys, "/dev/pts")
        for name, terminal in self._terminals.items():
            _reserve_pty(name)
            mounts.restrict(terminal, mounts.READ_ONLY)
            mounts.attach(terminal, name)


def _terminal_name(descriptor: int) -> str | None:
    try:
        name = os.ttyname(descriptor)
    except OSError:
        return None
    return (
        name if name.startswith("/dev/") and name not in ("/dev/tty", "/dev/ptmx", "/dev/pts/ptmx") else None
    )


def _reserve_pty(name: str) -> None:
    """The caller's terminal keeps its name: the pty of that number is opened for good, to mount it on."""
    masters = []
    while not os.path.lexists(name):
        masters.append(os.open("/dev/ptmx", os.O_RDWR | os.O_NOCTTY))
    for master in masters[:-1]:
        os.close(master)


def mount_proc(*, cover_settings: bool) -> None:
    """Shows the session's processes only. An inner sandbox needs it uncovered, which uid 0 cannot have."""
    mounts.attach(mounts.create("proc", _INERT), "/proc")
    if not cover_settings:
        return
    for entry in list(os.scandir("/proc")):
        if not entry.name.isdigit() and not entry.is_symlink():
            cover = mounts.clone(entry.path, recursive=False)
            mounts.restrict(cover, mounts.READ_ONLY)
            mounts.attach(cover, entry.path)
