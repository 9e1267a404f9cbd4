"""Folds a log's reads: who opened what, and where a program went after it had opened a secret."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from fumehood.observer.receipt.connections import named_target

if TYPE_CHECKING:
    from fumehood.observer.events import Read, SecretRead
    from fumehood.observer.receipt.model import ConnectionEntry, ReadEntry, RunEntry

MOST_FILES = 200_000  # of secrets, and again of the others
_MOST_READERS, _MOST_HOSTS, _MOST_GENERATIONS = 1_000, 100, 1_000


class ReadFiles:
    def __init__(self) -> None:
        self._plain: dict[str, list[int]] = {}
        self._secrets: dict[str, ReadEntry] = {}
        # By program: when it first opened a secret unexpectedly, and each host that it or a descendant tried.
        self._opened: dict[int, dict[str, str]] = {}
        self._tried: dict[int, dict[str, str]] = {}
        self.unlisted = 0

    def plain(self, event: Read) -> None:
        if (readers := self._plain.get(event["path"])) is None:
            if len(self._plain) >= MOST_FILES:
                self.unlisted += 1
                return
            readers = self._plain[event["path"]] = []
        _add(readers, event["by"])

    def secret(self, event: SecretRead) -> None:
        path, actor = event["path"], event["by"]
        if path not in self._secrets and len(self._secrets) >= MOST_FILES:
            self.unlisted += 1
            return
        first: ReadEntry = {
            "path": path,
            "secret": True,
            "by": [],
            "named_as": event["named_as"],
            "expected": True,
        }
        entry = self._secrets.setdefault(path, first)
        _add(entry["by"], actor)
        if "new_name" in event:
            entry["new_name"] = event["new_name"]
        if not event["expected"]:
            entry["expected"] = False
            _add(entry.setdefault("unexpected_by", []), actor)
            self._opened.setdefault(actor, {}).setdefault(path, event["time"])

    def connect(self, time: str, actor: int, target: str, ran: Mapping[int, RunEntry]) -> None:
        above: int | None = actor
        for _ in range(_MOST_GENERATIONS if self._opened else 0):
            if not above:
                return
            if above in self._opened:
                tried = self._tried.setdefault(above, {})
                if target in tried or len(tried) < _MOST_HOSTS:
                    tried[target] = max(time, tried.get(target, time))
            above = ran[above]["parent"] if above in ran else None

    def listed(self, connections: Iterable[ConnectionEntry]) -> list[ReadEntry]:
        """Secrets first."""
        outcomes = {(named_target(each["target"], each["host"]), each["outcome"]) for each in connections}
        # A name may have several addresses.
        failed = {name for name, _ in outcomes} - {name for name, outcome in outcomes if outcome != "failed"}
        for path, entry in self._secrets.items():
            if readers := entry.get("unexpected_by"):
                later = (
                    target
                    for actor in readers
                    for target, time in self._tried.get(actor, {}).items()
                    if time >= self._opened[actor][path] and target not in failed
                )
                entry["then_reached"] = list(dict.fromkeys(later))
        plain: Iterable[ReadEntry] = (
            {"path": path, "secret": False, "by": readers} for path, readers in self._plain.items()
        )
        return [*self._secrets.values(), *plain]


def _add(readers: list[int], actor: int) -> None:
    if actor and len(readers) < _MOST_READERS and actor not in readers:
        readers.append(actor)
