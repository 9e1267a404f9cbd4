"""Programs that all sessions share, pinned so that they outlive every Fumehood process.

A set of pins is named after its object's hash: a new version loads beside the old one.

    maps/NAME   hooks/NAME   cgroup/ATTACH-TYPE   limited/ATTACH-TYPE (for a limited network)
    followers/NAME (for a session that follows other cgroups)
    links/NAME (only while a session lives)   unknown/HOOK (empty)   refused/ERRNO (empty, and alone)
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from io import BufferedReader

from fumehood.linux import libc, mounts
from fumehood.probes import hooks, layout, libbpf

BPF_FILESYSTEM = "/sys/fs/bpf"
PIN_FOLDER = f"{BPF_FILESYSTEM}/fumehood"
KERNEL_TYPES = "/sys/kernel/btf/vmlinux"
_BPF_MAGIC = 0xCAFE4A11
_BY_SESSION = ("sessions", "rings", "rules", "addresses", "name_filters")
_SHARED_MAPS = (*_BY_SESSION, "processes", "used_slots")
_SESSION_KEY_SIZE = 8
_NAMING_BYTES = 8  # of the object's hash, which build.py puts at its end
# Pins are made and removed under this suffix, so that a crash never leaves half a set under its name.
_DRAFT = "-draft"

# Room for probe runs that were preempted, beyond one for each CPU.
_SPARE_WORKSPACES = 64


@contextmanager
def _flock(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def locked() -> Iterator[None]:
    """Held while programs are loaded, attached or detached, and while a session enters or leaves."""
    if libc.filesystem_magic(BPF_FILESYSTEM) != _BPF_MAGIC:
        with _flock(BPF_FILESYSTEM):
            if libc.filesystem_magic(BPF_FILESYSTEM) != _BPF_MAGIC:
                attributes = mounts.NO_SETUID | mounts.NO_DEVICES | mounts.NO_EXEC
                mounts.attach(mounts.create("bpf", attributes, mode="700"), BPF_FILESYSTEM)
    os.makedirs(PIN_FOLDER, 0o700, exist_ok=True)
    with _flock(PIN_FOLDER):
        yield


def _open_object(name: str) -> BufferedReader:
    return open(os.path.join(os.path.dirname(__file__), f"{name}.bpf.o"), "rb")


def _remove_tree(folder: str) -> None:
    for holder, _, names in os.walk(folder, topdown=False):
        for name in names:
            os.unlink(f"{holder}/{name}")
        os.rmdir(holder)


class Pins:
    """One object's pins. Whatever changes them needs `locked()`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._folder = f"{PIN_FOLDER}/{name}"

    @classmethod
    @cache
    def of_object(cls, object_name: str) -> "Pins":
        with _open_object(object_name) as file:
            file.seek(-_NAMING_BYTES, os.SEEK_END)
            return cls(f"{object_name}-{file.read().hex()}")

    def is_loaded(self) -> bool:
        return os.path.isdir(f"{self._folder}/maps")

    def load(self) -> None:
        draft = self._folder + _DRAFT
        _remove_tree(draft)
        with _open_object(self.name.partition("-")[0]) as file:
            code = file.read()
        with closing(libbpf.Object(code)) as compiled:
            programs = []
            with closing(libbpf.KernelTypes()) as kernel:
                for program in compiled.programs():
                    if hooks.fit_to_kernel(program, kernel):
                        programs.append(program)
                    else:
                        program.leave_out()
            compiled.resize_map("workspaces", os.sysconf("SC_NPROCESSORS_CONF") + _SPARE_WORKSPACES)
            compiled.load()
            for part in ("maps", "hooks", "followers", "cgroup", "limited", "links", "unknown"):
                os.makedirs(f"{draft}/{part}", 0o700)
            if guard := next((each for each in programs if each.section.startswith("lsm/")), None):
                # Some kernels for arm64 load these programs, and cannot attach them.
                os.close(libbpf.attach_hook(guard.descriptor()))
                with open(KERNEL_TYPES, "rb") as file:
                    for hook in hooks.unknown_security_hooks(file.read()):
                        os.mkdir(f"{draft}/unknown/{hook}")
            for name in _SHARED_MAPS:
                libbpf.pin(compiled.map_descriptor(name), f"{draft}/maps/{name}")
            for program in programs:
                per_cgroup = program.section.startswith(("cgroup", "sockops"))
                part = "limited" if program.name.startswith("limited_") else "cgroup"
                kind = "followers" if program.name.startswith("follow_") else "hooks"
                place = f"{part}/{program.attach_type}" if per_cgroup else f"{kind}/{program.name}"
                libbpf.pin(program.descriptor(), f"{draft}/{place}")
        _remove_tree(self._folder)
        os.rename(draft, self._folder)

    def note_refusal(self, error: int) -> None:
        """Spares later starts the attempt, until the next boot."""
        os.makedirs(f"{self._folder}/refused/{error}", 0o700, exist_ok=True)

    def _names_if_any(self, part: str) -> list[str]:
        try:
            return self.names(part)
        except FileNotFoundError:
            return []

    def refusal(self) -> int | None:
        return next(map(int, self._names_if_any("refused")), None)

    def unknown_hooks(self) -> list[str]:
        return sorted(self._names_if_any("unknown"))

    def judges_unix_sockets(self) -> bool:
        return set(map(str, hooks.UNIX_ATTACH_TYPES.values())) <= set(self._names_if_any("cgroup"))

    def open(self, path: str) -> int:
        return libbpf.open_pinned(f"{self._folder}/{path}")

    def open_to_read(self, path: str) -> int:
        return libbpf.open_pinned_to_read(f"{self._folder}/{path}")

    @contextmanager
    def opened(self, path: str) -> Iterator[int]:
        descriptor = self.open(path)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def names(self, part: str) -> list[str]:
        return os.listdir(f"{self._folder}/{part}")

    def _unattached(self, part: str = "hooks") -> set[str]:
        return set(self.names(part)) - set(self.names("links"))

    def is_attached(self) -> bool:
        try:
            return not self._unattached()
        except FileNotFoundError:
            return False

    def attach(self, part: str = "hooks") -> None:
        for name in self._unattached(part):
            with self.opened(f"{part}/{name}") as program:
                link = hooks.attach(name, program)
            try:
                libbpf.pin(link, f"{self._folder}/links/{name}")
            finally:
                os.close(link)

    def attach_to_cgroup(self, cgroup: int, *, is_limited: bool) -> None:
        for path, attach_type in self.cgroup_programs(is_limited=is_limited):
            with self.opened(path) as program:
                libbpf.attach_to_cgroup(program, cgroup, attach_type)

    def cgroup_programs(self, *, is_limited: bool) -> list[tuple[str, int]]:
        parts = ("cgroup", "limited") if is_limited else ("cgroup",)
        return [(f"{part}/{name}", int(name)) for part in parts for name in self.names(part)]

    def enter(self, cgroup_id: int, entry: bytes) -> None:
        """Makes the cgroup a member. The probes look for its entry only if its slot is marked."""
        with self.opened("maps/used_slots") as slots:
            libbpf.update(slots, struct.pack("I", cgroup_id % layout.SLOTS_FOR_CGROUPS), b"\1")
        with self.opened("maps/sessions") as sessions:
            libbpf.update(sessions, struct.pack("Q", cgroup_id), entry)

    def forget_session(self, cgroup_id: int) -> None:
        """Only for a cgroup with no process left. The last session to go detaches the programs."""
        with suppress(FileNotFoundError):
            # The programs may be an earlier version's, which has fewer maps.
            for name in filter(self.names("maps").__contains__, _BY_SESSION):
                with self.opened(f"maps/{name}") as table:
                    libbpf.delete(table, cgroup_id.to_bytes(_SESSION_KEY_SIZE, "little"))
            if self.is_idle():
                for name in self.names("links"):
                    os.unlink(f"{self._folder}/links/{name}")

    def is_idle(self) -> bool:
        if not self.is_loaded():
            return True
        with self.opened("maps/sessions") as sessions:
            return next(libbpf.keys(sessions, _SESSION_KEY_SIZE), None) is None

    def unload(self) -> None:
        if not self.name.endswith(_DRAFT):
            _remove_tree(self._folder + _DRAFT)
            os.rename(self._folder, self._folder + _DRAFT)
        _remove_tree(self._folder.removesuffix(_DRAFT) + _DRAFT)


def unload_unused(keep: list[str]) -> None:
    """Frees the programs that no session uses, save those named."""
    if os.path.isdir(PIN_FOLDER):
        with locked():
            for pins in map(Pins, os.listdir(PIN_FOLDER)):
                if pins.name.endswith(_DRAFT) or (pins.name not in keep and pins.is_idle()):
                    pins.unload()
