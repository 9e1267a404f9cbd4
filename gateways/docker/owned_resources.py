"""Tracks what the session has made, and removes it at the end. Ids count, never names or labels."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from fumehood.gateways.docker.access import HostAccess
from fumehood.gateways.docker.answers import VolumeInfo
from fumehood.gateways.docker.documents import JsonValue
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.reasons import ApprovalReason
from fumehood.gateways.http import HttpError
from fumehood.gateways.link import Link, Peer

_STOP_SECONDS = 2
_CONTAINERS_SECONDS = 16
_NETWORKS_SECONDS = 3
_AT_ONCE = 32


@dataclass
class OwnedContainer:
    id: str
    name: str
    image: str
    access: HostAccess
    approved: set[ApprovalReason]  # by a person, for this container


class OwnedExec(NamedTuple):
    container: str  # its id
    name: str  # the container's
    argv: list[str]


class OwnedResources:
    def __init__(self, engine: Engine, link: Link) -> None:
        self._engine, self._link = engine, link
        self.containers: dict[str, OwnedContainer] = {}
        self.execs: dict[str, OwnedExec] = {}
        self.networks: set[str] = set()
        self.volumes: dict[str, JsonValue] = {}  # a volume has no id, so each has the time it was made

    async def add_container(self, container: OwnedContainer, peer: Peer) -> None:
        self.containers[container.id] = container
        with suppress(HttpError):
            if found := await self._engine.container(container.id):
                container.name = found.name
        await self._log(container, "created", peer)

    async def drop_container(self, container_id: str, state: str, peer: Peer | None = None) -> None:
        if container := self.containers.pop(container_id, None):
            await self._log(container, state, peer)

    async def _log(self, container: OwnedContainer, state: str, peer: Peer | None) -> None:
        await self._link.log(
            peer,
            {
                "kind": "container",
                "id": container.id,
                "name": container.name,
                "image": container.image,
                "state": state,
            },
        )

    async def add_volume(self, name: str) -> None:
        with suppress(HttpError):
            if volume := await self._engine.volume(name):
                self.volumes[name] = volume.created_at

    def has_volume(self, volume: VolumeInfo) -> bool:
        return volume.name in self.volumes and self.volumes[volume.name] == volume.created_at

    async def clean_up(self) -> None:
        """Images and named volumes stay: they are the session's work, as its files are."""
        slots = asyncio.Semaphore(_AT_ONCE)
        states = dict.fromkeys(self.containers, "left")

        async def end(container_id: str) -> None:
            async with slots:
                with suppress(HttpError):
                    states[container_id] = await self._end(container_id)

        with suppress(TimeoutError):
            async with asyncio.timeout(_CONTAINERS_SECONDS):
                await asyncio.gather(*map(end, states))
        for container_id, state in states.items():
            await self.drop_container(container_id, state)
        with suppress(TimeoutError, HttpError):
            async with asyncio.timeout(_NETWORKS_SECONDS):
                for network in self.networks:
                    await self._engine.call("DELETE", f"/networks/{network}")

    async def _end(self, container_id: str) -> str:
        """Stops and removes a container. Gives its state for the log."""
        status, _ = await self._engine.call("POST", f"/containers/{container_id}/stop?t={_STOP_SECONDS}")
        if status == 404:
            return "removed"
        # 409: the engine is removing it already, as --rm asked.
        while (
            status := (await self._engine.call("DELETE", f"/containers/{container_id}?force=1&v=1"))[0]
        ) == 409:
            await asyncio.sleep(0.1)
        return "ended" if status < 300 or status == 404 else "left"
