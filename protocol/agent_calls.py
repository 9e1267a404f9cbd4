"""The one socket by which a session reaches its supervisor: a call and its answer, one datagram each."""

from __future__ import annotations

import json
import socket
from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.policy.model import Scratch
from fumehood.protocol import envelope
from fumehood.protocol.envelope import FIRST_VERSION, VERSION
from fumehood.state.policy_info import own_scratch

if TYPE_CHECKING:
    from fumehood.protocol.messages import AgentCall, Answer, Failure

MAX_REQUEST = 32 << 10
MAX_ANSWER = 64 << 10
_PATIENCE_SECONDS = 30


def encode(message: Mapping[str, object], version: int) -> bytes:
    """The first version had no envelope on this socket, but a bare object."""
    if version != FIRST_VERSION:
        return envelope.encode(message)
    fields = dict(message)
    kind = fields.pop("kind")
    if kind == "error":
        fields = {"error": [fields["cause"], fields["fix"]]}
    return json.dumps(fields if kind in ("error", "answer") else {"call": kind, **fields}).encode()


def decode(data: bytes) -> tuple[dict[str, object], int]:
    """Undoes `encode`. Raises ValueError."""
    match envelope.parse(data):
        case {"error": [cause, fix]}:
            return {"kind": "error", "cause": cause, "fix": fix}, FIRST_VERSION
        case dict(fields):
            kind = fields.pop("call", "answer")
            return {**fields, "kind": kind}, FIRST_VERSION
    return envelope.decode(data)


def call(request: AgentCall) -> Answer:
    """From inside a session. A question waits for as long as the supervisor does."""
    folder = own_scratch()
    if folder is None:
        raise FumehoodError("this is no session", "Start the agent with `fumehood run`.")
    path = Scratch(folder).agent_socket
    answer, version = _exchange(path, request, VERSION)
    if version == FIRST_VERSION:
        # That supervisor has refused the envelope unread.
        answer, version = _exchange(path, request, FIRST_VERSION)
    if answer["kind"] == "error":
        raise envelope.error_in(answer, version)
    return answer


def _exchange(path: str, request: AgentCall, version: int) -> tuple[Answer | Failure, int]:
    if len(data := encode(request, version)) > MAX_REQUEST:
        raise FumehoodError(f"the request has more than {MAX_REQUEST >> 10} KiB", "Shorten it.")
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
            supervisor.settimeout(None if request["kind"] == "ask" else _PATIENCE_SECONDS)
            supervisor.connect(path)
            supervisor.send(data)
            reply = supervisor.recv(MAX_ANSWER)
        # A fork answers this call, and in the first version it dies of a module that an upgrade took away.
        if not reply and (request["kind"], version) == ("receipt", FIRST_VERSION):
            raise envelope.outdated_session()
        return cast("tuple[Answer | Failure, int]", decode(reply))
    except (OSError, ValueError):
        raise FumehoodError(
            "the session's supervisor does not answer", "Its rules hold all the same."
        ) from None
