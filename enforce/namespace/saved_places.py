"""Makes the places of the user's saved settings that a session could make, so that a mount can close them."""

import os
import stat
from contextlib import ExitStack, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage, parent
from fumehood.enforce.backend import SandboxContext
from fumehood.linux import libc
from fumehood.linux.identity import file_rights_of
from fumehood.policy.sources import USER_FILE


def make_saved_places(sandbox: SandboxContext) -> None:
    """With the rights of the session's owner: what they cannot make, their session cannot either."""
    rules = sandbox.rules.enforced
    places = rules.policy.saved_places
    with file_rights_of(sandbox.owner):
        for place in places:
            holder = next(filter(os.path.lexists, lineage(place)))
            if holder != place and any(rules.allows("write", each) for each in (holder, parent(place))):
                # A link that leads nowhere yet may stand for the policy.
                is_file = any(os.path.realpath(f"{each}/{USER_FILE}") == place for each in places)
                _make(place, holder, sandbox.owner.uid, is_file=is_file)


def _make(path: str, holder: str, uid: int, *, is_file: bool) -> None:
    """`holder` is the nearest thing above that exists."""
    is_owners = os.lstat(holder).st_uid == uid
    # Under --user the caller must still be able to look inside.
    mode = 0o700 if is_owners else 0o755
    names = os.path.relpath(path, holder).split("/")
    try:
        # By descriptor, as root follows no link on a member's word.
        with ExitStack() as opened:
            opened.callback(os.close, folder := libc.open_without_links(holder))
            for name in names[:-1] if is_file else names:
                with suppress(FileExistsError):
                    os.mkdir(name, mode, dir_fd=folder)
                opened.callback(os.close, folder := libc.open_without_links(name, folder=folder))
            if is_file:
                os.mknod(names[-1], stat.S_IFREG | mode & 0o666, dir_fd=folder)
    except OSError as error:
        # The session could change its owner's modes, or free some space, and then succeed.
        is_final = isinstance(error, NotADirectoryError) or os.statvfs(holder).f_flag & os.ST_RDONLY
        if not is_final and (is_owners or not isinstance(error, PermissionError)):
            raise FumehoodError(
                f"cannot make {path}, which must exist to be closed to the session: {error.strerror}",
                f"Check the mode of {holder}, or keep it out of what the session may write.",
            ) from None
