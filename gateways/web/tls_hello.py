"""Reads the start of a client's stream, and the name that it asks for if that is a TLS hello."""

import ssl
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from fumehood.gateways.http import StreamConnection

_HANDSHAKE = b"\x16\x03"
_SSH = b"SSH-"
_MAX_HELLO = 64 << 10


class Opening(NamedTuple):
    data: bytes
    server_name: str | None = None

    @property
    def is_ssh(self) -> bool:
        return self.data.startswith(_SSH)


def _note_name(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int:
    vars(connection)["asked_for"] = name
    return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE


@cache
def _context() -> ssl.SSLContext:
    """OpenSSL parses the hello, as a server would. It has no certificate, and its answer goes nowhere."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.sni_callback = _note_name
    return context


class HelloReader:
    def __init__(self) -> None:
        self._incoming = ssl.MemoryBIO()
        self._server = _context().wrap_bio(self._incoming, ssl.MemoryBIO(), server_side=True)

    def wants_more(self, data: bytes) -> bool:
        self._incoming.write(data)
        with suppress(ssl.SSLError):
            try:
                self._server.do_handshake()
            except ssl.SSLWantReadError:
                return True
        return False

    @property
    def server_name(self) -> str | None:
        name: str | None = vars(self._server).get("asked_for")
        return name and name.lower().removesuffix(".")


async def read_opening(client: StreamConnection, *, awaits_ssh: bool = False) -> Opening:
    """Holds bytes back only while they may be a hello's, since a client may wait for an answer to them."""
    data = client.http.trailing_data[0] or await client.read()
    starts = (_HANDSHAKE, _SSH) if awaits_ssh else (_HANDSHAKE,)
    while any(each != data and each.startswith(data) for each in starts) and (more := await client.read()):
        data += more
    if not data.startswith(_HANDSHAKE):
        return Opening(data)
    hello, more = HelloReader(), data
    while hello.wants_more(more):
        if len(data) > _MAX_HELLO or not (more := await client.read()):
            break
        data += more
    return Opening(data, hello.server_name)
