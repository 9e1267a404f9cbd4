"""Looks at the disk from outside any session, and mounts filesystems of the test's own."""

import fcntl
import os
import stat
import subprocess
from contextlib import contextmanager, suppress

FS_IOC_GETFLAGS, FS_IOC_GETVERSION = 0x80086601, 0x80087601


def _facts(name, folder):
    status = os.lstat(name, dir_fd=folder)
    facts = [
        status.st_mode,
        status.st_uid,
        status.st_gid,
        status.st_nlink,
        status.st_mtime_ns,
        status.st_ctime_ns,
    ]
    if stat.S_ISLNK(status.st_mode):
        facts.append(os.readlink(name, dir_fd=folder))
    elif stat.S_ISREG(status.st_mode):
        with open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb") as file:
            facts += [file.read(), sorted(os.listxattr(file.fileno()))]
            for request in (FS_IOC_GETFLAGS, FS_IOC_GETVERSION):
                with suppress(OSError):
                    facts.append(fcntl.ioctl(file, request, bytes(8)))
    return facts


def snapshot(top):
    """Everything that can be known of a tree, at any depth."""
    found = {"": _facts(top, None)}
    for path, folders, files, descriptor in os.fwalk(top):
        found.update({f"{path}/{name}": _facts(name, descriptor) for name in (*folders, *files)})
    return found


@contextmanager
def mounted(*arguments):
    """The last argument is where."""
    subprocess.run(["mount", *map(str, arguments)], check=True)
    try:
        yield arguments[-1]
    finally:
        subprocess.run(["umount", "--lazy", arguments[-1]], check=True)


def filesystem(lab, kind):
    place = lab.folder(kind)
    if kind == "tmpfs":
        return mounted("-t", "tmpfs", "-o", "mode=755", "test", place)
    subprocess.run(["modprobe", "-a", "loop", kind], check=True)
    if kind == "overlay":
        layers = ",".join(f"{name}dir={lab.folder(f'layers/{name}')}" for name in ("lower", "upper", "work"))
        return mounted("-t", "overlay", "-o", layers, "test", place)
    image = lab.file(f"{kind}.image", "")
    os.truncate(image, 120 << 20)
    subprocess.run([f"mkfs.{kind}", "-q", image], check=True, capture_output=True)
    if kind == "btrfs":
        # As Fedora mounts /home: a subvolume, whose device number is not the filesystem's.
        with mounted("-o", "loop", image, place):
            subprocess.run(["btrfs", "-q", "subvolume", "create", place / "home"], check=True)
        return mounted("-o", "loop,subvol=home", image, place)
    return mounted("-o", "loop", image, place)
