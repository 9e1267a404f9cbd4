"""The view: its layout, its keys, and what each does to a session."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from rich.text import Text
from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.events import Key
from textual.widgets import Footer, Static
from textual.worker import WorkerFailed

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.text import command_line, counted
from fumehood.cli.watch import words
from fumehood.cli.watch.ask_panel import AskPanel
from fumehood.cli.watch.commands import fumehood
from fumehood.cli.watch.detail import Detail
from fumehood.cli.watch.dialogs import Choose, Confirm, Reply
from fumehood.cli.watch.grants import Grant, grant_for
from fumehood.cli.watch.sessions import Sessions, WatchedSession
from fumehood.cli.watch.table import SessionTable
from fumehood.cli.watch.words import RED, lines, plain
from fumehood.protocol import control, envelope
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.messages import WaitingAsk

_POLL_SECONDS, _CATCH_UP_SECONDS, _NOTICE_SECONDS = 0.4, 0.05, 10
_ON_ASKS = ("approve", "approve_for_session", "refuse", "reply", "read_ask")


class WatchApp(App[None]):
    CSS_PATH = "watch.tcss"
    AUTO_FOCUS = "SessionTable, OptionList, VerticalScroll"
    VERTICAL_BREAKPOINTS = [(0, "-low"), (19, "-tall")]  # noqa: RUF012 - Textual's own declaration
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "approve", "approve"),
        Binding("A", "approve_for_session", "always"),
        Binding("r", "refuse", "refuse"),
        Binding("t", "reply", "tell"),
        Binding("v", "read_ask", show=False),
        Binding("enter", "open", "open", key_display="enter", priority=True),
        Binding("escape", "back", "back"),
        Binding("g", "grant", "grant"),
        Binding("s", "stop", "stop"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("ctrl+z", "suspend_process", show=False, priority=True),
    ]

    def __init__(self, state: StateFolder, opened: str | None, sudo_user: str | None) -> None:
        """Raises FumehoodError if the state folder is closed."""
        super().__init__()
        self.failure: Exception | None = None
        self._state, self._sudo_user, self._sessions = state, sudo_user, Sessions(state)
        self._first = self._sessions.add(opened) if opened else None
        self._sessions.poll()
        self._fetching: set[str] = set()
        self._headline, self._about, self._notice = (
            Static(id=each) for each in ("headline", "about", "notice")
        )
        self._table, self._detail, self._asks = SessionTable(), Detail(state), AskPanel()
        self._texts: dict[Static, Text] = {}
        self._pointed_at: WatchedSession | None = None
        self._notices = 0

    def compose(self) -> ComposeResult:
        yield from (self._headline, self._table, self._detail, self._about, self._asks, self._notice)
        yield Footer()

    def on_mount(self) -> None:
        self._detail.display = self._notice.display = False
        self._show()
        if self._first:
            self._open(self._first)
        self._poll()

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback, with the values of the locals."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self.failure = cause if isinstance(cause, Exception) else error
        self.exit()

    @property
    def _selected(self) -> WatchedSession | None:
        return self._detail.session or self._table.selected

    def _poll(self) -> None:
        if self._sessions.poll():
            self._show()
        self._detail.keep_up()
        for session in self._sessions.by_id.values():
            if session.has_ask_news and session.summary.is_live and session.id not in self._fetching:
                session.has_ask_news = False
                self._fetching.add(session.id)
                self._fetch_asks(session)
        is_behind = any(each.is_behind for each in self._sessions.by_id.values())
        self.set_timer(_CATCH_UP_SECONDS if is_behind else _POLL_SECONDS, self._poll)

    @work
    async def _fetch_asks(self, session: WatchedSession) -> None:
        """The log has only a redacted start of each, and a person must see all of what they approve."""
        known = {ask["id"] for ask in session.asks}
        try:
            asks = await asyncio.to_thread(control.waiting_asks, self._state, session.id)
            session.asks = asks if session.summary.is_live else []
        except control.GoneError:
            session.asks = []
        except FumehoodError as error:
            session.has_ask_news = isinstance(error, control.NoAnswerError)
            self._say(error.cause, is_bad=True)
        self._fetching.discard(session.id)
        if any(ask["id"] not in known for ask in session.asks):
            self.bell()
        self._show()

    def _update(self, widget: Static, text: Text) -> None:
        if self._texts.get(widget) != text:
            self._texts[widget] = text
            widget.update(text)

    def _show(self) -> None:
        ordered = self._sessions.in_order()
        self._table.show(ordered)
        self._update(self._headline, words.headline(self._sessions))
        self._asks.choose(ordered)
        self._show_selected()

    def _show_selected(self) -> None:
        if session := self._selected:
            self._update(self._about, lines(words.about(session, self._sessions)))
        else:
            self._update(
                self._about, Text("No session is live. One shows here once `fumehood run` starts it.")
            )
        if session is not self._pointed_at:
            self._pointed_at = session
            self._asks.choose(self._sessions.in_order(), pointed_at=session)
            self.refresh_bindings()

    def on_data_table_row_highlighted(self) -> None:
        self._show_selected()

    def on_data_table_row_selected(self) -> None:
        self.action_open()

    def _say(self, text: str, *, is_bad: bool = False) -> None:
        self._notices = number = self._notices + 1
        self._notice.display = True
        self._notice.update(plain(text, RED if is_bad else "green"))
        self.set_timer(_NOTICE_SECONDS, partial(self._take_notice_down, number))

    def _take_notice_down(self, number: int) -> None:
        if number == self._notices:
            self._notice.display = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        shown, is_open = self._asks.shown, self._detail.session is not None
        if action in _ON_ASKS:
            return shown is not None and (action != "approve_for_session" or shown[1]["kind"] == "host")
        if action in ("open", "grant", "stop") and (not self._selected or len(self.screen_stack) > 1):
            return False
        return {"open": not is_open, "back": is_open}.get(action, True)

    def _open(self, session: WatchedSession) -> None:
        self._table.display, self._detail.display = False, True
        self._detail.open(session)
        self._show_selected()

    def action_open(self) -> None:
        if self._selected:
            self._open(self._selected)

    async def action_back(self) -> None:
        self._table.display, self._detail.display, self._detail.session = True, False, None
        self._table.focus()
        self._show_selected()

    @work
    async def _act(self, request: Callable[[], str]) -> None:
        try:
            self._say(await asyncio.to_thread(request))
        except (FumehoodError, OSError) as failure:
            self._say(f"{explain(failure).cause}. {explain(failure).fix}", is_bad=True)

    def _decide(
        self, ask: WaitingAsk, decision: str, answer: str | None = None, *, lasts: bool = False
    ) -> None:
        def request() -> str:
            session = ask["session"]
            control.decide(
                self._state, session, ask["id"], decision, answer, self._sudo_user, for_session=lasts
            )
            return f"{decision}{' for the session' * lasts}: {ask['what']}"

        self._act(request)

    def on_key(self, event: Key) -> None:
        self._asks.note_key(event.key, event.time)

    def _ask_at_hand(self) -> tuple[WatchedSession, WaitingAsk] | None:
        if self._asks.is_key_held:
            return None
        if self._asks.is_too_new:
            self._say("This is another ask than a moment ago. Read it, and press the key again.", is_bad=True)
            return None
        return self._asks.shown

    def action_approve(self, *, lasts: bool = False) -> None:
        if self._asks.is_cut:
            self.action_read_ask(lasts=lasts)
        elif shown := self._ask_at_hand():
            self._decide(shown[1], "approved", lasts=lasts)

    def action_approve_for_session(self) -> None:
        self.action_approve(lasts=True)

    def action_refuse(self) -> None:
        if shown := self._ask_at_hand():
            self._decide(shown[1], "refused")

    @work
    async def action_read_ask(self, *, lasts: bool = False) -> None:
        if shown := self._asks.shown:
            text = lines([Text("Approve this?", "bold"), words.ask_text(*shown)])
            if await self.push_screen_wait(Confirm(text)):
                self._decide(shown[1], "approved", lasts=lasts)

    @work
    async def action_reply(self) -> None:
        if shown := self._asks.shown:
            is_question = shown[1]["kind"] == "question"
            prompt = "Type your answer, and press Enter" if is_question else "Type why; Enter then refuses it"
            if text := await self.push_screen_wait(Reply(words.ask_text(*shown), prompt)):
                self._decide(shown[1], "answered" if is_question else "refused", text)

    def _grant(self, session: WatchedSession, grant: Grant) -> str:
        if grant.field == "only_hosts" and not session.header.get("has_names"):
            raise envelope.outdated_session()
        return "; ".join(
            control.grant(self._state, session.id, {grant.field: [grant.value]}, self._sudo_user)
        )

    @work
    async def action_grant(self) -> None:
        if not (session := self._selected):
            return
        denials = {grant: each for each in session.denials.values() if (grant := grant_for(each))}
        if not (grants := list(reversed(denials))) or not session.summary.is_live:
            why = "no denial's hint names a grant; open it and press 4 for the hints"
            self._say(f"{session.name}: {why if session.summary.is_live else 'it is not live'}", is_bad=True)
            return
        choices = [(plain(each.flag), words.grant_text(each, denials[each])) for each in grants]
        title = plain(f"Widen {session.name}? Choose with the arrow keys, and press y.", "bold")
        if (chosen := await self.push_screen_wait(Choose(title, choices))) is not None:
            self._act(partial(self._grant, session, grants[chosen]))

    @work
    async def action_stop(self) -> None:
        if not (session := self._selected):
            return
        if not session.is_uncleared:
            self._say(f"{session.name} has ended")
            return
        count = counted(len(session.pids()), "process", "processes")
        question = plain(f"Stop {session.name}, and end its {count}?", "bold")
        if "attached" in session.header:
            question = plain(f"Detach {session.name}, and leave its {count} running?", "bold")
        facts = f"session {session.id} in {session.place}", command_line(session.summary.command)
        if await self.push_screen_wait(Confirm(lines([question, *map(plain, facts)]))):
            self._say(f"stopping {session.name}")
            notes = (await fumehood(self._state, "stop", session.id)).notes
            self._say(" ".join(notes), is_bad=len(notes) != 1)
