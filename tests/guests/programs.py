"""Sets of programs that lie over this machine's own in a guest. The packages are unpacked, not installed."""

import os
import re
import shutil
import sys
from importlib import metadata
from pathlib import Path
from sysconfig import get_path

from .errors import output_of
from .kernels import dev_dir, locked, unpack
from .suites import apt_options

# Every program and library that the tests in an arm64 guest start, with what those depend on.
_ARM64 = """
    ?essential acl attr btrfs-progs bubblewrap busybox-static curl dbus e2fsprogs gcc git iproute2 kmod
    libbpf1 libc6-dev libseccomp2 make mawk mount nodejs openssh-client openssl passt passwd procps python3
    socat sudo systemd tmux
"""
_OF_OTHER_PACKAGES = ("hostname", "kill", "more", "uptime")
_WHEEL_PLATFORMS = [f"--platform=manylinux{each}_aarch64" for each in ("2014", "_2_28", "_2_34")]


def _unpack_with_dependencies(packages: list[str], tree: Path, options: list[str]) -> None:
    plan = output_of("apt-get", *options, "--simulate", "--no-install-recommends", "install", *packages)
    unpack(re.findall(r"^Inst (\S+)", plan.decode(), re.MULTILINE), tree, options)
    # On this machine these are links into /usr, which a folder would cover.
    for name in ("bin", "sbin", "lib", "lib64"):
        if (tree / name).is_dir() and not (tree / name).is_symlink():
            output_of("rsync", "--archive", f"{tree / name}/", tree / "usr" / name)
            shutil.rmtree(tree / name)
    for name in ("var", "usr/share/doc", "usr/share/locale", "usr/share/man"):
        shutil.rmtree(tree / name, ignore_errors=True)


def _keep_what_differs(tree: Path) -> None:
    """Machine code, and what this machine lacks. So its settings hold, and its compiled Python is fresh."""
    for folder, _, names in os.walk(tree):
        for path in (Path(folder, name) for name in names):
            if not path.is_symlink() and os.path.lexists(Path("/", path.relative_to(tree))):
                with path.open("rb") as file:
                    if file.read(4) != b"\x7fELF":
                        path.unlink()


def _arm64(tree: Path, lists: Path) -> None:
    _unpack_with_dependencies(_ARM64.split(), tree, apt_options(None, lists, "arm64"))
    compiled = [
        f"{each.name}=={each.version}"
        for each in metadata.distributions()
        if any(file.suffix == ".so" for file in each.files or ())
    ]
    target = f"--target={tree}{get_path('platlib')}"
    wheels = ["--no-deps", "--no-compile", "--only-binary=:all:", *_WHEEL_PLATFORMS, target, *compiled]
    output_of(sys.executable, "-m", "pip", "install", *wheels)
    _keep_what_differs(tree)
    # As the package's own script would. Otherwise each Python tries to, and a session refuses it.
    output_of(sys.executable, "-m", "compileall", "-q", "-s", str(tree), "-p", "/", str(tree / "usr/lib"))


def _ubuntu_like(tree: Path, lists: Path) -> None:
    """As Ubuntu lays them out: sudo is sudo-rs, and the coreutils are hard links to one program."""
    # openssl must match the library that the others bring along.
    packages = ["sudo-rs", "rust-coreutils", "apparmor", "apparmor-profiles", "openssl"]
    _unpack_with_dependencies(packages, tree, apt_options("forky", lists))
    _keep_what_differs(tree)
    (tree / "usr/lib/cargo/bin/sudo").chmod(0o4755)
    (tree / "usr/bin/sudo").symlink_to("../lib/cargo/bin/sudo")
    for applet in list((tree / "usr/lib/cargo/bin/coreutils").iterdir()):
        applet.unlink()
        applet.hardlink_to(tree / "usr/bin/coreutils")
        if os.path.exists(f"/usr/bin/{applet.name}") and applet.name not in _OF_OTHER_PACKAGES:
            (tree / "usr/bin" / applet.name).symlink_to(f"../lib/cargo/bin/coreutils/{applet.name}")
    shutil.copy("/usr/bin/touch", tree / "usr/bin/gnutouch")


def fetch(name: str) -> Path:
    """The folder appears last, by a rename, so an interrupted download never looks complete."""
    tree = dev_dir() / "programs" / name
    if not tree.exists():
        with locked(tree.parent):
            if not tree.exists():  # whoever held the lock may have fetched it
                print(f"guests: downloading the programs for {name}", file=sys.stderr)
                partial = tree.with_name("partial")
                {"arm64": _arm64, "ubuntu-like": _ubuntu_like}[name](partial, tree.with_name(f"{name}-lists"))
                partial.rename(tree)
    return tree
