"""Makes and removes the folder that holds a session's $TMPDIR, decoys and masks."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterable
from contextlib import chdir, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import parent
from fumehood.linux.forks import succeeds_in_a_fork
from fumehood.linux.identity import Identity, become_powerless, named_user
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


def _owners_folders(scratch: Scratch) -> tuple[str, ...]:
    return scratch.temporary, scratch.stand_in("/tmp"), scratch.stand_in("/run")


def _remove_if_unused(scratch: Scratch) -> None:
    """Spares a program's start. Once the owner's folders have gone, all that is left is root's own."""
    for folder in filter(os.path.lexists, _owners_folders(scratch)):
        os.rmdir(folder)
    _remove_tree(scratch.folder)


def _remove_tree(folder: str) -> None:
    with os.scandir(folder) as entries:
        for entry in list(entries):
            (_remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
    os.rmdir(folder)


def _run_quietly(*command: str) -> bool:
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    with suppress(ChildProcessError):
        pid = os.posix_spawn(command[0], command, {"PATH": "/usr/bin:/bin"}, file_actions=quiet)
        return os.waitpid(pid, 0)[1] == 0
    return False


def _empty_as(owner: Identity, scratch: Scratch) -> None:
    """They may have moved a folder there that holds files which they could not remove themselves."""

    def empty() -> None:
        become_powerless(owner)
        os.chdir("/")
        for folder in filter(os.path.isdir, _owners_folders(scratch)):
            search = ("/usr/bin/find", folder, "-xdev")
            if not _run_quietly(*search, "-mindepth", "1", "-delete"):
                _run_quietly(
                    *search, "-type", "d", "!", "-perm", "-700", "-execdir", "chmod", "u+rwx", "{}", ";"
                )
                _run_quietly(*search, "-mindepth", "1", "-delete")

    with suppress(ChildProcessError):
        succeeds_in_a_fork(empty)


def remove_scratch(folder: str, session: str, member_uid: int | None = None) -> None:
    try:
        status = os.lstat(folder)
    except FileNotFoundError:
        return
    # Someone else may have taken the name, before the start or after a reboot.
    is_ours = status.st_uid == 0 and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o022
    if not (is_ours and folder.endswith(f"/fumehood-{session}")):
        return
    with suppress(OSError):
        _remove_if_unused(Scratch(folder))
        return
    if member_uid is None:
        # rm follows no link and copes with any depth, whatever the session left.
        _run_quietly("/bin/rm", "-rf", "--one-file-system", "--", folder)
    else:
        _empty_as(named_user(str(member_uid)), Scratch(folder))
        with suppress(OSError):
            _remove_if_unused(Scratch(folder))
    if os.path.lexists(folder):
        raise FumehoodError(
            f"{folder} could not be removed", "See what is mounted, immutable or another user's in it."
        )


def remove_unlisted_scratch(session: str) -> None:
    """A power cut can take the manifest that said where it is."""
    for place in SCRATCH_PLACES:
        remove_scratch(f"{os.path.realpath(place)}/fumehood-{session}", session)
