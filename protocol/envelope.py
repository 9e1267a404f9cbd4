"""The one form in which Fumehood's processes write messages to each other: `[KIND, {FIELD: VALUE}]`.

A session outlives an upgrade, so a client may be newer than the supervisor and the init that it talks to. A
later version may therefore add kinds and fields, and must go on understanding the earlier ones. The field
"protocol" tells it which one it is dealing with.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError

if TYPE_CHECKING:
    from fumehood.protocol.messages import Failure

VERSION = 2
FIRST_VERSION = 1  # of Fumehood 0.1.0, whose messages do not state it


def encode(message: Mapping[str, object]) -> bytes:
    fields = {**message, "protocol": VERSION}
    return json.dumps([fields.pop("kind"), fields]).encode()


def decode(data: bytes | bytearray) -> tuple[dict[str, object], int]:
    """The message and its sender's version. Raises ValueError for anything else."""
    match parse(data):
        case [str(kind), dict(fields)] if type(version := fields.pop("protocol", FIRST_VERSION)) is int:
            return {**fields, "kind": kind}, version
    raise ValueError("not an envelope")


def parse(data: bytes | bytearray) -> object:
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def failure(error: FumehoodError) -> Failure:
    return {"kind": "error", "cause": error.cause, "fix": error.fix}


def outdated_session() -> FumehoodError:
    return FumehoodError(
        "the session was started by an earlier version of Fumehood, and cannot do this since the upgrade",
        "Its rules and its record still hold. To use this, restart the session.",
    )


def error_in(message: Failure, version: int) -> FumehoodError:
    """A supervisor of the first version imports some modules at first use, and an upgrade takes them away."""
    missing_module = ("internal error: ModuleNotFoundError:", "internal error: ImportError:")
    if version == FIRST_VERSION and message["cause"].startswith(missing_module):
        return outdated_session()
    return FumehoodError(message["cause"], message["fix"])
