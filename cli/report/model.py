"""The data in the page, which the scripts in assets/ read. A command is named by its place in `commands`."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, NotRequired, TypedDict

EventRow = tuple[float | None, str, str, int | None, str]  # time, group, kind, command, detail


class Rows(NamedTuple):
    """A list that was written to a file, as JSON."""

    file: BinaryIO


class CommandRow(TypedDict):
    id: str
    parent: int | None
    label: str
    line: str
    exe: str
    cwd: str
    pid: str
    container: NotRequired[str]
    found: NotRequired[bool]
    start: float | None  # in seconds since the session's start
    status: int | None
    end: float | None


class DiffFields(TypedDict, total=False):
    notes: list[str]
    lines: list[str]
    added: int
    removed: int


class ChangeRow(DiffFields):
    change: str
    kind: str  # as `change`, or "overwritten"
    tone: str
    detail: NotRequired[str]
    rule: str
    old_path: NotRequired[str]
    flagged: NotRequired[str]
    path: str
    by: list[int]
    group: NotRequired[int]  # the summary tells of it as one of this group
    folded: NotRequired[bool]  # it is housekeeping


class ItemRow(TypedDict):
    label: str
    tone: str
    subject: str
    detail: str
    note: str
    count: int
    by: list[int]
    change: NotRequired[int]  # its place in `changes`
    group: NotRequired[int]


class SectionData(TypedDict):
    name: str
    title: str
    size: int
    total: str
    advice: str
    actor_word: str  # what stands before the commands of an item's `by`
    items: list[ItemRow]
    unlisted: int


class Tile(TypedDict):
    figure: str
    label: str
    tone: str
    address: str | None


class PageData(TypedDict):
    title: str
    outcome: str
    tone: str
    duration: float | None
    line: str
    root: str | None  # if there is only one
    warnings: list[tuple[str, str]]  # tone, sentence
    tiles: list[Tile]
    sections: list[SectionData]
    particulars: list[tuple[str, str]]
    command_count: int
    commands: list[CommandRow]
    changes: Iterator[ChangeRow]
    change_filters: list[tuple[str, int]]
    changes_note: str | None
    events: Rows
    events_note: str | None
    omissions: list[str]  # last, since reading `changes` adds to it
