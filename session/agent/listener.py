"""The supervisor's side of the one socket that a session may reach it by. Nothing here waits for a caller."""

from __future__ import annotations

import select
import socket
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.protocol import envelope
from fumehood.protocol.agent_calls import MAX_ANSWER, MAX_REQUEST, decode, encode
from fumehood.protocol.peers import peer_of

if TYPE_CHECKING:
    from fumehood.protocol.messages import Answer, Failure

MAX_CALLS, MAX_CONNECTIONS = 100_000, 32
# Calls are answered between batches of events, and must not starve those.
_CALLS_A_SECOND = 200


class Call:
    def __init__(self, connection: socket.socket, pid: int) -> None:
        self.connection, self.pid = connection, pid
        self._fields: Mapping[str, object] = {}
        self._version = envelope.FIRST_VERSION  # until the caller has spoken: every version reads that one

    def read(self) -> None:
        with suppress(ValueError):
            if len(data := self.connection.recv(MAX_REQUEST + 1)) <= MAX_REQUEST:
                self._fields, self._version = decode(data)
                return
        raise FumehoodError(f"a call is one JSON message of up to {MAX_REQUEST >> 10} KiB", "Send it so.")

    def text(self, name: str, default: str | None = None) -> str:
        if not isinstance(value := self._fields.get(name, default), str) or "\0" in value:
            raise FumehoodError(f"the call needs '{name}', as text", "Add it.")
        return value.encode(errors="replace").decode() if name != "target" else value

    def tell(self, text: str) -> None:
        self.answer({"kind": "answer", "text": text})

    def answer(self, answer: Answer) -> None:
        while len(encode(answer, self._version)) > MAX_ANSWER and len(text := answer["text"]) > 100:
            answer = {**answer, "text": text[: len(text) // 2] + "\n[cut short]"}
        self._send(answer)

    def _send(self, message: Answer | Failure) -> None:
        with suppress(OSError), self.connection:
            self.connection.send(encode(message, self._version))

    def is_awaited(self) -> bool:
        poll = select.poll()
        poll.register(self.connection, 0)  # a hang-up is always told
        return not poll.poll(0)

    def refuse(self, error: FumehoodError) -> None:
        self._send(envelope.failure(error))


class AgentListener:
    def __init__(
        self,
        listener: socket.socket,
        session: str,
        handle: Callable[[Call], None],
        cgroup_of: Callable[[int], str],
    ) -> None:
        self._listener, self._handle, self._cgroup_of = listener, handle, cgroup_of
        listener.setblocking(False)
        self._cgroup = f"/fumehood-{session}/agent"
        self._silent: dict[int, Call] = {}
        self._count = 0
        self._second, self._in_this_second = 0, 0

    def wake_at(self) -> float | None:
        """When it listens again, if callers have had their share of this second."""
        is_spent = self._in_this_second >= _CALLS_A_SECOND and int(time.monotonic()) == self._second
        return self._second + 1 if is_spent else None

    def descriptors(self) -> list[int]:
        return [*self._silent] if self.wake_at() else [self._listener.fileno(), *self._silent]

    def serve(self, ready: set[int]) -> None:
        for descriptor in ready & self._silent.keys():
            self._read(self._silent.pop(descriptor))
        if self._listener.fileno() in ready:
            with suppress(OSError):
                self._accept()

    def close(self) -> None:
        self._listener.close()

    def _accept(self) -> None:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._in_this_second = second, 0
        self._in_this_second += 1
        connection = self._listener.accept()[0]
        connection.setblocking(False)
        peer = peer_of(connection)
        call = Call(connection, peer[0] if peer else 0)
        if not peer or not self._cgroup_of(call.pid).endswith(self._cgroup):
            call.refuse(FumehoodError("this socket serves only its own session", "Use that of your own."))
            return
        self._silent[connection.fileno()] = call
        if len(self._silent) > MAX_CONNECTIONS:
            self._silent.pop(next(iter(self._silent))).connection.close()

    def _read(self, call: Call) -> None:
        self._count += 1
        try:
            call.read()
            if self._count > MAX_CALLS:
                raise FumehoodError(f"this session has made its {MAX_CALLS:,} calls", "Go on without.")
            self._handle(call)
        except Exception as error:
            call.refuse(explain(error))
