"""Root's side of the state folder: making it, and the files of one session."""

import fcntl
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file, replace_json
from fumehood.linux.identity import Identity
from fumehood.service.access import let_read, responders_of
from fumehood.service.reserve import RESERVE_BYTES, Reserve
from fumehood.state.folder import Manifest, StateFolder, Summary

_LARGEST_OFFSET = 2**61 - 1  # a prime


def _require_roots_alone(folder: str) -> None:
    status = os.lstat(folder)
    if status.st_uid != 0 or status.st_mode & 0o022 or not stat.S_ISDIR(status.st_mode):
        raise FumehoodError(
            f"{folder} must be a folder that root owns and nobody else can write",
            "Give it to root with mode 755, or choose a --state-dir that does not exist yet.",
        )


def check_state_folder(state: StateFolder) -> None:
    """Whether a session could start in it. Nothing is made."""
    for folder in (state.path, state.sessions, state.live, state.metrics):
        if os.path.lexists(folder):
            _require_roots_alone(folder)
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        disk = os.statvfs(folder)
        obstacles = {
            "cannot be written": not (os.path.isdir(folder) and os.access(folder, os.W_OK)),
            # Some filesystems state no totals.
            "is on a full disk": disk.f_blocks and disk.f_bfree * disk.f_frsize < RESERVE_BYTES,
            "is on a disk that is out of inodes": disk.f_files and not disk.f_ffree,
        }
        for obstacle in filter(obstacles.get, obstacles):
            raise FumehoodError(
                f"the state folder {state.path} cannot take a session: {folder} {obstacle}",
                "Mend that (`fumehood prune` makes room), or choose another --state-dir.",
            )


def prepare_state_folder(state: StateFolder) -> None:
    try:
        for folder in (state.path, state.sessions, state.live, state.metrics):
            os.makedirs(folder, 0o755, exist_ok=True)
            _require_roots_alone(folder)
    except OSError as error:
        raise FumehoodError(
            f"the state folder {state.path} cannot be made: {error.strerror}", "Choose another --state-dir."
        ) from None


@contextmanager
def _lock_one_of(path: str, key: str) -> Iterator[None]:
    """A byte of the file stands for each key. A lock of this kind does not pass to a fork."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, int.from_bytes(key.encode()) % _LARGEST_OFFSET)
        yield
    finally:
        os.close(descriptor)


def naming_lock(state: StateFolder, name: str) -> AbstractContextManager[None]:
    """Held from the check that a name is free until the session has it."""
    return _lock_one_of(f"{state.live}/names", name)


def clearing_lock(state: StateFolder, session: str) -> AbstractContextManager[None]:
    """Every run reaps, so several may come upon one dead supervisor."""
    return _lock_one_of(f"{state.live}/clearing", session)


def deletion_lock(state: StateFolder) -> AbstractContextManager[None]:
    return _lock_one_of(f"{state.live}/deleting", "")


def usage_lock(state: StateFolder, uid: int) -> AbstractContextManager[None]:
    return _lock_one_of(f"{state.live}/usage", str(uid))


def trial_lock(state: StateFolder, uid: int) -> AbstractContextManager[None]:
    """A member has one trial at a time."""
    return _lock_one_of(f"{state.live}/trials", str(uid))


def prepare_store(state: StateFolder, owner: Identity) -> None:
    """Its owner makes the rest."""
    os.makedirs(state.snapshots, 0o755, exist_ok=True)
    os.makedirs(state.store(owner.uid), 0o700, exist_ok=True)
    os.chown(state.store(owner.uid), owner.uid, owner.gid, follow_symlinks=False)


class RecordFiles:
    def __init__(self, state: StateFolder, session: str) -> None:
        self._state = state
        self._session = session
        self._reserve = state.live_file(session, "reserve")

    def take_lock(self) -> None:
        """Held until this process ends. That is how readers tell that the session is supervised."""
        path = self._state.live_file(self._session, "lock")
        # Until it is held, another user could take it.
        descriptor = os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        os.fchmod(descriptor, 0o644)
        os.rename(f"{path}.new", path)

    def show_life(self) -> None:
        with suppress(OSError):
            os.utime(self._state.live_file(self._session, "lock"))

    def write_manifest(self, manifest: Manifest) -> None:
        replace_json(self._state.live_file(self._session, "json"), manifest._asdict())

    def open_exit_marker(self) -> int:
        """An init that outlives its supervisor writes here as it leaves. The reaper reads the time."""
        return os.open(self._state.live_file(self._session, "seen"), os.O_WRONLY | os.O_CREAT, 0o644)

    def listen(self, uid: int) -> socket.socket:
        """The control socket."""
        listener, path = socket.socket(socket.AF_UNIX), self._state.live_file(self._session, "socket")
        self._state.at_socket(self._session, listener.bind)
        os.chmod(path, 0o600)
        os.chown(path, uid, -1)
        listener.listen()
        return listener

    def _let_read(self, descriptor: int, uid: int) -> None:
        let_read(descriptor, uid, responders_of(self._state))

    def create_log(self, uid: int) -> int:
        record = self._state.record(self._session)
        os.mkdir(record, 0o700)
        folder = os.open(record, os.O_RDONLY | os.O_DIRECTORY)
        self._let_read(folder, uid)
        os.close(folder)
        log = os.open(
            self._state.log(self._session), os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600
        )
        self._let_read(log, uid)
        return log

    def write_summary(self, summary: Summary) -> None:
        path = self._state.summary_path(self._session)
        replace_json(path, summary._asdict(), lambda descriptor: self._let_read(descriptor, summary.uid))

    def reserve_space(self) -> Reserve:
        reserve = Reserve(os.open(self._reserve, os.O_WRONLY | os.O_CREAT, 0o600))
        try:
            reserve.fill()
        except OSError:
            os.close(reserve.descriptor)
            raise
        return reserve

    def release_space(self) -> None:
        remove_file(self._reserve)

    def remove_live_files(self) -> None:
        for suffix in ("reserve", "socket", "seen", "json.new", "json", "lock"):
            remove_file(self._state.live_file(self._session, suffix))

    def remove_record(self) -> None:
        """`fumehood_state_bytes` falls with it. A session that is not cleared up is not yet in that sum."""
        if self._state.is_uncleared(self._session):
            self._remove_record_files()
        else:
            with self._state.counters.removing_record(self._session):
                self._remove_record_files()

    def _remove_record_files(self) -> None:
        record = self._state.record(self._session)
        # Without its summary, a record that is half removed is no longer listed.
        remove_file(self._state.summary_path(self._session))
        with suppress(FileNotFoundError):
            for name in os.listdir(record):
                remove_file(f"{record}/{name}")
            os.rmdir(record)
