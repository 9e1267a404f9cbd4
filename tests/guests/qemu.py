"""Boot a guest, stream its command's output and collect the exit status."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from . import headers, initramfs, kernels, programs
from .catalog import GUESTS, Guest
from .errors import GuestError, require

DEFAULT_TIMEOUT = 3 * 3600  # the arm64 suite takes more than one
DEFAULT_CPUS = 2
# QEMU keeps translated code by address, so without `norandmaps` every new process is translated afresh.
KERNEL_OPTIONS = (
    "quiet panic=-1 oops=panic norandmaps mitigations=off init_on_alloc=0 "
    "cryptomgr.notests no_timer_check tsc=reliable nowatchdog"
)
# By Debian's name for the processor: QEMU's program, its package, the emulated machine and its console.
EMULATORS = {
    "amd64": ("qemu-system-x86_64", "qemu-system-x86", "-cpu Nehalem", "ttyS0"),
    # Later processors sign pointers, which is slow to emulate.
    "arm64": ("qemu-system-aarch64", "qemu-system-arm", "-machine virt -cpu cortex-a76", "ttyAMA0"),
}


def run(
    name: str,
    command: Sequence[str],
    *,
    timeout: float = DEFAULT_TIMEOUT,
    cpus: int = DEFAULT_CPUS,
    output: BinaryIO | None = None,
    qemu_options: Sequence[str] = (),
) -> int:
    """Run `command` as root in the guest `name` and return its exit status, or raise GuestError.

    Its stdout and stderr both go to `output`, by default our stdout. `timeout` includes the boot.
    """
    if name not in GUESTS:
        raise GuestError(f"no guest is called {name!r}. Choose from: {', '.join(GUESTS)}")
    if not command:
        raise GuestError("no command to run. Give one after `--`.")
    guest = GUESTS[name]
    # The parent-death signal keeps a guest from outliving a harness that was killed.
    launcher = ["setpriv", "--pdeathsig", "KILL", require(*EMULATORS[guest.architecture][:2])]
    kernel = kernels.fetch(guest.series, guest.suite, guest.architecture)
    overlay = programs.fetch(guest.programs) if guest.programs else None
    if guest.headers:
        headers.fetch(kernel)
    if guest.series and not kernel.release.startswith(f"{guest.series}."):
        print(f"guests: apt offers no {guest.series} kernel, so {kernel.release} stands in", file=sys.stderr)
        guest = replace(guest, lsms=guest.lsms or GUESTS["any"].lsms)
    with tempfile.TemporaryDirectory(prefix="fumehood-guest-") as folder:
        scratch = Path(folder)
        archive = initramfs.build(scratch, name, kernel, overlay, command)
        options = [*machine_options(guest, cpus), "-kernel", kernel.image, "-initrd", archive]
        if overlay:
            options += ["-virtfs", f"local,path={overlay},mount_tag=programs,security_model=none,readonly=on"]
        in_time = supervise([*launcher, *options, *qemu_options], scratch, timeout, output)
        status = (scratch / "status").read_text()
        if in_time and status.strip().isdecimal():
            return int(status)
        problem = "stopped without an exit status" if in_time else f"did not finish in {timeout:g} s"
        console = (scratch / "console").read_text(errors="replace").splitlines()[-80:]
        raise GuestError("\n".join([f"guest {name} {problem}.", *console]))


def machine_options(guest: Guest, cpus: int) -> list[str]:
    """Relative paths are in QEMU's working folder, the scratch folder."""
    *_, emulated, console = EMULATORS[guest.architecture]
    is_direct = guest.architecture == "amd64" and kvm_works()
    accelerator = "-accel kvm -cpu host" if is_direct else f"-accel tcg {emulated}"
    options = f"""
        {accelerator} -smp {cpus} -m 3G -nodefaults -no-user-config -display none -no-reboot -serial stdio
        -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap
        -device virtio-rng-pci -device virtio-serial-pci
        -chardev file,id=output,path=output -device virtserialport,chardev=output,nr=1
        -chardev file,id=status,path=status -device virtserialport,chardev=status,nr=2
    """
    lsms = f" lsm={guest.lsms}" if guest.lsms else ""
    return [*options.split(), "-append", f"console={console} {KERNEL_OPTIONS}{lsms}"]


def kvm_works() -> bool:
    """Some cloud machines have a /dev/kvm with no hardware behind it, on which a stock kernel hangs."""
    in_hardware = {"vmx", "svm"}.intersection(Path("/proc/cpuinfo").read_text().split())
    if not (in_hardware and os.access("/dev/kvm", os.R_OK | os.W_OK)):
        return False
    probe = "qemu-system-x86_64 -accel kvm -cpu host -nodefaults -display none -S -monitor stdio"
    try:
        result = subprocess.run(probe.split(), input=b"quit\n", capture_output=True, timeout=10, check=False)
    except subprocess.TimeoutExpired:
        return False
    return result.returncode == 0


def supervise(command: list, scratch: Path, timeout: float, output: BinaryIO | None) -> bool:
    """Follow the output file until QEMU ends, or return False when the time is up.

    A file, unlike a pipe, never stalls the guest or loses its last words when our reader is slow.
    """
    output = output or sys.stdout.buffer
    deadline = time.monotonic() + timeout
    (scratch / "status").touch()
    with (scratch / "console").open("wb") as console, (scratch / "output").open("w+b") as produced:
        qemu = subprocess.Popen(
            command, cwd=scratch, stdin=subprocess.DEVNULL, stdout=console, stderr=console, process_group=0
        )
        try:
            while True:
                ended = qemu.poll() is not None
                late = time.monotonic() > deadline
                output.write(produced.read())
                output.flush()
                if ended or late:
                    return ended
                time.sleep(0.05)
        finally:
            qemu.kill()
            qemu.wait()
