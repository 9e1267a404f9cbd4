"""One session, opened: its processes, its events, its diff and its denials."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.events import Resize
from textual.widgets import RichLog, Static

from fumehood.cli.commands.inspect import process_tree
from fumehood.cli.text.timeline_lines import TimelineText
from fumehood.cli.watch.commands import fumehood
from fumehood.cli.watch.sessions import WatchedSession
from fumehood.cli.watch.words import RED, diff_line, lines, plain
from fumehood.state.folder import StateFolder

_PAGES = ("events", "processes", "diff", "denials")
_MOST_LINES, _MOST_AT_ONCE, _MOST_CHARACTERS = 2000, 200, 1000
_TREE_HEADINGS = "PID      CPU TIME      MEMORY  COMMAND"
_PROCESS_SECONDS = 0.5
_LOUD = {"deny": RED, "limit": RED, "ask": "yellow", "overlap": "yellow", "gap": "yellow", "lost": RED}


class Detail(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number + 1), f"page({number})", show=False) for number in range(len(_PAGES))),
        Binding("right,tab", "turn(1)", show=False, priority=True),
        Binding("left,shift+tab", "turn(-1)", show=False, priority=True),
    ]

    def __init__(self, state: StateFolder) -> None:
        super().__init__()
        self._state, self._page = state, 0
        self.session: WatchedSession | None = None
        self._tabs, self._body = (
            Static(),
            RichLog(max_lines=_MOST_LINES, wrap=True, min_width=1, auto_scroll=False),
        )
        self._version: object = None  # what the page was made from
        self._shown: list[Text] = []
        self._events_shown = self._width = 0
        self._is_diffing = False

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self._body

    def open(self, session: WatchedSession) -> None:
        self.session = session
        self.action_page(self._page)
        self._body.focus()

    def action_turn(self, step: int) -> None:
        self.action_page((self._page + step) % len(_PAGES))

    def action_page(self, page: int) -> None:
        self._page, self._version, self._shown, self._events_shown = page, None, [], 0
        tabs = (Text(f" {n + 1} {name} ", "reverse bold" * (n == page)) for n, name in enumerate(_PAGES))
        self._tabs.update(Text(" ").join(tabs))
        self._body.clear()
        self.call_after_refresh(self.keep_up)

    def on_resize(self, event: Resize) -> None:
        """Lines are wrapped as they are written."""
        if event.size.width != self._width:
            self._width = event.size.width
            self.action_page(self._page)

    def keep_up(self) -> None:
        if not (session := self.session):
            return
        page = _PAGES[self._page]
        version = {
            "events": session.event_count,
            "processes": time.monotonic() // _PROCESS_SECONDS,
            "diff": (session.change_count, session.summary.state),
            "denials": session.denied,
        }[page]
        if version == self._version or (page == "diff" and self._is_diffing):
            return
        self._version = version
        if page == "events":
            self._add_events(session)
        elif page == "processes":
            tree = list(map(plain, process_tree(self._state, session.id)))
            self._replace([Text(_TREE_HEADINGS, "dim"), *tree] if tree else [], "No process is alive.")
        elif page == "denials":
            self._replace(_denials(session), "Nothing has been refused.")
        elif session.header.get("snapshot") and session.summary.state != "abandoned":
            self._is_diffing = True
            self.run_worker(self._show_diff(session))
        else:
            self._replace(_changed_files(session), "")

    def _write(self, texts: list[Text], *, scroll_end: bool) -> None:
        for text in texts:
            text.truncate(_MOST_CHARACTERS, overflow="ellipsis")
            text.overflow = "fold"
        self._body.write(lines(texts), width=max(10, self._width - 1), scroll_end=scroll_end)

    def _add_events(self, session: WatchedSession) -> None:
        new = min(session.event_count - self._events_shown, _MOST_AT_ONCE)
        timeline, texts = TimelineText(session.actors), []
        if passed := session.event_count - self._events_shown - new:
            texts.append(plain(f"... {passed:,} more: fumehood replay {session.id}", "dim"))
        for event in islice(session.events, len(session.events) - new, None):
            texts.append(plain(timeline.line(event).split("\n")[-2], _LOUD.get(event["kind"], "")))
        if texts:
            self._write(texts, scroll_end=self._body.is_vertical_scroll_end or not self._events_shown)
        self._events_shown = session.event_count

    def _replace(self, texts: Iterable[Text], if_none: str) -> None:
        """It keeps the reader's place."""
        shown = list(islice(texts, _MOST_LINES // 2)) or [Text(if_none, "dim")]
        if len(shown) == _MOST_LINES // 2:
            shown.append(Text("... and more, which `fumehood diff`, `show` and `inspect` list", "dim"))
        if shown != self._shown:
            self._shown, place = shown, self._body.scroll_y
            self._body.clear()
            self._write([each.copy() for each in shown], scroll_end=False)
            self._body.scroll_to(y=place, animate=False)

    async def _show_diff(self, session: WatchedSession) -> None:
        try:
            output = await fumehood(self._state, "diff", session.id)
        finally:
            self._is_diffing = False
        if self.session is session and _PAGES[self._page] == "diff":
            notes = [*output.notes, *[f"cut short; `fumehood diff {session.id}` has it all"] * output.is_cut]
            self._replace(
                [*(plain(each, "dim") for each in notes), *map(diff_line, output.lines)], "No change."
            )


def _denials(session: WatchedSession) -> Iterator[Text]:
    for denial in reversed(session.denials.values()):
        yield plain(f"{denial['denied']} {denial['target']} by {session.actors.actor(denial['by'])}", RED)
        yield plain(f"  rule: {denial['rule']}; {denial['hint']}")


def _changed_files(session: WatchedSession) -> Iterator[Text]:
    has_snapshot = session.header.get("snapshot")
    why = "Its supervisor died" if has_snapshot else "It runs without --snapshot"
    yield Text(f"{why}, so only the names of its changed files are known.", "dim")
    for path, is_new in session.files.paths.items():
        yield plain(f"{'new    ' if is_new else 'changed'} {path}", "green" * is_new)
