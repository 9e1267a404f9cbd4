"""How far a follower has delivered each log. docs/operate/events.md has the file's format."""

import json
import os
from contextlib import ExitStack
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import replace_file
from fumehood.observer.log.reader import check_format

FORMAT = 1
_MOST_BYTES = 256 << 20


class Position(NamedTuple):
    offset: int = 0
    seq: int = -1  # of the last event before it


class Cursor:
    """With no path, it lives only in memory."""

    def __init__(self, path: str | None, state_folder: str) -> None:
        self.path, self._state_folder = path, state_folder
        self.open: dict[str, Position] = {}
        self.done: set[str] = set()  # read to their end, and not yet deleted
        self.deletions: int | None = None  # the number of the last that was seen
        self._held, self._saved = ExitStack(), b""

    def __enter__(self) -> "Cursor":
        if self.path:
            try:
                self._lock(self.path)
                self._load(self.path)
            except OSError as error:
                raise self._unusable(error) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _unusable(self, error: OSError) -> FumehoodError:
        return FumehoodError(
            f"the cursor {self.path} cannot be kept: {error.strerror}",
            "Give --cursor a file in a folder that you can write, on a disk with room.",
        )

    def _lock(self, path: str) -> None:
        import fcntl  # not at the top: records are also read where there is none

        descriptor = os.open(f"{path}.lock", os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._held.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FumehoodError(
                f"another `fumehood events` is using the cursor {path}", "Give each follower its own."
            ) from None

    def _load(self, path: str) -> None:
        if not os.path.exists(path):
            return
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not (data := file.read(_MOST_BYTES) or b"").strip():
                return
        try:
            fields = json.loads(data)
            check_format(path, fields["format"], FORMAT)
            self.open = {name: Position(*map(int, each)) for name, each in fields["open"].items()}
            self.done, self.deletions = set(fields["done"]), int(fields["deletions"])
            folder = fields["state_folder"]
            if not all(map(str.isalnum, (*self.open, *self.done))):
                raise ValueError
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            raise FumehoodError(
                f"{path} is not a cursor, or is damaged",
                "Name another file, or remove this one. Every event is then sent again, under the same key.",
            ) from None
        if folder != self._state_folder:
            raise FumehoodError(
                f"the cursor {path} is for the state folder {folder}", "Give each state folder its own."
            )

    def save(self) -> None:
        if not self.path:
            return
        fields = {
            "format": FORMAT,
            "state_folder": self._state_folder,
            "deletions": self.deletions or 0,
            "open": self.open,
            "done": sorted(self.done),
        }
        if (data := json.dumps(fields).encode()) != self._saved:
            try:
                replace_file(self.path, data, f"{self.path}.new", os.fsync)
            except OSError as error:
                raise self._unusable(error) from None
            self._saved = data
