"""The list of sessions."""

from rich.text import Text
from textual.widgets import DataTable

from fumehood.cli.watch import words
from fumehood.cli.watch.sessions import WatchedSession

_SCROLLBAR = 1


class SessionTable(DataTable[Text]):
    """The cursor stays on its session however the order changes."""

    def __init__(self) -> None:
        super().__init__(cursor_type="row", cell_padding=0, cursor_foreground_priority="renderable")
        self._listed: list[WatchedSession] = []
        self._widths: list[int] = []
        self._texts: list[list[Text]] = []

    @property
    def selected(self) -> WatchedSession | None:
        return self._listed[self.cursor_row] if self.cursor_row < len(self._listed) else None

    def on_resize(self) -> None:
        self.show(self._listed)

    def show(self, sessions: list[WatchedSession]) -> None:
        widths = words.widths_for((self.size.width or self.app.size.width) - _SCROLLBAR)
        rows = [words.cells(each, widths) for each in sessions]
        if (sessions, widths) == (self._listed, self._widths):
            for session, row, earlier in zip(sessions, rows, self._texts, strict=True):
                for column, cell, before in zip(words.COLUMNS, row, earlier, strict=True):
                    if (cell.plain, cell.style) != (before.plain, before.style):
                        self.update_cell(session.id, column, cell)
        else:
            selected = self.selected
            self.clear(columns=True)
            for column, width in zip(words.COLUMNS, widths, strict=True):
                self.add_column(words.fitted(column, Text(column), width), width=width, key=column)
            for session, row in zip(sessions, rows, strict=True):
                self.add_row(*row, key=session.id)
            self.move_cursor(row=sessions.index(selected) if selected in sessions else 0)
        self._listed, self._widths, self._texts = sessions, widths, rows
