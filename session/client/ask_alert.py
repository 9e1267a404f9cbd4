"""Tells the person at a session's own terminal that an ask waits, and leaves the agent's screen alone."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.text import counted, printable
from fumehood.protocol import envelope

if TYPE_CHECKING:
    from fumehood.protocol.control import SupervisorChannel
    from fumehood.protocol.messages import AskNews

_BELL, _SAVE_TITLE, _RESTORE_TITLE = "\a", "\x1b[22;0t", "\x1b[23;0t"
# These would print the sequences for a title as text.
_PLAIN_TERMINALS = ("", "dumb", "linux", "vt100", "vt102", "vt220")
_MAX_NEWS = 64 << 10


class AskAlert:
    def __init__(self, supervisor: SupervisorChannel, screen: int, kind: str) -> None:
        """`kind` is the value of TERM."""
        self._screen, self._has_title = screen, kind not in _PLAIN_TERMINALS
        self._known: set[str] = set()
        self.news, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            supervisor.send({"kind": "subscribe"}, [theirs.fileno()])

    def show_news(self, *, takes_lines: bool) -> bool:
        """False once the supervisor has gone. A program that draws its own screen takes no lines."""
        data = self.news.recv(_MAX_NEWS)
        self.show(
            cast("AskNews", envelope.decode(data)[0])["waiting"] if data else [], takes_lines=takes_lines
        )
        return bool(data)

    def show(self, waiting: list[tuple[str, str]], *, takes_lines: bool = False) -> None:
        new = [(name, what) for name, what in waiting if name not in self._known]
        text = _BELL if new else ""
        if self._has_title and waiting:
            words = f"fumehood: {counted(len(waiting), 'ask waits', 'asks wait')}; see `fumehood watch`"
            # The last is a desktop notification, where the terminal has those.
            text += (
                _SAVE_TITLE * (not self._known)
                + f"\x1b]2;{words}\x1b\\"
                + f"\x1b]9;{words}\x1b\\" * bool(new)
            )
        elif self._has_title and self._known:
            text += _RESTORE_TITLE
        for name, what in new if takes_lines else ():
            text += f"\r\nfumehood: ask {name} waits: {printable(what)}"
            text += "\r\n  Decide it in another terminal, with `fumehood watch` or `fumehood asks`.\r\n"
        self._known = {name for name, _ in waiting}
        if text:
            with suppress(OSError):
                os.write(self._screen, text.encode())
