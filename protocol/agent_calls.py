"""A session's side of its one channel to the supervisor: a request and its answer, one message each."""

import json
import socket

from fumehood.base.errors import FumehoodError, from_supervisor
from fumehood.base.text import Json
from fumehood.policy.model import Scratch
from fumehood.state.policy_info import own_scratch

MAX_REQUEST = 32 << 10
MAX_ANSWER = 64 << 10
_PATIENCE_SECONDS = 30


def call(name: str, **fields: object) -> Json:
    """`ask` waits for as long as the supervisor does."""
    folder = own_scratch()
    if folder is None:
        raise FumehoodError("this is no session", "Start the agent with `fumehood run`.")
    request = json.dumps({"call": name, **fields}).encode()
    if len(request) > MAX_REQUEST:
        raise FumehoodError(f"the request has more than {MAX_REQUEST >> 10} KiB", "Shorten it.")
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as supervisor:
            supervisor.settimeout(None if name == "ask" else _PATIENCE_SECONDS)
            supervisor.connect(Scratch(folder).agent_socket)
            supervisor.send(request)
            data = supervisor.recv(MAX_ANSWER)
        if name == "receipt" and not data:
            # A fork of the supervisor answers this call, and in the first release it can die of an upgrade.
            raise FumehoodError(
                "the supervisor gave no receipt, as happens in a session started by an earlier version",
                "Its rules and its record still hold. If Fumehood was upgraded, restart the session.",
            )
        answer: Json = json.loads(data)
    except (OSError, ValueError):
        raise FumehoodError(
            "the session's supervisor does not answer", "Its rules hold all the same."
        ) from None
    if "error" in answer:
        raise from_supervisor(*answer["error"])
    return answer
