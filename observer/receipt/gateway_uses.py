"""Folds what a session's gateways logged: fetches, Docker calls and containers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fumehood.observer.receipt.tally import Tally

if TYPE_CHECKING:
    from fumehood.observer.events import Container, Docker, Fetch
    from fumehood.observer.receipt.model import ConnectionEntry, ContainerEntry, DockerEntry, FetchEntry


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


class GatewayUses:
    def __init__(self) -> None:
        self.fetches: Tally[FetchEntry] = Tally()
        self.calls: Tally[DockerEntry] = Tally()
        self.containers: Tally[ContainerEntry] = Tally()
        self._reached: set[tuple[str, int]] = set()

    def fetch(self, event: Fetch) -> None:
        """Each is logged as it opens, and again as it ends."""
        host, port, outcome = event["host"], event["port"], event["outcome"]
        first: FetchEntry = {
            "host": host,
            "port": port,
            "count": 0,
            "failed": 0,
            "last_failure": None,
            "bytes_sent": 0,
            "bytes_received": 0,
            "by": [],
        }
        entry = self.fetches.add((host, port), event["by"], first)
        entry["count"] += outcome == "opened"
        if outcome not in ("opened", "ok"):
            entry["failed"] += 1
            entry["last_failure"] = outcome.removeprefix("failed: ")
        if outcome == "ok" or event["received"]:
            self._reached.add((host, port))
        entry["bytes_sent"] += event["sent"]
        entry["bytes_received"] += event["received"]

    def docker(self, event: Docker) -> None:
        key = what, request, outcome = event["what"], event["request"], event["outcome"]
        first: DockerEntry = {"what": what, "request": request, "outcome": outcome, "count": 0, "by": []}
        self.calls.add(key, event["by"], first)["count"] += 1

    def container(self, event: Container) -> None:
        first: ContainerEntry = {"name": None, "image": None, "by": [], "id": event["id"], "state": ""}
        entry = self.containers.add(event["id"], event["by"] if event["state"] == "created" else 0, first)
        entry["name"] = event.get("name") or entry["name"]
        entry["image"] = event.get("image") or entry["image"]
        entry["state"] = event["state"] or entry["state"]

    def _outcome(self, fetch: FetchEntry) -> str:
        if (fetch["host"], fetch["port"]) in self._reached:
            return "connected"
        return "failed" if fetch["failed"] >= max(1, fetch["count"]) else "unknown"

    def connected(self) -> list[ConnectionEntry]:
        return [
            {
                "target": endpoint(each["host"], each["port"]),
                "protocol": "proxy",
                "host": each["host"],
                "outcome": self._outcome(each),
                "by": each["by"],
                "count": max(each["count"], each["failed"]),
                "failed": each["failed"],
            }
            for each in self.fetches.listed()
        ]
