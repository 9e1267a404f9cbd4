"""Makes and removes the folder that holds a session's $TMPDIR, decoys and masks."""

import fcntl
import os
import socket
import stat
from contextlib import chdir, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import parent
from fumehood.enforce.policy.model import Scratch
from fumehood.linux.identity import Identity

# Short, since programs put sockets in $TMPDIR and a socket's path has 108 bytes.
_PLACES = ("/tmp", "/var/tmp", "/run", "/var/lib")


def choose_scratch(session: str) -> str:
    """The canary must be able to run a program there, were it not refused."""
    for place in _PLACES:
        if os.path.isdir(place) and not os.statvfs(place).f_flag & (os.ST_RDONLY | os.ST_NOEXEC):
            return f"{os.path.realpath(place)}/fumehood-{session}"
    raise FumehoodError(
        f"none of {', '.join(_PLACES)} is both writable and free of noexec", "Mount one of them so."
    )


def create_scratch(scratch: Scratch, owner: Identity) -> socket.socket:
    """Returns the decoy's listener. The decoys are the owner's, so that only a rule can refuse them."""
    os.mkdir(scratch.folder, 0o755)
    # systemd-tmpfiles leaves a locked folder alone.
    fcntl.flock(os.open(scratch.folder, os.O_RDONLY | os.O_DIRECTORY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    os.mkdir(scratch.masks, 0o700)
    os.mkdir(scratch.temporary, 0o700)
    os.mkdir(parent(scratch.decoy_socket), 0o755)
    os.mknod(scratch.decoy_file, 0o600)
    os.mknod(scratch.decoy_program, 0o700)
    listener = socket.socket(socket.AF_UNIX)
    # Under its full name in /proc/net/unix, it would cost each later session a mount to seal it off.
    with chdir(parent(scratch.decoy_socket)):
        listener.bind(os.path.basename(scratch.decoy_socket))
    listener.listen()
    for path in (scratch.temporary, scratch.decoy_file, scratch.decoy_program, scratch.decoy_socket):
        os.chown(path, owner.uid, owner.gid)
    return listener


def remove_scratch(folder: str, session: str) -> None:
    try:
        status = os.lstat(folder)
    except FileNotFoundError:
        return
    # After a reboot, someone else may have taken the name.
    if not folder.endswith(f"/fumehood-{session}") or status.st_uid != 0 or not stat.S_ISDIR(status.st_mode):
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
    for place in _PLACES:
        remove_scratch(f"{os.path.realpath(place)}/fumehood-{session}", session)
