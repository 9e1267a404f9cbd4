"""Makes and removes the folder that holds a session's $TMPDIR, decoys and masks."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterable
from contextlib import chdir, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import parent
from fumehood.linux.identity import Identity
from fumehood.policy.model import Scratch
from fumehood.state.policy_info import SCRATCH_PLACES


def choose_scratch(session: str) -> str:
    """The canary must be able to run a program there, were it not refused."""
    for place in SCRATCH_PLACES:
        if os.path.isdir(place) and not os.statvfs(place).f_flag & (os.ST_RDONLY | os.ST_NOEXEC):
            return f"{os.path.realpath(place)}/fumehood-{session}"
    raise FumehoodError(
        f"none of {', '.join(SCRATCH_PLACES)} is both writable and free of noexec", "Mount one of them so."
    )


def create_scratch(scratch: Scratch, owner: Identity, stand_ins: Iterable[str]) -> socket.socket:
    """Returns the decoy's listener. The decoys are the owner's, so that only a rule can refuse them."""
    os.mkdir(scratch.folder, 0o755)
    # systemd-tmpfiles leaves a locked folder alone.
    fcntl.flock(os.open(scratch.folder, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.mkdir(scratch.masks, 0o700)
    own_folders = [scratch.temporary, *stand_ins]
    for folder in own_folders:
        os.mkdir(folder, 0o700)
    os.mknod(scratch.decoy_file, 0o600)
    os.mknod(scratch.decoy_program, 0o700)
    for path in (*own_folders, scratch.decoy_file, scratch.decoy_program):
        os.chown(path, owner.uid, owner.gid)
    return listen_at(scratch.decoy_socket, owner)


def listen_at(path: str, owner: Identity, kind: int = socket.SOCK_STREAM) -> socket.socket:
    """In a folder of its own."""
    listener = socket.socket(socket.AF_UNIX, kind)
    os.mkdir(parent(path), 0o755)
    # Under its full name in /proc/net/unix, it would cost each later session a socket barrier.
    with chdir(parent(path)):
        listener.bind(os.path.basename(path))
    os.chmod(path, 0o600)
    os.chown(path, owner.uid, owner.gid)
    listener.listen()
    return listener


def _remove_if_unused(scratch: Scratch) -> None:
    """Spares a program's start. Once the owner's folders have gone, all that is left is root's own."""
    os.rmdir(scratch.temporary)
    for folder in filter(os.path.lexists, map(scratch.stand_in, ("/tmp", "/run"))):
        os.rmdir(folder)
    for folder, _, names in os.walk(scratch.folder, topdown=False):
        for name in names:
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)


def remove_scratch(folder: str, session: str) -> None:
    try:
        status = os.lstat(folder)
    except FileNotFoundError:
        return
    # After a reboot, someone else may have taken the name.
    if not folder.endswith(f"/fumehood-{session}") or status.st_uid != 0 or not stat.S_ISDIR(status.st_mode):
        return
    with suppress(OSError):
        _remove_if_unused(Scratch(folder))
        return
    # rm follows no link and copes with any depth, whatever the session left.
    command = ["rm", "-rf", "--one-file-system", "--", folder]
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    with suppress(ChildProcessError):
        os.waitpid(os.posix_spawn("/bin/rm", command, {}, file_actions=quiet), 0)
    if os.path.lexists(folder):
        raise FumehoodError(f"{folder} could not be removed", "See what is mounted or immutable in it.")


def remove_unlisted_scratch(session: str) -> None:
    """A power cut can take the manifest that said where it is."""
    for place in SCRATCH_PLACES:
        remove_scratch(f"{os.path.realpath(place)}/fumehood-{session}", session)
