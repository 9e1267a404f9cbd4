"""One record's rows: the entries of its receipt, with the times from its log."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fumehood.base.paths import lineage
from fumehood.observer.log.reader import LogReader, unreadable
from fumehood.observer.log.shapes import SHAPES
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.gateway_uses import endpoint
from fumehood.observer.receipt.model import ChangeEntry, Receipt, RunEntry

Row = Mapping[str, object]

_TIMED = {
    *("create", "write", "map", "attr", "rename", "link", "delete", "open"),
    *("read", "secret_read", "connect", "fetch", "lookup", "deny"),
}
_UNTIMED = tuple(SHAPES.keys() - _TIMED)
_DAMAGE = ("damaged", "cut", "altered")


class _Times:
    """When a file last changed, and when each other thing first happened."""

    def __init__(self, log: LogReader) -> None:
        self.first: dict[tuple[str, ...], str] = {}
        self._changed: dict[str, str] = {}
        self._opened: dict[str, str] = {}
        for event in log.known_events(skip=_UNTIMED):
            match event["kind"]:
                case "create" | "write" | "map" | "attr" | "link" | "delete":
                    self._changed[event["path"]] = event["time"]
                case "rename":
                    self._changed[event["path"]] = self._changed[event["old_path"]] = event["time"]
                case "open":
                    self._opened[event["path"]] = event["time"]
                case "read" | "secret_read":
                    self.first.setdefault(("read", event["path"]), event["time"])
                case "connect":
                    self.first.setdefault(("connect", event["target"]), event["time"])
                case "fetch":
                    self.first.setdefault(("connect", endpoint(event["host"], event["port"])), event["time"])
                case "lookup":
                    self.first.setdefault(("lookup", event["name"]), event["time"])
                case "deny":
                    self.first.setdefault(("deny", event["denied"], event["target"]), event["time"])

    def of_change(self, change: ChangeEntry) -> str | None:
        """A file may have got its name from the rename of a folder above it."""
        path = change["path"]
        above = filter(None, map(self._changed.get, lineage(path)))
        return self._changed.get(path) or self._opened.get(path) or max(above, default=None)


def tree_spans(ran: Sequence[RunEntry]) -> dict[int, tuple[int, int]]:
    """Numbers the execs depth first. Each one's descendants then have the numbers up to its second."""
    known = {run["id"] for run in ran}
    children: defaultdict[int | None, list[int]] = defaultdict(list)
    for run in ran:
        is_child = run["parent"] in known and (run["parent"] or 0) < run["id"]
        children[run["parent"] if is_child else None].append(run["id"])
    firsts: dict[int, int] = {}
    spans = {}
    stack = children[None][::-1]
    while stack:
        if (number := stack[-1]) in firsts:
            spans[stack.pop()] = firsts[number], len(firsts)
        else:
            firsts[number] = len(firsts) + 1
            stack += reversed(children[number])
    return spans


@dataclass(frozen=True)
class RecordRows:
    receipt: Receipt
    has_names: bool
    times: _Times

    @classmethod
    def read(cls, path: str, *, is_supervised: bool = False) -> "RecordRows":
        """Raises FumehoodError."""
        try:
            with open(path, "rb") as file:
                receipt = fold_receipt(LogReader(file, path), is_supervised=is_supervised)
            with open(path, "rb") as file:
                log = LogReader(file, path, checks_chain=False)
                return cls(receipt, log.header.get("has_names", False), _Times(log))
        except OSError as error:
            raise unreadable(path, error) from None

    @property
    def damage(self) -> str | None:
        return next((gap["text"] for gap in self.receipt["gaps"] if gap["code"] in _DAMAGE), None)

    def __iter__(self) -> Iterator[tuple[str, Row]]:
        """Each with its table. The table says which of a row's fields are columns."""
        receipt, first = self.receipt, self.times.first
        gaps = list(dict.fromkeys(gap["code"] for gap in receipt["gaps"]))
        yield "sessions", {**receipt, **receipt["usage"], "gaps": gaps, "names_recorded": self.has_names}
        call_of: dict[int, str] = {}
        calls_of: defaultdict[str, list[str]] = defaultdict(list)
        for call in receipt["tool_calls"]:
            name = f"{call['tool']} {call['id']}: {call['summary']}".removesuffix(": ")
            call_of |= dict.fromkeys(call["ran"], name)
            for path in call["changed"]:
                calls_of[path].append(name)
        spans = tree_spans(receipt["ran"])
        for run in receipt["ran"]:
            index, end = spans[run["id"]]
            added = {"command_line": " ".join(run["argv"]), "tool_call": call_of.get(run["id"])}
            yield "execs", {**run, **added, "tree_index": index, "tree_end": end}
        for change in receipt["changed"]:
            calls = calls_of.get(change["path"], [])
            yield "changes", {**change, "time": self.times.of_change(change), "tool_calls": calls}
        for read in receipt["read"] or ():
            yield "reads", {"then_reached": [], **read, "time": first.get(("read", read["path"]))}
        for peer in receipt["connected"]:
            time = first.get(("connect", peer["target"]))
            yield "connections", {**peer, "remote_host": peer["host"], "time": time}
        for lookup in receipt["lookups"]:
            yield "lookups", {**lookup, "time": first.get(("lookup", lookup["name"]))}
        for denial in receipt["denied"]:
            yield "denials", {**denial, "time": first.get(("deny", denial["kind"], denial["target"]))}
