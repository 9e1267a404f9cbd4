"""An archive in S3. Credentials, region and endpoint come from where the AWS tools look for them."""

from collections.abc import Iterator
from contextlib import contextmanager

import s3fs  # type: ignore[import-untyped]
from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

from fumehood.base.errors import FumehoodError
from fumehood.fleet.archive.places import S3
from fumehood.fleet.tables.engine import Connection

_FIX = (
    "Check that the bucket exists, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE."
    " A server other than Amazon's needs AWS_ENDPOINT_URL."
)


class Bucket:
    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        self._top = self.url.removeprefix(S3)
        if not url.removeprefix(S3).partition("/")[0] or not url.isascii() or set(url) & set("*?["):
            raise FumehoodError(f"{url} cannot be an archive", f"Give {S3}BUCKET/PREFIX, in plain ASCII.")
        # Most files are small, and then one request brings all of one.
        self._files = s3fs.S3FileSystem(default_block_size=5 << 20, default_cache_type="blockcache")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, BotoCoreError, ClientError) as error:
            raise FumehoodError(f"{self.url} cannot be used: {error}", _FIX) from None

    def keys(self, folder: str) -> list[str]:
        with self._explained():
            self._files.invalidate_cache(f"{self._top}/{folder}")
            found = self._files.find(f"{self._top}/{folder}")
        return sorted(name.removeprefix(f"{self._top}/") for name in found)

    def read(self, key: str) -> bytes | None:
        with self._explained():
            try:
                return bytes(self._files.cat_file(f"{self._top}/{key}"))
            except FileNotFoundError:
                return None

    def put(self, source: str, key: str) -> None:
        with self._explained():
            self._files.put_file(source, f"{self._top}/{key}")

    def rename(self, key: str, new: str) -> None:
        with self._explained():
            self._files.mv(f"{self._top}/{key}", f"{self._top}/{new}")

    def serve(self, connection: Connection) -> None:
        connection.register_filesystem(self._files)
