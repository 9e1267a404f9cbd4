"""What `undo` took away from the disk, written before it did. It is what `redo` brings back."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.text import json_list
from fumehood.observer.log.validation import UnknownEvent, as_event
from fumehood.observer.receipt.file_states import Transition
from fumehood.snapshot.store import MAX_INDEX, Store, read_file

_FORMAT = 1


class History(NamedTuple):
    # By path. `before` is what the undo found, and `after` what it put there.
    transitions: dict[str, Transition]
    started_ns: int = 0  # of the first undo since the last redo
    ended_ns: int = 0
    is_interrupted: bool = False
    is_redone: bool = False

    @classmethod
    def load(cls, store: Store, session: str) -> "History":
        """Empty if there is none."""
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            stored = json.loads(read_file(store.history_of(session), MAX_INDEX) or b"")
            transitions = {
                event["path"]: Transition.from_event(event)
                for event in map(as_event, stored["transitions"])
                if event and not isinstance(event, UnknownEvent) and event["kind"] == "content"
            }
            times = int(stored["started_ns"]), int(stored["ended_ns"])
            return cls(transitions, *times, bool(stored["is_interrupted"]), bool(stored["is_redone"]))
        return cls({})

    def save(self, store: Store, session: str) -> None:
        store.replace_durably(store.history_of(session), self._json())

    def _json(self) -> Iterator[bytes]:
        facts = {"format": _FORMAT, **self._asdict()}
        del facts["transitions"]
        yield json.dumps(facts)[:-1].encode() + b', "transitions": '
        yield from json_list((each.to_event("") for each in self.transitions.values()), json.dumps)
        yield b"}"

    def digests(self) -> set[str]:
        return set[str]().union(*(each.digests() for each in self.transitions.values()))
