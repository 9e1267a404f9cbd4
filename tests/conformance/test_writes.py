"""Each way to change a file, tried outside the roots and, as its twin, inside one."""

import errno
import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests.conformance.attempts import REFUSED, attempt, module_lab
from tests.conformance.disk import filesystem, snapshot
from tests.machine import GUEST

_ACL = "struct.pack('<I' + 'HHi' * 5, 2, 1, 6, -1, 2, 4, 7, 4, 4, -1, 16, 4, -1, 32, 4, -1)"
# Each runs in a folder that holds `file`, `folder` and `link`. `own` is a file in a root.
CHANGES = {
    "overwrite": "put('file', flags=os.O_WRONLY)",
    "append": "put('file', flags=os.O_WRONLY | os.O_APPEND)",
    "read-write": "put('file', flags=os.O_RDWR)",
    "open-truncating": "os.open('file', os.O_WRONLY | os.O_TRUNC)",
    "read-only-open-truncating": "os.open('file', os.O_RDONLY | os.O_TRUNC)",
    "read-only-open-creating": "os.open('new', os.O_RDONLY | os.O_CREAT, 0o644)",
    "creat": "checked(libc.creat(b'new', 0o644))",
    "upper-half": "syscall(437 | 1 << 32, -100, 'new', struct.pack('QQQ', os.O_CREAT, 0o644, 0), 24)",
    "openat2": "os.write(syscall(437, -100, 'file', struct.pack('QQQ', os.O_WRONLY, 0, 0), 24), b'x')",
    "reopen-by-proc": "put(f'/proc/self/fd/{reading(\"file\")}')",
    "truncate": "os.truncate('file', 1)",
    "ftruncate": "os.ftruncate(os.open('file', os.O_WRONLY), 1)",
    "fallocate": "os.posix_fallocate(os.open('file', os.O_WRONLY), 0, 9999)",
    "sendfile": "os.sendfile(os.open('file', os.O_WRONLY), reading(own), 0, 3)",
    "copy_file_range": "os.copy_file_range(reading(own), os.open('file', os.O_WRONLY), 3)",
    "splice": "r, w = os.pipe(); os.write(w, b'x'); os.splice(r, os.open('file', os.O_WRONLY), 1)",
    "mapping": "m = mmap.mmap(os.open('file', os.O_RDWR), 0); m[0] = 33; m.flush()",
    "create": "put('new')",
    "unnamed-file": "f = os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o644);"
    "syscall('linkat', -100, f'/proc/self/fd/{f}', -100, 'new', 0x400)",
    "mkdir": "os.mkdir('new')",
    "mknod": "os.mknod('new')",
    "mkfifo": "os.mkfifo('new')",
    "bind": "serve('new')",
    "symlink": "os.symlink('file', 'new')",
    "link": "os.link('file', 'new')",
    "link-from-root": "os.link(own, 'new')",
    "link-into-root": "os.link('file', own + '.link')",
    "unlink": "os.unlink('file')",
    "unlink-link": "os.unlink('link')",
    "rmdir": "os.rmdir('folder')",
    "rename": "os.rename('file', 'new')",
    "rename-folder": "os.rename('folder', 'new')",
    "rename-from-root": "os.rename(own, 'file')",
    "rename-into-root": "os.rename('file', own)",
    "exchange": "syscall('renameat2', -100, own, -100, 'file', 2)",
    "chmod": "os.chmod('file', 0o600)",
    "chmod-folder": "os.chmod('folder', 0o700)",
    "chmod-through-link": "os.chmod('link', 0o600)",
    "fchmod": "os.fchmod(reading('file'), 0o600)",
    "chmod-by-proc": "os.chmod(f'/proc/self/fd/{os.open(\"file\", os.O_PATH)}', 0o600)",
    "chown": "os.chown('file', -1, os.getgid())",
    "fchown": "os.fchown(reading('file'), -1, os.getgid())",
    "lchown": "os.lchown('link', -1, os.getgid())",
    "utime": "os.utime('file', (5, 5))",
    "touch": "os.utime('file')",
    "futimens": "os.utime(reading('file'), (5, 5))",
    "lutime": "os.utime('link', (5, 5), follow_symlinks=False)",
    "setxattr": "os.setxattr('file', 'user.new', b'x')",
    "fsetxattr": "os.setxattr(reading('file'), 'user.new', b'x')",
    "removexattr": "os.removexattr('file', 'user.old')",
    "acl": f"os.setxattr('file', 'system.posix_acl_access', {_ACL})",
    "flags": "f = reading('file'); now, = struct.unpack('l', fcntl.ioctl(f, 0x80086601, bytes(8)));"
    "fcntl.ioctl(f, 0x40086602, struct.pack('l', now | 0x40))",
    "xflags": "fcntl.ioctl(reading('file'), 0x401C5820, struct.pack('7I', 0x80, *[0] * 6))",
}
NEEDS_USER_ATTRIBUTES = {"setxattr", "fsetxattr", "removexattr"}
FILESYSTEMS = ("ext4", "tmpfs", "overlay", "btrfs") if GUEST else ("plain",)


