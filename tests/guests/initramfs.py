"""Pack what a guest needs before it can see the host: busybox, a few modules, the scripts and the command."""

import lzma
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from .catalog import GUESTS
from .errors import GuestError, output_of, require
from .kernels import Kernel, dev_dir

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]
BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")


def build(scratch: Path, name: str, kernel: Kernel, programs: Path | None, command: Sequence[str]) -> Path:
    busybox = require("busybox", "busybox-static")
    if subprocess.run(["ldd", busybox], capture_output=True, check=False).returncode == 0:
        raise GuestError(f"{busybox} is not static. Replace it: sudo apt-get install busybox-static")
    if GUESTS[name].systemd:
        require("systemctl", "systemd")
        require("dbus-daemon", "dbus")

    tree = scratch / "initramfs"
    shutil.copytree(HERE / "boot", tree)
    (tree / "init").chmod(0o755)
    is_foreign = programs and GUESTS[name].architecture != "amd64"
    shutil.copy(programs / "usr/bin/busybox" if is_foreign else busybox, tree / "busybox")
    copy_boot_modules(kernel, tree / "modules")
    (tree / "settings").write_bytes(os.fsencode(settings(name, kernel, command)))

    listing = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    archive = scratch / "initramfs.cpio"
    archive.write_bytes(output_of(busybox, "cpio", "-o", "-H", "newc", cwd=tree, input=listing.encode()))
    return archive


def settings(name: str, kernel: Kernel, command: Sequence[str]) -> str:
    """Shell text for the boot scripts: variables, and the command as "$@"."""
    variables = {
        "guest": name,
        "systemd": "yes" if GUESTS[name].systemd else "",
        "programs": GUESTS[name].programs or "",
        "repo": REPO,
        "dev_dir": dev_dir(),
        "modules": kernel.modules,
        "caller_path": os.environ.get("PATH", os.defpath),
    }
    assignments = "".join(f"{key}={shlex.quote(str(value))}\n" for key, value in variables.items())
    return f"{assignments}set -- {shlex.join(command)}\n"


def copy_boot_modules(kernel: Kernel, target: Path) -> None:
    """Number them in load order, and decompress them here, where it is quick."""
    modprobe = [require("modprobe", "kmod"), "-C", os.devnull, "-d", kernel.folder, "-S", kernel.release]
    plan = output_of(*modprobe, "--show-depends", "-a", *BOOT_MODULES).decode().splitlines()
    paths = [Path(line.removeprefix("insmod ").strip()) for line in plan if line.startswith("insmod ")]
    target.mkdir()
    for index, path in enumerate(dict.fromkeys(paths)):
        content = path.read_bytes()
        if path.suffix == ".xz":
            content = lzma.decompress(content)
        elif path.suffix == ".zst":
            content = output_of(require("zstd", "zstd"), "-dc", input=content)
        (target / f"{index:02}.ko").write_bytes(content)
