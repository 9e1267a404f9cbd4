"""A text file of the user's, changed in memory and then saved with its mode, links and line ends kept."""

import os
import shutil
import stat
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import replace_file
from fumehood.base.paths import ancestors, lineage

_MAX_BYTES = 256 << 20
_MARK = "\ufeff"


class UserFile:
    def __init__(self, path: str) -> None:
        self.path, self.real_path = path, os.path.realpath(path)
        self._content = self._read()
        try:
            text = (self._content or b"").decode()
        except UnicodeDecodeError:
            raise self.refusal("is not UTF-8", "Save it as that.") from None
        self._mark = _MARK if text.startswith(_MARK) else ""
        self._line_end = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        text = text.removeprefix(_MARK).replace(self._line_end, "\n")
        self.original = None if self._content is None else text
        self.text = self.original  # None for no file

    def refusal(self, problem: str, fix: str) -> FumehoodError:
        return FumehoodError(f"{self.path} {problem}", f"Nothing was changed. {fix}")

    def _read(self) -> bytes | None:
        try:
            status = os.stat(self.path)
            if not stat.S_ISREG(status.st_mode) or status.st_size > _MAX_BYTES:
                raise self.refusal(f"is no plain file of at most {_MAX_BYTES >> 20} MiB", "Move it away.")
            with open(self.path, "rb") as file:
                return file.read()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise self.refusal(f"cannot be read: {error.strerror}", "Mend that first.") from None

    def check(self) -> None:
        """That `save` can work, and would take nothing from the user."""
        if self._content is None and (link := _broken_link(self.path)):
            raise self.refusal(f"lies behind the broken link {link}", "Mend or remove the link.")
        folder = next(filter(os.path.exists, ancestors(self.real_path)))
        for place in (folder, *([] if self._content is None else [self.real_path])):
            status = os.stat(place)
            if status.st_uid != os.geteuid():
                fix = "Run it as that user, without sudo. If a tool manages the file, make the change there."
                raise self.refusal(f"cannot be changed, since {place} is another user's", fix)
            if not status.st_mode & stat.S_IWUSR or not os.access(place, os.W_OK):
                raise self.refusal(f"cannot be changed, since {place} is read-only", "Make it writable.")
        if self._content is not None and status.st_nlink > 1:
            raise self.refusal("has another name, which would keep the old text", "Use a symbolic link.")
        if self._read() != self._content:
            raise self.refusal("has just been changed by another program", "Try again.")

    def save(self) -> None:
        if self.text is None:
            os.unlink(self.path)
            return
        os.makedirs(os.path.dirname(self.real_path), 0o700, exist_ok=True)
        content = (self._mark + self.text.replace("\n", self._line_end)).encode()
        draft = f"{self.real_path}.{os.urandom(6).hex()}"

        def finish(descriptor: int) -> None:
            if self._content is not None:
                with suppress(PermissionError):
                    os.fchown(descriptor, -1, os.stat(self.real_path).st_gid)
                shutil.copystat(self.real_path, draft)
                os.utime(descriptor)
            os.fsync(descriptor)

        replace_file(self.real_path, content, draft, finish)


def _broken_link(path: str) -> str | None:
    return next((each for each in lineage(path) if os.path.islink(each) and not os.path.exists(each)), None)
