"""A client of the Docker engine. Each call has a connection to itself, so none can spill into another."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import quote

import h11

from fumehood.gateways.docker.answers import ContainerInfo, NetworkInfo, VolumeInfo, parse_answer
from fumehood.gateways.docker.calls import is_clean
from fumehood.gateways.docker.documents import JsonObject, malformed
from fumehood.gateways.http import HttpError, SocketConnection

MAX_ANSWER = 16 << 20
_TIMEOUT_SECONDS = 60


class Engine:
    def __init__(self, address: str) -> None:
        self._address = address

    def failure(self, error: Exception) -> HttpError:
        cause = getattr(error, "strerror", None) or "it gave no proper answer"
        return HttpError(502, f"fumehood: cannot use the engine at {self._address}: {cause}")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[SocketConnection]:
        with socket.socket(socket.AF_UNIX) as unix:
            connection = SocketConnection(unix, h11.CLIENT)
            try:
                await asyncio.get_running_loop().sock_connect(unix, self._address)
            except OSError as error:
                raise self.failure(error) from None
            yield connection

    async def call(self, method: str, target: str) -> tuple[int, JsonObject]:
        """A call of the gateway's own. Gives the status and the answer."""
        headers = [("host", "docker"), ("connection", "close")]
        headers += [("content-length", "0")] if method == "POST" else []
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self.connect() as connection:
                await connection.send(
                    h11.Request(method=method, target=target, headers=headers), h11.EndOfMessage()
                )
                response = await connection.read_response_head()
                return response.status_code, parse_answer(await connection.read_body(MAX_ANSWER))
        except (OSError, h11.ProtocolError) as error:
            raise self.failure(error) from None

    async def _inspect(self, path: str) -> JsonObject | None:
        if not is_clean(path):
            raise malformed("it holds a name that the engine cannot look up")
        status, answer = await self.call("GET", quote(path))
        if status == 404:
            return None
        if status != 200 or not answer:
            raise HttpError(status if status >= 400 else 502, str(answer.get("message", "no answer")))
        return answer

    async def container(self, name: str) -> ContainerInfo | None:
        fields = await self._inspect(f"/containers/{name.removeprefix('/')}/json")
        return ContainerInfo(fields) if fields else None

    async def volume(self, name: str) -> VolumeInfo | None:
        fields = await self._inspect(f"/volumes/{name}")
        return VolumeInfo(fields) if fields else None

    async def network(self, name: str) -> NetworkInfo | None:
        fields = await self._inspect(f"/networks/{name}")
        return NetworkInfo(fields) if fields else None
