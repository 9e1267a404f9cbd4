"""The files of the key that signs a state folder's seals."""

import os
from functools import partial

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file
from fumehood.linux.forks import succeeds_in_a_fork
from fumehood.linux.identity import Identity
from fumehood.service.workers import run_unprivileged
from fumehood.state.folder import StateFolder

_MODULE = "fumehood.session.new_key"


def private_key_path(state: StateFolder) -> str:
    return f"{state.keys}/seal.pem"


def public_key_path(state: StateFolder) -> str:
    return f"{state.keys}/seal.pub"


def open_private_key(state: StateFolder) -> int | None:
    try:
        descriptor = os.open(path := private_key_path(state), os.O_RDONLY)
    except FileNotFoundError:
        return None
    status = os.fstat(descriptor)
    if status.st_uid != 0 or status.st_mode & 0o077:
        raise FumehoodError(
            f"users other than root can get at {path}, so its signatures would prove nothing",
            "Remove it, and restart `fumehood serve`, which makes a new key.",
        )
    return descriptor


def ensure_key(state: StateFolder, account: Identity) -> None:
    """The private half is put in place last, so that it is never there without the public one."""
    if os.path.lexists(private_key_path(state)):
        return
    os.makedirs(state.keys, 0o755, exist_ok=True)
    modes = {public_key_path(state): 0o644, private_key_path(state): 0o600}
    drafts = []
    for path, mode in modes.items():
        remove_file(f"{path}.new")
        drafts.append(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    is_made = succeeds_in_a_fork(partial(run_unprivileged, _MODULE, account, *drafts))
    for descriptor in drafts:
        os.close(descriptor)
    if not is_made:
        raise FumehoodError(
            f"no signing key could be made in {state.keys}",
            "See that the disk has room, and reinstall Fumehood with its dependencies.",
        )
    for path in modes:
        os.rename(f"{path}.new", path)
