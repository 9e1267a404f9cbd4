"""The waiting ask that the keys would decide."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from textual.widgets import Static

from fumehood.cli.watch.sessions import WatchedSession
from fumehood.cli.watch.words import ask_text

if TYPE_CHECKING:
    from fumehood.protocol.messages import WaitingAsk

_READING_SECONDS = 0.5
_REPEAT_SECONDS = 0.7  # X waits 0.66 s before the first repeat


class AskPanel(Static):
    """A newer ask never takes the place of the one that a person is reading."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: tuple[WatchedSession, WaitingAsk] | None = None
        self._lost_at = 0.0
        self._pressed_at: dict[str, float] = {}
        self.is_key_held = False
        self.display, self.border_title = False, "a, r and t decide this ask"

    @property
    def is_too_new(self) -> bool:
        """A key may still be meant for the one before it."""
        return time.monotonic() < self._lost_at + _READING_SECONDS

    def note_key(self, key: str, read_at: float) -> None:
        """A key that is held down decides one ask, and not each that follows, however late it is handled."""
        self.is_key_held = read_at < self._pressed_at.get(key, 0.0) + _REPEAT_SECONDS
        self._pressed_at = {key: read_at}

    @property
    def is_cut(self) -> bool:
        return self.get_content_height(self.size, self.app.size, self.size.width) > self.size.height

    def choose(self, sessions: list[WatchedSession], *, pointed_at: WatchedSession | None = None) -> None:
        waiting = {ask["id"]: (session, ask) for session in sessions for ask in session.asks}
        earlier = self.shown[1]["id"] if self.shown else None
        if pointed_at and pointed_at.asks and not (earlier in waiting and waiting[earlier][0] is pointed_at):
            self.shown = pointed_at, pointed_at.asks[0]
        elif earlier not in waiting:
            self.shown = next(iter(waiting.values()), None)
        if earlier and earlier not in waiting:
            self._lost_at = time.monotonic()
        if (self.shown[1]["id"] if self.shown else None) != earlier:
            self.display = bool(self.shown)
            self.update(ask_text(*self.shown) if self.shown else "")
            self.call_after_refresh(self.on_resize)
            self.refresh_bindings()

    def on_resize(self) -> None:
        self.border_subtitle = "there is more: v shows it all" if self.shown and self.is_cut else ""
