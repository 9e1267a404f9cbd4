"""The data in the page, which the scripts in assets/ read. A command is named by its place in `commands`."""

from typing import NotRequired, TypedDict

from fumehood.observer.events import GapEntry

EventRow = tuple[float | None, str, str, int | None, str]  # time, group, kind, command, detail


class CommandRow(TypedDict):
    id: str
    parent: int | None
    label: str
    line: str
    exe: str
    cwd: str
    pid: str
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
    rule: str
    old_path: NotRequired[str]
    flagged: NotRequired[str]
    path: str
    by: list[int]
    folded: NotRequired[bool]  # the text receipt only counts it


class DenialRow(TypedDict):
    kind: str
    target: str
    rule: str
    hint: str
    by: list[int]
    count: int
    enforced: bool


class NetworkRow(TypedDict):
    protocol: str
    target: str
    by: list[int]
    kind: str  # listened or connected
    count: NotRequired[int]


class LeftoverRow(TypedDict):
    line: str
    detail: str
    fate: str
    by: list[int]


class ShortLists(TypedDict):
    denials: list[DenialRow]
    network: list[NetworkRow]
    leftovers: list[LeftoverRow]
    tests: list[int]
    gaps: list[GapEntry]


class PageData(ShortLists):
    title: str
    outcome: str
    tone: str
    duration: float | None
    line: str
    root: str | None  # if there is only one
    warnings: list[str]
    particulars: list[tuple[str, str]]
    commands: list[CommandRow]
    changes: list[ChangeRow]
    changes_note: str | None
    events: list[EventRow]
    events_note: str | None
    omissions: list[str]
