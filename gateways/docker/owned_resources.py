"""What the session has made, by the ids that the engine gave this gateway. No name or label counts."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from fumehood.base.text import Json
from fumehood.gateways.docker.binds import ApprovalReason
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.reach import Reach
from fumehood.gateways.http import HttpError
from fumehood.gateways.link import Link, Peer

_STOP_SECONDS = 2
_CONTAINERS_SECONDS = 16
_NETWORKS_SECONDS = 3
_AT_ONCE = 32


@dataclass
class Container:
    id: str
    name: str
    image: str
    reach: Reach
    approved: set[ApprovalReason]  # by a person, for this container


def name_of(container: Json) -> str:
    return str(container.get("Name") or container["Id"][:12]).removeprefix("/")


class OwnedResources:
    def __init__(self, engine: Engine, link: Link) -> None:
        self._engine, self._link = engine, link
        self.containers: dict[str, Container] = {}
        self.execs: dict[str, str] = {}  # each with its container's name
        self.networks: set[str] = set()
        self.volumes: dict[str, object] = {}  # a volume has no id, so each has the time it was made

    async def add(self, container: Container, peer: Peer) -> None:
        self.containers[container.id] = container
        with suppress(HttpError):
            if found := await self._engine.container(container.id):
                container.name = name_of(found)
        await self._log(container, "created", peer)

    async def drop(self, identity: str, state: str, peer: Peer | None = None) -> None:
        if container := self.containers.pop(identity, None):
            await self._log(container, state, peer)

    async def _log(self, container: Container, state: str, peer: Peer | None) -> None:
        fields = {"id": container.id, "name": container.name, "image": container.image, "state": state}
        await self._link.log("container", peer, **fields)

    async def add_volume(self, name: str) -> None:
        with suppress(HttpError):
            if volume := await self._engine.volume(name):
                self.volumes[name] = volume.get("CreatedAt")

    def has_volume(self, volume: Json) -> bool:
        return volume["Name"] in self.volumes and self.volumes[volume["Name"]] == volume.get("CreatedAt")

    async def clear_up(self) -> None:
        """Images and named volumes stay: they are the session's work, as its files are."""
        turns = asyncio.Semaphore(_AT_ONCE)
        states = dict.fromkeys(self.containers, "left")

        async def end(identity: str) -> None:
            async with turns:
                with suppress(HttpError):
                    states[identity] = await self._end(identity)

        with suppress(TimeoutError):
            async with asyncio.timeout(_CONTAINERS_SECONDS):
                await asyncio.gather(*map(end, states))
        for identity, state in states.items():
            await self.drop(identity, state)
        with suppress(TimeoutError, HttpError):
            async with asyncio.timeout(_NETWORKS_SECONDS):
                for network in self.networks:
                    await self._engine.call("DELETE", f"/networks/{network}")

    async def _end(self, identity: str) -> str:
        status, _ = await self._engine.call("POST", f"/containers/{identity}/stop?t={_STOP_SECONDS}")
        if status == 404:
            return "removed"
        # 409: the engine is removing it already, as --rm asked.
        while (
            status := (await self._engine.call("DELETE", f"/containers/{identity}?force=1&v=1"))[0]
        ) == 409:
            await asyncio.sleep(0.1)
        return "ended" if status < 300 or status == 404 else "left"
