"""What a host needs before any session can start, stage by stage, and which back end it gets."""

import errno
import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.linux import mounts
from fumehood.linux.arch import processor
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.probes import libbpf
from fumehood.probes.hooks import ChangedHookError
from fumehood.probes.pins import KERNEL_TYPES, Pins, locked

BACKENDS = ("bpf-lsm", "namespace")
_OBJECTS = {"bpf-lsm": "lsm", "namespace": "namespace"}
_OLDEST_KERNEL = (6, 1)
_USE_NAMESPACE = "--backend namespace works without that."
_CANNOT_ATTACH = 524  # the kernel's own ENOTSUPP


class Stage(NamedTuple):
    name: str
    check: Callable[[], object]  # raises FumehoodError


def _kernel_version() -> tuple[int, ...]:
    """Debian keeps the patch level out of the release and in the version."""
    system = os.uname()
    debian = re.search(r"Debian (\d+\.\d+\.\d+)", system.version)
    return tuple(map(int, re.findall(r"\d+", debian[1] if debian else system.release)[:3]))


def _check_kernel() -> None:
    processor()
    if _kernel_version() < _OLDEST_KERNEL:
        raise FumehoodError(f"the kernel {os.uname().release} is too old", "Boot Linux 6.1 or later.")


def _check_privilege() -> None:
    effective = re.search(r"CapEff:\s*(\w+)", read_text("/proc/self/status"))
    sys_admin = effective and int(effective[1], 16) >> 21 & 1
    if not sys_admin or read_text("/proc/self/uid_map").split() != ["0", "0", "4294967295"]:
        raise FumehoodError(
            "this process lacks the privilege to set up cgroups, mounts and BPF (CAP_SYS_ADMIN on the host)",
            "Run it as root or through sudo, outside any session, user namespace or unprivileged container.",
        )


def _check_btf() -> None:
    try:
        with open(KERNEL_TYPES, "rb", buffering=0) as file:
            present = file.read(2) == b"\x9f\xeb"
    except OSError:
        present = False
    if not present:
        raise FumehoodError(
            f"the kernel offers no BTF at {KERNEL_TYPES}",
            "Boot a kernel built with CONFIG_DEBUG_INFO_BTF=y, as the distributions' own are.",
        )


def cgroup_mount(table: MountTable) -> Mount:
    for mount in sorted(table.mounts, key=lambda mount: len(mount.root)):
        if mount.kind == "cgroup2" and "rw" in mount.options:
            return mount
    raise FumehoodError(
        "no writable cgroup v2 hierarchy is mounted",
        "Boot with systemd.unified_cgroup_hierarchy=1, or run `mount -t cgroup2 none /sys/fs/cgroup`.",
    )


def _active_security_modules() -> str:
    try:
        return read_text("/sys/kernel/security/lsm").strip()
    except FileNotFoundError:
        pass
    try:
        view = mounts.create("securityfs", mounts.READ_ONLY)
    except OSError:
        return ""
    try:
        return read_text(f"/proc/self/fd/{view}/lsm").strip()
    finally:
        os.close(view)


def _check_security_module() -> None:
    active = _active_security_modules()
    # Without this, the programs would load, attach and enforce nothing.
    if "bpf" not in active.split(","):
        raise FumehoodError(
            f"bpf is not among the kernel's active security modules ({active or 'none'})",
            f"Add lsm={active + ',' if active else ''}bpf to the boot options and reboot. {_USE_NAMESPACE}",
        )
    # No trial can show this fault: the kernel skipped a program that was running already on that CPU.
    if _kernel_version() < (6, 1, 54):
        raise FumehoodError(
            f"the kernel {os.uname().release} can skip BPF LSM programs under load",
            f"Upgrade to 6.1.54 or later. {_USE_NAMESPACE}",
        )


def _load(backend: str, trust_refusal: bool) -> None:
    pins = pins_of(backend)
    with locked():
        if pins.is_loaded():
            return
        if not (trust_refusal and (refusal := pins.refusal())):
            try:
                pins.load()
                return
            except ChangedHookError as error:
                raise FumehoodError(
                    f"this kernel is too new for {backend}: {error.strerror}",
                    f"Upgrade Fumehood. {_USE_NAMESPACE}",
                ) from None
            except OSError as error:
                if error.errno not in (errno.EPERM, _CANNOT_ATTACH):
                    raise FumehoodError(
                        f"the {backend} programs do not load on this kernel: {error.strerror}",
                        "Report what `FUMEHOOD_TRACEBACK=1 fumehood doctor` prints. Try the other --backend.",
                    ) from None
                pins.note_refusal(refusal := error.errno)
    if refusal == _CANNOT_ATTACH:
        raise FumehoodError(
            f"the kernel {os.uname().release} cannot attach the BPF programs of {backend}",
            f"On arm64, boot Linux 6.4 or later. {_USE_NAMESPACE}",
        )
    raise FumehoodError(
        f"this host's policy refuses to load the BPF programs of {backend} (EPERM)",
        "Ask whoever runs the host to permit them." + (f" {_USE_NAMESPACE}" if backend == "bpf-lsm" else ""),
    )


def pins_of(backend: str) -> Pins:
    return Pins.of_object(_OBJECTS[backend])


def common_stages(table: MountTable) -> Iterator[Stage]:
    yield Stage("kernel", _check_kernel)
    yield Stage("privilege", _check_privilege)
    yield Stage("btf", _check_btf)
    yield Stage("cgroup-v2", lambda: cgroup_mount(table))
    yield Stage("libbpf", libbpf.library)


def backend_stages(backend: str, *, trust_refusal: bool = False) -> Iterator[Stage]:
    if backend == "bpf-lsm":
        yield Stage("security-module", _check_security_module)
    yield Stage("load", lambda: _load(backend, trust_refusal))


def require_hooks(wanted: str, flags: list[str]) -> None:
    """For rules on what runs already, which cannot be given mounts."""
    cause, fix = "the back end namespace was asked for", "Leave out --backend."
    if wanted != "namespace":
        try:
            choose_backend("bpf-lsm")
            return
        except FumehoodError as error:
            cause, fix = error.cause, error.fix.removesuffix(_USE_NAMESPACE).strip()
    raise FumehoodError(
        f"only bpf-lsm can hold {', '.join(flags)} for processes that run already, but {cause}",
        f"{fix} Or attach without such rules, and presets that bring them: that only records.",
    )


def choose_backend(wanted: str) -> str:
    """Leaves that back end's programs loaded."""
    if wanted == "auto" and (pins := pins_of("bpf-lsm")).refusal() and not pins.is_loaded():
        wanted = "namespace"
    if wanted == "auto":
        try:
            for stage in backend_stages("bpf-lsm", trust_refusal=True):
                stage.check()
            return "bpf-lsm"
        except FumehoodError:
            wanted = "namespace"
    for stage in backend_stages(wanted):
        stage.check()
    return wanted
