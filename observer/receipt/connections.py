"""Folds a log's connects, lookups and listeners."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from fumehood.observer.receipt.tally import Tally

if TYPE_CHECKING:
    from fumehood.observer.events import Connect, ConnectResult, Listen, Lookup, Publish
    from fumehood.observer.receipt.model import ConnectionEntry, ListenerEntry, LookupEntry

_MOST_ADDRESSES = 100  # of one name


def named_target(target: str, host: str | None) -> str:
    return f"{host}:{target.rpartition(':')[2]}" if host else target


class Connections:
    def __init__(self) -> None:
        self._connected: Tally[ConnectionEntry] = Tally()
        self._results: Counter[tuple[str, str]] = Counter()
        self._latest: dict[tuple[int, str], ConnectionEntry] = {}  # by the program and its target
        self._listening: Tally[ListenerEntry] = Tally()
        self._published: dict[int, tuple[str | None, bool]] = {}
        self.lookups: Tally[LookupEntry] = Tally()

    def connect(self, event: Connect) -> None:
        key = target, protocol, host = event["target"], event["protocol"], event.get("host")
        first: ConnectionEntry = {
            "target": target,
            "protocol": protocol,
            "host": host,
            "outcome": "unknown",
            "by": [],
            "count": 0,
            "failed": 0,
        }
        entry = self._connected.add(key, event["by"], first)
        entry["count"] += event["count"]
        if protocol == "tcp":
            self._latest[event["by"], target] = entry

    def result(self, event: ConnectResult) -> None:
        self._results[event["target"], event["outcome"]] += event["count"]
        if event["outcome"] == "failed" and (entry := self._latest.get((event["by"], event["target"]))):
            entry["failed"] += event["count"]

    def lookup(self, event: Lookup) -> None:
        key = name, server = event["name"], event["server"]
        entry = self.lookups.add(
            key, event["by"], {"name": name, "server": server, "addresses": [], "by": []}
        )
        entry["addresses"] = [*dict.fromkeys((*entry["addresses"], *event["addresses"]))][:_MOST_ADDRESSES]

    def listen(self, event: Listen) -> None:
        key = address, port, protocol = event["address"], event["port"], event["protocol"]
        first: ListenerEntry = {
            "address": address,
            "port": port,
            "protocol": protocol,
            "published": None,
            "by": [],
        }
        self._listening.add(key, event["by"], first)

    def publish(self, event: Publish) -> None:
        earlier, _ = self._published.get(event["port"], (None, False))
        self._published[event["port"]] = event["published"] or earlier, bool(event["published"])

    def listening(self, *, is_live: bool) -> list[ListenerEntry]:
        for entry in (entries := self._listening.listed()):
            if entry["protocol"] == "tcp" and entry["port"] in self._published:
                entry["published"], is_open = self._published[entry["port"]]
                entry["is_published"] = is_open and is_live
        return entries

    def connected(self) -> list[ConnectionEntry]:
        """A Unix connect is logged once the kernel has found its listener. A datagram gets no receipt."""
        entries, results = self._connected.listed(), self._results
        for entry in entries:
            is_tcp, entry["failed"] = entry["protocol"] == "tcp", min(entry["failed"], entry["count"])
            if entry["protocol"] == "unix" or (is_tcp and results[entry["target"], "connected"]):
                entry["outcome"] = "connected"
            elif is_tcp and results[entry["target"], "failed"] >= max(1, entry["count"]):
                entry["outcome"] = "failed"
        return entries
