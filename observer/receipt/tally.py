"""Merges the events that share a key into one entry of the receipt."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Attributed


_Entry = TypeVar("_Entry", bound="Attributed")


class Tally(Generic[_Entry]):
    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[_Entry, set[int]]] = {}

    def add(self, key: Hashable, actor: int, first: _Entry) -> _Entry:
        """The key's entry, which is `first` if it had none. The actor goes into its `by`."""
        entry, actors = self._entries.get(key) or self._entries.setdefault(key, (first, set()))
        if actor:
            actors.add(actor)
        return entry

    def listed(self) -> list[_Entry]:
        for entry, actors in self._entries.values():
            entry["by"] = sorted(actors)
        return [entry for entry, _ in self._entries.values()]
