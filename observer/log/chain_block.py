"""The lines between two seals, and where they differ from what was sealed."""

import json
import re
from typing import NamedTuple

from fumehood.base.hashing import sha256
from fumehood.observer.log.writer import EVENTS_PER_SEAL

SEAL_START = '{"kind":"seal",'
# Not compiled here, since `run` imports this and uses neither.
_SEAL = (
    r'\{"kind":"seal","through":(0|[1-9][0-9]{0,17}),"hash":"([0-9a-f]{64})"'
    r'(?:,"signature":"([0-9a-f]{128})")?\}\n'
)
_SEQ = r',"seq":([0-9]{1,18})\}\n'
_SEQ_WIDTH = 32
# Two blocks, so that a dropped seal can still be placed.
_MAX_LINES = 2 * EVENTS_PER_SEAL + 1
_MAX_KEPT = 4 << 20


class Fault(NamedTuple):
    code: str  # edited, dropped, reordered, inserted, cut, added, seal, signature or member
    text: str
    first_line: int | None = None
    last_line: int | None = None

    @classmethod
    def at(cls, line: int, code: str, text: str) -> "Fault":
        return cls(code, text, line, line)


class Seal(NamedTuple):
    hash: str
    through: int
    line: int
    signature: str | None = None


NO_SEAL = Seal("", -1, 0)


def seal_of(number: int, line: str) -> Seal | None:
    found = re.fullmatch(_SEAL, line)
    return Seal(found[2], int(found[1]), number, found[3]) if found else None


def _chained(previous: str, lines: list[bytes]) -> str:
    return sha256(previous.encode() + b"".join(lines)).hexdigest()


def _events(first: int, last: int) -> str:
    return f"event {first} is" if first == last else f"events {first} to {last} are"


class Block:
    def __init__(self, previous: Seal) -> None:
        self._previous = previous
        self._hash = sha256(previous.hash.encode())
        self._seqs: list[int | None] = []
        # Only to place a fault more exactly, so it may stop short.
        self._kept: list[bytes] = []
        self._size = 0
        self.numbers: list[int] = []

    def add(self, number: int, line: str) -> bool:
        """False once no seal could cover so many."""
        data = line.encode()
        self._hash.update(data)
        self._size += len(data)
        if self._size <= _MAX_KEPT:
            self._kept.append(data)
        if line.endswith(f',"seq":{(due := self._previous.through + 1 + len(self._seqs))}}}\n'):
            self._seqs.append(due)
        else:
            found = re.search(_SEQ, line[-_SEQ_WIDTH:])
            self._seqs.append(int(found[1]) if found else None)
        self.numbers.append(number)
        return len(self.numbers) <= _MAX_LINES

    @property
    def hash(self) -> str:
        return self._hash.hexdigest()

    @property
    def has_events(self) -> bool:
        return any(seq is not None for seq in self._seqs)

    def misnumbering(self) -> Fault | None:
        for index, seq in enumerate(self._seqs):
            if seq != (due := self._previous.through + 1 + index):
                return self._misnumbered(index, due)
        return None

    def _misnumbered(self, index: int, due: int) -> Fault:
        line, seq, later = self.numbers[index], self._seqs[index], self._seqs[index + 1 :]
        if seq is None:
            if later[:1] == [due]:
                return Fault.at(line, "inserted", "it is no event or seal: it was inserted, or was a seal")
            return Fault.at(line, "edited", "it is no whole event or seal: it was edited, cut or inserted")
        if seq > due and due in later:
            found = self.numbers[index + 1 + later.index(due)]
            return Fault.at(line, "reordered", f"event {seq} stands before event {due}, of line {found}")
        if later[:1] == [due + 1] and seq != due - 1:
            return Fault.at(line, "edited", f"it is numbered {seq}, in the place of event {due}")
        if seq > due:
            return Fault.at(line, "dropped", f"{_events(due, seq - 1)} missing before it")
        if seq == due - 1 and index:
            return Fault("inserted", f"both are numbered {seq}", self.numbers[index - 1], line)
        return Fault.at(line, "inserted", f"event {seq} comes again, where event {due} is due")

    def fault_under(self, seal: Seal) -> Fault | None:
        if fault := self.misnumbering():
            return fault
        last = self._previous.through + len(self.numbers)
        if seal.through == last and seal.hash == self.hash and self.numbers:
            return None
        if seal.hash == self.hash and self.numbers:
            return Fault.at(seal.line, "edited", f"the seal says event {seal.through}, but follows {last}")
        if seal.through > last:
            return Fault.at(seal.line, "dropped", f"{_events(last + 1, seal.through)} missing before it")
        if seal.through <= self._previous.through:
            return Fault.at(seal.line, "inserted", f"a seal through event {seal.through} comes again")
        if seal.through < last:
            line = self.numbers[seal.through - self._previous.through]
            return Fault.at(line, "inserted", f"the seal of line {seal.line} stops short of this event")
        return self._exact_place(seal) or Fault(
            "edited", "one of these is not what was sealed", self.numbers[0], seal.line
        )

    def _exact_place(self, seal: Seal) -> Fault | None:
        for number, data in zip(self.numbers, self._kept, strict=False):
            try:
                json.loads(data)
            except (ValueError, RecursionError):
                return Fault.at(number, "edited", "it is not JSON")
        for split in range(1, len(self._kept) if self._size <= _MAX_KEPT else 0):
            if _chained(_chained(self._previous.hash, self._kept[:split]), self._kept[split:]) == seal.hash:
                return Fault.at(self.numbers[split], "dropped", "a seal is missing before it")
        return None