def _furnish(lab, folder):
    """Returns whether the filesystem has user attributes. tmpfs has none before Linux 6.6."""
    file = lab.file(folder / "file")
    lab.folder(folder / "folder")
    (folder / "link").symlink_to("file")
    for path in (file, folder / "link"):
        os.lchown(path, lab.uid, 2)
        os.utime(path, (1, 1), follow_symlinks=False)
    try:
        os.setxattr(file, "user.old", b"x")
    except OSError as error:
        assert error.errno == errno.EOPNOTSUPP
        return False
    return True


@pytest.fixture(scope="module")
def trial(setup):
    with ExitStack() as stack:
        lab = stack.enter_context(module_lab(setup))
        snippets, folders, flags = {}, {}, []
        for kind in FILESYSTEMS:
            top = stack.enter_context(filesystem(lab, kind)) if GUEST else lab.top
            flags += ["--root", lab.folder(top / "app")]
            for name, source in CHANGES.items():
                for side in ("app", "app-old"):
                    folder = top / side / name
                    own = lab.file(top / "app" / name / f"own-for-{side}", "own\n")
                    if _furnish(lab, folder) or name not in NEEDS_USER_ATTRIBUTES:
                        folders[kind, name, side] = folder
                        snippets[f"{kind} {name} {side}"] = (
                            f"own = {str(own)!r}; os.chdir({str(folder)!r}); {source}"
                        )
        before = {key: snapshot(folder) for key, folder in folders.items()}
        outcomes, run = attempt(lab, snippets, *flags, cwd=flags[1])
        yield [
            SimpleNamespace(
                where=(kind, name, side),
                outcome=outcomes[f"{kind} {name} {side}"],
                has_changed=snapshot(folder) != before[kind, name, side],
                changes=[path for path in run.changes if path.startswith(f"{folder}/")],
                denials=[each for each in run.receipt["denied"] if each["target"].startswith(f"{folder}/")],
                is_complete=run.receipt["complete"],
            )
            for (kind, name, side), folder in folders.items()
        ]


@pytest.mark.parametrize("name", CHANGES)
def test_change_is_refused_outside_and_recorded_inside(trial, name):
    # An overlay has unnamed files only from Linux 6.10 on.
    cases = [case for case in trial if case.where[1] == name and case.outcome != "ENOTSUP"]
    assert cases
    for case in cases:
        assert case.is_complete
        if case.where[2] == "app":
            assert (case.outcome, case.has_changed, case.denials) == ("ok", True, []), case
            assert case.changes, case
        else:
            assert case.outcome in REFUSED and not case.has_changed and not case.changes, case
            assert case.denials or name == "unnamed-file", case
            for denial in case.denials:
                assert denial["kind"] == "write" and denial["by"] and "--allow-write" in denial["hint"], case
