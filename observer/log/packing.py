"""How far a gzipped log or a bundle may grow when it is unpacked."""

import io
from collections.abc import Callable
from typing import TYPE_CHECKING, BinaryIO, cast

from fumehood.base.errors import FumehoodError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_UNPACKED = 16 << 30
MAX_RATIO = 300
# Up to this size, any ratio is harmless.
_SMALL = 16 << 20


def check_growth(name: str, packed: int, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED:
        excess = f"{MAX_UNPACKED >> 30} GiB"
    elif unpacked > max(_SMALL, packed * MAX_RATIO):
        excess = f"{MAX_RATIO} times its size"
    else:
        return
    raise FumehoodError(
        f"{name} unpacks to more than {excess}",
        "If you trust it, unpack it yourself and give the path of the plain log, which has no limit.",
    )


def is_gzip(start: bytes) -> bool:
    return start.startswith(b"\x1f\x8b")


class _Metered(io.RawIOBase):
    def __init__(self, read: Callable[[int], bytes], check: Callable[[int], None] = lambda _: None) -> None:
        self._read, self._check = read, check
        self.count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        data = self._read(len(view))
        self.count += len(data)
        self._check(self.count)
        view[: len(data)] = data
        return len(data)


def unzipped(file: BinaryIO, name: str) -> BinaryIO:
    """Counts as it goes: gzip states no size that could be trusted."""
    import gzip

    packed = _Metered(file.read)
    plain = gzip.GzipFile(fileobj=packed, mode="rb")
    metered = _Metered(plain.read1, lambda count: check_growth(name, packed.count, count))
    return cast(BinaryIO, io.BufferedReader(metered))
