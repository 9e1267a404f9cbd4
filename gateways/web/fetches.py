"""Puts each use of the network in the log: before it starts, and again when it has ended."""

import asyncio
from types import TracebackType

import h11

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.link import Link, Peer


class Fetch:
    """Wraps one use. On leaving, also closes `remote` if that is set."""

    def __init__(self, link: Link, peer: Peer, name: str, port: int, rule: str) -> None:
        self._link, self._peer = link, peer
        self._host, self._port, self._rule = name, port, rule
        self.remote: StreamConnection | None = None
        self.is_tunnel = False

    async def __aenter__(self) -> "Fetch":
        if not await self._log("opened"):
            raise HttpError(503, "the effect log cannot be written")
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self.remote and error:
            self.remote.writer.transport.abort()
        elif self.remote:
            self.remote.writer.close()
        logging = asyncio.create_task(self._log(self._outcome(error)))
        try:
            await asyncio.shield(logging)
        except asyncio.CancelledError:
            await logging
            raise

    def _outcome(self, error: BaseException | None) -> str:
        if isinstance(error, HttpError):
            return f"failed: {error.reason}"
        if isinstance(error, asyncio.CancelledError):
            # A tunnel has no end of its own to fall short of.
            is_open_ended = self.is_tunnel or (
                self.remote and self.remote.http.their_state is h11.SWITCHED_PROTOCOL
            )
            return "ok" if is_open_ended else "failed: the client had gone"
        return f"failed: internal error: {type(error).__name__}" if error else "ok"

    async def _log(self, outcome: str) -> bool:
        sent, received = (self.remote.sent, self.remote.received) if self.remote else (0, 0)
        return await self._link.log(
            self._peer,
            {
                "kind": "fetch",
                "host": self._host,
                "port": self._port,
                "rule": self._rule,
                "outcome": outcome,
                "sent": sent,
                "received": received,
            },
        )
