"""Makes the session's containers its members: the engine is told to put them beneath a cgroup of its own."""

import os
from contextlib import suppress

from fumehood.base.gaps import Gap
from fumehood.enforce.followed_gaps import obstacle_to_following, unfollowed
from fumehood.gateways.docker.documents import JsonObject, Struct
from fumehood.gateways.docker.engine import Engine
from fumehood.gateways.docker.owned_resources import OwnedResources
from fumehood.gateways.docker.review import RequestReview
from fumehood.gateways.http import HttpError
from fumehood.gateways.link import Link

_WORDS_TOLD, _WORD_WIDTH = 8, 200  # of a command's end, to tell two execs apart
_PODMANS_DOMAIN = ".dns.podman"


def _obstacle_in(info: JsonObject) -> str | None:
    if info.get("CgroupDriver") not in ("cgroupfs", "systemd"):
        return "the engine names no cgroup driver that is known"
    if info.get("KernelVersion") != os.uname().release:
        return "the engine runs on another kernel"
    return "the engine is rootless" if "rootless" in str(info.get("SecurityOptions")) else None


class Following:
    def __init__(self, engine: Engine, owned: OwnedResources, link: Link) -> None:
        self._engine, self._owned, self._link = engine, owned, link
        self._is_possible = not obstacle_to_following(link.policy)  # else the header says why not
        self._is_slice: bool | None = None
        link.find_container = self._addresses_of

    async def prepare(self, review: RequestReview) -> None:
        """For a call that is about to be sent."""
        kind, own = review.route.kind, self._owned.execs.get(review.target)
        container = own.container if own else review.target
        if not self._is_possible or kind not in ("create", "start", "use_exec"):
            return
        if kind == "create":
            await self._place(review.body)
        elif container not in self._owned.containers:
            text = (
                f"what runs in {review.subject} is neither recorded nor confined: the session did not make it"
            )
            await self._link.note_gap(Gap("containers", text))
        elif own:
            ending = [word[:_WORD_WIDTH] for word in own.argv[-_WORDS_TOLD:]]
            await self._link.expect_entry(review.peer, container, ending)
        else:
            await self._cgroup_parent()
            await self._link.expect_entry(review.peer, container, None)
            review.on_success = lambda _: self._link.check_entry(container)

    async def _cgroup_parent(self) -> str | None:
        if self._is_slice is None:
            info = (await self._engine.call("GET", "/info"))[1]
            if reason := _obstacle_in(info):
                self._is_possible = False
                await self._link.note_gap(unfollowed(reason))
                return None
            self._is_slice = info["CgroupDriver"] == "systemd"
        return await self._link.place_for_containers(is_slice=self._is_slice)

    async def _place(self, body: Struct) -> None:
        host = Struct(settings := body.mapping("HostConfig"))
        # Another one was approved by a person. The start then shows that the container is out of sight.
        if host.text("CgroupParent") or not (parent := await self._cgroup_parent()):
            return
        host["CgroupParent"], body["HostConfig"] = parent, settings
        # A packet socket passes no hook that judges an address.
        if self._link.policy.is_steered and not (host.texts("CapAdd") or host.flag("Privileged")):
            dropped = host.texts("CapDrop")
            if {"ALL", "NET_RAW", "CAP_NET_RAW"}.isdisjoint(map(str.upper, dropped)):
                host["CapDrop"] = [*dropped, "NET_RAW"]

    async def _addresses_of(self, name: str) -> list[str]:
        """In place of the engine's own name server, which would pass every other name on."""
        found: list[str] = []
        for container_id in list(self._owned.containers):
            with suppress(HttpError, TypeError, KeyError):
                if container := await self._engine.container(container_id):
                    found += container.addresses_as(name.removesuffix(_PODMANS_DOMAIN))
        return found
