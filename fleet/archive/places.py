"""Where an archive lies. A file appears there whole or not at all."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

import duckdb

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file
from fumehood.base.text import has_raw_bytes
from fumehood.fleet.tables.engine import Connection

S3 = "s3://"


class Place(Protocol):
    """A key is a path from the archive's top. Each method raises OSError or FumehoodError."""

    url: str  # with a slash and a key, DuckDB reads it

    def keys(self, folder: str) -> list[str]:
        """Of the files at any depth."""

    def read(self, key: str) -> bytes | None: ...

    def put(self, source: str, key: str) -> None: ...

    def rename(self, key: str, new: str) -> None: ...

    def serve(self, connection: Connection) -> None: ...


class Folder:
    def __init__(self, path: str) -> None:
        self.url = os.path.realpath(path)
        if re.match(r"\w+:/", path) or has_raw_bytes(self.url):
            raise FumehoodError(
                f"{path} cannot be an archive", f"Give a folder whose path is UTF-8, or {S3}BUCKET/PREFIX."
            )

    def _walk(self, folder: str) -> Iterator[str]:
        try:
            entries = list(os.scandir(f"{self.url}/{folder}"))
        except FileNotFoundError:
            return
        for entry in entries:
            key = f"{folder}/{entry.name}"
            yield from self._walk(key) if entry.is_dir(follow_symlinks=False) else (key,)

    def keys(self, folder: str) -> list[str]:
        return sorted(self._walk(folder))

    def read(self, key: str) -> bytes | None:
        try:
            with open(f"{self.url}/{key}", "rb") as file:
                return file.read(1 << 20)
        except FileNotFoundError:
            return None

    def put(self, source: str, key: str) -> None:
        """It is on the disk before this returns, since `prune` may then delete the record."""
        os.makedirs(folder := os.path.dirname(path := f"{self.url}/{key}"), exist_ok=True)
        draft = f"{path}.{os.urandom(4).hex()}.partial"
        try:
            with open(source, "rb") as content, open(draft, "xb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, path)
        finally:
            remove_file(draft)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def rename(self, key: str, new: str) -> None:
        os.replace(f"{self.url}/{key}", f"{self.url}/{new}")

    def serve(self, connection: Connection) -> None:
        # Threads that read ahead only cost time where the files are small and near.
        with suppress(duckdb.CatalogException):  # DuckDB 1 has none
            connection.execute("SET async_threads = 0")
