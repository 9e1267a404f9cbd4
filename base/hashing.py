"""Loading OpenSSL takes 4 ms, which a start should not wait for."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hashlib import _Hash


def sha256(data: bytes = b"") -> _Hash:
    import hashlib

    return hashlib.sha256(data)


def load() -> None:
    """For a process that may not be able to import later: it drops its rights, or an upgrade comes."""
    sha256()
