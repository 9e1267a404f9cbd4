"""A folder of the caller's in the state folder, where no session can look."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from fumehood.state.folder import StateFolder


@contextmanager
def own_folder(state: StateFolder, name: str) -> Iterator[str]:
    """Waits until no other process has it. Raises OSError if the caller has never had a session here."""
    import fcntl  # not at the top: records are also read where there is none

    store = state.store(os.geteuid())
    for folder, mode in ((state.snapshots, 0o755), (store, 0o700), (own := f"{store}/{name}", 0o700)):
        # A state folder may be a stranger's copy.
        if os.path.islink(folder):
            raise OSError(errno.ELOOP, "it is a symlink", folder)
        if not os.path.isdir(folder):
            os.mkdir(folder)
            os.chmod(folder, mode)
    descriptor = os.open(own, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid() or os.stat(state.path).st_uid not in (0, os.geteuid()):
            raise OSError(errno.EPERM, "it is another user's", own)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield own
    finally:
        os.close(descriptor)
