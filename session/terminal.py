"""The client's side of a command's terminal: it lends its own, or relays to the command's pty."""

import os
import termios
import tty
from contextlib import suppress
from typing import Any

from fumehood.base.files import write_all

_CHUNK = 1 << 16
_LAST_READS = 64
_LOCAL_MODES, _OUTPUT_MODES = 3, 1


class ControllingTerminal:
    def __init__(self) -> None:
        try:
            self._descriptor: int | None = os.open("/dev/tty", os.O_RDWR)
        except OSError:
            self._descriptor = None

    def exists(self) -> bool:
        return self._descriptor is not None

    def is_ours(self) -> bool:
        """Whether this process is in the foreground."""
        try:
            return self._descriptor is not None and os.tcgetpgrp(self._descriptor) == os.getpgrp()
        except OSError:
            return False

    def take_back(self) -> None:
        if self._descriptor is not None:
            with suppress(OSError):
                os.tcsetpgrp(self._descriptor, os.getpgrp())


class Relay:
    """Copies between the caller's terminal and the command's pty."""

    def __init__(self, master: int, terminals: list[int], controlling: ControllingTerminal) -> None:
        self._master: int | None = master
        self._controlling = controlling
        self._input = 0 if 0 in terminals else None
        self._output = next((number for number in (1, 2) if number in terminals), terminals[0])
        # In a pipeline another program may want the terminal's modes, so input stays line by line.
        self._wants_raw = {0, 1} <= set(terminals)
        self._saved_modes: list[Any] | None = None
        self._typed = b""
        os.set_blocking(master, False)
        if not self._wants_raw:
            modes = termios.tcgetattr(master)
            modes[_LOCAL_MODES] &= ~termios.ECHO
            modes[_OUTPUT_MODES] &= ~termios.OPOST
            termios.tcsetattr(master, termios.TCSANOW, modes)

    def _may_read(self) -> bool:
        return self._input is not None and (self._controlling.is_ours() or not self._controlling.exists())

    def engage(self) -> None:
        """Call it at the start, and whenever the job may have come to the foreground or changed size."""
        with suppress(termios.error):
            if self._master is not None:
                termios.tcsetwinsize(self._master, termios.tcgetwinsize(self._output))
            if self._wants_raw and self._saved_modes is None and self._may_read():
                self._saved_modes = termios.tcgetattr(0)
                tty.setraw(0, termios.TCSADRAIN)

    def release(self) -> None:
        # Bounded, since what stays in a kept session may never stop writing.
        for _ in range(_LAST_READS):
            if not self._copy_output():
                break
        if self._saved_modes is not None:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, self._saved_modes)
            self._saved_modes = None

    def readable(self) -> list[int]:
        if self._master is None:
            return []
        return [self._master, 0] if self._may_read() and not self._typed else [self._master]

    def writable(self) -> list[int]:
        return [self._master] if self._master is not None and self._typed else []

    def pump(self, ready: set[int]) -> None:
        if self._master in ready:
            self._copy_output()
        if self._input in ready:
            self._read_input()
        if self._typed and self._master is not None:
            with suppress(OSError):
                self._typed = self._typed[os.write(self._master, self._typed) :]

    def _read_input(self) -> None:
        try:
            self._typed = os.read(0, _CHUNK)
        except OSError:
            self._typed = b""
        if not self._typed:
            # Ctrl-D on a line of its own, or a terminal that has gone.
            self._typed, self._input = b"\x04", None

    def _copy_output(self) -> bool:
        if self._master is None:
            return False
        try:
            data = os.read(self._master, _CHUNK)
        except BlockingIOError:
            return False
        except OSError:
            self._master = None
            return False
        with suppress(OSError):
            write_all(self._output, data)
        return bool(data)
