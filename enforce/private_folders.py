"""Gives a session its own /tmp and runtime folder. Both back ends do this, in a mount namespace.

The monitor also works in those folders while the session runs, to bring in an allowed socket that was made
anew or granted. The session can put a link anywhere in them, so nothing here follows one.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fumehood.base.paths import is_within, rebase
from fumehood.enforce.backend import SandboxContext
from fumehood.linux import libc, mounts
from fumehood.linux.identity import file_rights_of
from fumehood.policy.views import shown_through, stand_ins


def mount_private_folders(sandbox: SandboxContext) -> None:
    """What stays in view is taken as it is mounted now, so whatever guards it comes along."""
    policy = sandbox.rules.policy
    if not (private := stand_ins(policy)):
        return
    shown = {path: mount for path in shown_through(policy) if (mount := _clone(sandbox, path)) is not None}
    for path, mount in shown.items():
        make_mount_point(sandbox, path, mount)
    copy_socket_links(sandbox)
    own = {folder: mounts.clone(stand_in, recursive=False) for folder, stand_in in private.items()}
    for path, mount in sorted((own | shown).items()):
        if path in own:
            # A runtime folder may lie in /tmp.
            with file_rights_of(sandbox.owner):
                os.makedirs(path, 0o700, exist_ok=True)
        mounts.attach(mount, path)


def _clone(sandbox: SandboxContext, path: str) -> int | None:
    # The owner's rights too, since root's end at a closed folder behind a socket barrier.
    for user in (sandbox.member, sandbox.owner):
        with file_rights_of(user):
            if os.path.exists(path) and not os.path.islink(path):
                return mounts.clone(path, recursive=True)
    return None


def shown_sockets(sandbox: SandboxContext) -> set[str]:
    """The allowed sockets, and folders of them, that are mounted into a private folder."""
    rules = sandbox.rules
    shown = shown_through(rules.policy).intersection(rules.policy.allow_sockets)
    return {path for path in shown if rules.allows("connect", path) and not rules.allows("write", path)}


@contextmanager
def _vacated(sandbox: SandboxContext, path: str) -> Iterator[tuple[int, str]]:
    """The folder and the name that stand in for a path. Inside, the file rights are the owner's."""
    private = stand_ins(sandbox.rules.policy)
    top = max((each for each in private if is_within(path, each)), key=len)
    *steps, name = rebase(path, top, "/").split("/")[1:]
    with file_rights_of(sandbox.owner):
        folder = libc.open_without_links(private[top])
        try:
            for step in steps:
                with suppress(FileExistsError):
                    os.mkdir(step, 0o700, dir_fd=folder)
                above, folder = folder, libc.open_without_links(step, folder=folder)
                os.close(above)
            # An earlier mount falls off with its mount point. The session's own data stays.
            with suppress(OSError):
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISDIR(status.st_mode):
                    os.rmdir(name, dir_fd=folder)
                elif not (stat.S_ISREG(status.st_mode) and status.st_size):
                    os.unlink(name, dir_fd=folder)
            yield folder, name
        finally:
            os.close(folder)


def make_mount_point(sandbox: SandboxContext, path: str, mount: int) -> None:
    """For a path that is shown through. Call it where the private folders are not mounted."""
    is_folder = stat.S_ISDIR(os.fstat(mount).st_mode)
    with _vacated(sandbox, path) as (folder, name), suppress(FileExistsError):
        if is_folder:
            os.mkdir(name, 0o700, dir_fd=folder)
        else:
            os.mknod(name, 0o600, dir_fd=folder)


def copy_socket_links(sandbox: SandboxContext) -> None:
    """A variable often names a link to the socket, as in VS Code's remote terminals or under tmux."""
    for link in sandbox.rules.policy.socket_links:
        if sandbox.rules.view.host_path(link) != link:
            with suppress(OSError):
                with file_rights_of(sandbox.owner):
                    target = os.readlink(link)
                with _vacated(sandbox, link) as (folder, name):
                    os.symlink(target, name, dir_fd=folder)


def show_through(sandbox: SandboxContext, path: str, init_pid: int) -> None:
    """Mounts the host's path as it is into a live session's private folder. Call it in a fork."""
    session = os.open(f"/proc/{init_pid}/ns/mnt", os.O_RDONLY)
    mounts.enter_following_namespace()
    mount = mounts.clone(path, recursive=True, user=sandbox.member)
    make_mount_point(sandbox, path, mount)
    libc.setns(session, libc.CLONE_NEWNS)
    mounts.attach(mount, path)
