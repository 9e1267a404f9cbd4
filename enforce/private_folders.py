"""Gives a session its own /tmp and runtime folder. Both back ends do this, in a mount namespace."""

import os

from fumehood.base.paths import is_within, parent, rebase
from fumehood.enforce.backend import SandboxContext
from fumehood.linux import mounts
from fumehood.linux.identity import file_rights_of
from fumehood.policy.views import shown_through, stand_ins


def mount_private_folders(sandbox: SandboxContext) -> None:
    """What stays in view is taken as it is mounted now, so whatever guards it comes along."""
    policy, owner = sandbox.rules.policy, sandbox.owner
    private = stand_ins(policy)
    with file_rights_of(sandbox.member):
        shown = {
            path: mounts.clone(path, recursive=True) for path in shown_through(policy) if _is_there(path)
        }
    with file_rights_of(owner):
        for path, mount in shown.items():
            folder = max((each for each in private if is_within(path, each)), key=len)
            _make_mount_point(rebase(path, folder, private[folder]), mount)
    own = {folder: mounts.clone(stand_in, recursive=False) for folder, stand_in in private.items()}
    for path, mount in sorted((own | shown).items()):
        if path in own:
            # A runtime folder may lie in /tmp.
            with file_rights_of(owner):
                os.makedirs(path, 0o700, exist_ok=True)
        mounts.attach(mount, path)


def _is_there(path: str) -> bool:
    return os.path.exists(path) and not os.path.islink(path)


def _make_mount_point(path: str, mount: int) -> None:
    is_folder = os.path.isdir(f"/proc/self/fd/{mount}")
    os.makedirs(parent(path), 0o700, exist_ok=True)
    if is_folder:
        os.makedirs(path, 0o700, exist_ok=True)
    else:
        os.mknod(path, 0o600)
