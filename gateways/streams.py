"""Plain TCP connections through a gateway, which can tell a client of a failure only by a reset."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fumehood.gateways.http import HttpError, StreamConnection
from fumehood.gateways.listening import reset


@asynccontextmanager
async def accepted(connection: socket.socket) -> AsyncIterator[StreamConnection]:
    """A failure inside ends here."""
    client = StreamConnection(*await asyncio.open_connection(sock=connection), to_session=True)
    try:
        yield client
        client.writer.close()
        await client.writer.wait_closed()
    except (HttpError, OSError):
        reset(connection)
    finally:
        client.writer.transport.abort()
