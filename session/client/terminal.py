"""The caller's terminal, as a client lends it to its command and takes it back.

A command that has both its input and its output there gets it at once. Any other gets it when it first
reads from it or sets its modes, which stops the command: until then a pager in the same pipeline keeps it.
"""

import errno
import os
import termios
from contextlib import suppress
from typing import Any

Modes = list[Any]


def open_controlling() -> int | None:
    try:
        return os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return None


def terminal_numbers(descriptors: dict[int, int]) -> list[int]:
    return sorted(number for number, each in descriptors.items() if os.isatty(each))


def modes_of(descriptor: int) -> Modes | None:
    """None once the terminal has been closed."""
    try:
        return termios.tcgetattr(descriptor)
    except termios.error:
        return None


def is_canonical(descriptor: int) -> bool:
    return bool((modes := modes_of(descriptor)) and modes[3] & termios.ICANON)


def set_modes(descriptor: int, modes: Modes | None) -> None:
    if modes:
        with suppress(termios.error):
            termios.tcsetattr(descriptor, termios.TCSADRAIN, modes)


class Terminal:
    """Lent as it is: the command becomes its foreground job, and the kernel does the rest."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._callers_modes: Modes | None = None
        self._commands_modes: Modes | None = None
        self.is_lent = False

    def is_gone(self) -> bool:
        return modes_of(self._descriptor) is None

    def is_line_by_line(self) -> bool:
        """Else a program edits a line there, or draws a screen."""
        return is_canonical(self._descriptor)

    def is_ours(self) -> bool:
        """Whether this process is in the foreground, or the terminal knows of no jobs."""
        try:
            return os.tcgetpgrp(self._descriptor) == os.getpgrp()
        except OSError as error:
            return error.errno == errno.ENOTTY and not self.is_gone()

    def lend(self) -> None:
        if not self.is_lent:
            self._callers_modes, self.is_lent = modes_of(self._descriptor), True
            set_modes(self._descriptor, self._commands_modes)

    def reclaim(self) -> None:
        """A shell mends the modes after a job that was killed, but it sees only an exit status of ours."""
        was_lent, self.is_lent = self.is_lent, False
        with suppress(OSError):
            # If the shell has gone on to its prompt, the terminal is no longer ours to take.
            if was_lent and (self.is_ours() or os.tcgetpgrp(self._descriptor) != os.getsid(0)):
                self._commands_modes = modes_of(self._descriptor)
                os.tcsetpgrp(self._descriptor, os.getpgrp())
                set_modes(self._descriptor, self._callers_modes)
