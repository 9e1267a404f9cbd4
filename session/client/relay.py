"""Copies between the caller's terminal and a pty of the command's own.

Whoever holds a terminal can read what is typed there, for as long as they live. So the caller's stays out
of a session that may outlast the command, or that is another user's.
"""

import os
import termios
import tty
from contextlib import suppress

from fumehood.linux.signals import wait_for
from fumehood.session.client.terminal import Terminal, is_canonical, modes_of, set_modes

_CHUNK = 1 << 16
_LAST_READS = 64


class Relay(Terminal):
    def __init__(self, master: int, keyboard: int, screen: int, *, is_piped: bool) -> None:
        """In a pipeline others write to the terminal too, so it goes on processing their output and ours."""
        super().__init__(keyboard)
        self._master: int | None = master
        self._screen = screen
        self._is_piped = is_piped
        self._was_lent = False
        self._typed = b""
        self._copy_modes()
        self.resize()

    def _copy_modes(self) -> None:
        if self._master is not None and (modes := modes_of(self._descriptor)):
            if self._is_piped:
                modes[tty.OFLAG] &= ~termios.OPOST
            set_modes(self._master, modes)

    def is_line_by_line(self) -> bool:
        return (
            is_canonical(self._master)
            if self._master is not None and self.is_lent
            else super().is_line_by_line()
        )

    def resize(self) -> None:
        if self._master is not None:
            with suppress(termios.error):
                termios.tcsetwinsize(self._master, termios.tcgetwinsize(self._screen))

    def lend(self) -> None:
        # A job that started in the background saw the modes of the shell's line editor.
        if not self._was_lent:
            self._copy_modes()
        if not self.is_lent:
            self._callers_modes = modes_of(self._descriptor)
            self._take_typed_lines()
        self.is_lent = self._was_lent = True
        self.resize()
        with suppress(termios.error):
            tty.setraw(self._descriptor, termios.TCSADRAIN)
        if self._is_piped and self._callers_modes and (modes := modes_of(self._descriptor)):
            modes[tty.OFLAG] = self._callers_modes[tty.OFLAG]
            set_modes(self._descriptor, modes)

    def _take_typed_lines(self) -> None:
        """The change to raw mode would turn a Ctrl-D that was typed ahead into a NUL."""
        modes = self._callers_modes
        if not modes or not modes[tty.LFLAG] & termios.ICANON:
            return
        with suppress(OSError):
            while wait_for([self._descriptor], 0) and not self.is_gone():
                line = os.read(self._descriptor, _CHUNK)
                self._typed += line if line.endswith(b"\n") else line + modes[tty.CC][termios.VEOF]

    def reclaim(self) -> None:
        # Bounded, since what stays in a kept session may never stop writing.
        for _ in range(_LAST_READS):
            if not self._copy_output():
                break
        if self.is_lent and self.is_ours():
            set_modes(self._descriptor, self._callers_modes)
        self.is_lent = False

    def close(self) -> None:
        if self._master is not None:
            os.close(self._master)
        self._master, self.is_lent = None, False

    def readable(self) -> list[int]:
        if self._master is None:
            return []
        return [self._master, self._descriptor] if self.is_lent and not self._typed else [self._master]

    def writable(self) -> list[int]:
        return [self._master] if self._master is not None and self._typed else []

    def pump(self, ready: set[int]) -> None:
        if self._master in ready:
            self._copy_output()
        if self._descriptor in ready:
            self._read_input()
        if self._typed and self._master is not None:
            with suppress(OSError):
                self._typed = self._typed[os.write(self._master, self._typed) :]

    def _read_input(self) -> None:
        try:
            self._typed = os.read(self._descriptor, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            # Someone has put this job in the background.
            self.is_lent = False

    def _copy_output(self) -> bool:
        if self._master is None:
            return False
        try:
            data = os.read(self._master, _CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            os.close(self._master)
            self._master = None
            return False
        self._show(data)
        return bool(data)

    def _show(self, data: bytes) -> None:
        with suppress(OSError):
            while data:
                try:
                    data = data[os.write(self._screen, data) :]
                except BlockingIOError:
                    # Another program has left the terminal non-blocking.
                    wait_for((), None, [self._screen])
