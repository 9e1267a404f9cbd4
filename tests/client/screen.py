"""An interactive bash on a real terminal, in a tmux server of the test's own."""

import os
import re
import subprocess
import time

from tests.lab import wait_for
from tests.machine import PATIENCE

PROMPT = r"status (\d+)> "


class Screen:
    def __init__(self, lab, variables, prefix=(), uid=0):
        self._lab = lab
        self._transcript = lab.top / "transcript"
        self._transcript.touch()
        self._seen = 0
        self._is_open = True
        environment = lab.environment | {"TERM": "vt100", "PS1": "status $?> ", "HISTFILE": ""} | variables
        shell = ["env", "-i", *(f"{name}={value}" for name, value in environment.items()), *prefix]
        # Through a second env, since a shell that is not interactive drops PS1. -b reports a stop at once.
        shell += ["env", "PS1=status $?> ", "bash", "--norc", "--noprofile", "-i", "-b"]
        self.name = self._tmux(
            *("new-session", "-d", "-x", "100", "-y", "40", "-P", "-F", "#{pane_tty}", *shell),
            *(";", "pipe-pane", f"cat >> {self._transcript}"),
        ).strip()
        # As login does.
        os.chown(self.name, uid, -1)
        self.status()

    def _tmux(self, *arguments):
        command = ["tmux", "-S", self._lab.top / "tmux", "-f", "/dev/null", *arguments]
        options = {"cwd": self._lab.root, "env": self._lab.environment, "stdin": subprocess.DEVNULL}
        return subprocess.check_output(command, text=True, timeout=PATIENCE, **options)

    def type(self, line):
        self._tmux("send-keys", "-l", f"{line}\r")

    def press(self, key):
        self._tmux("send-keys", key)

    def resize(self, columns, rows):
        self._tmux("resize-window", "-x", str(columns), "-y", str(rows))
        # tmux takes its time.
        wait_for(lambda: self._size() == (columns, rows), "the new size")

    def _size(self):
        terminal = os.open(self.name, os.O_RDONLY | os.O_NOCTTY)
        try:
            return tuple(os.get_terminal_size(terminal))
        finally:
            os.close(terminal)

    def picture(self):
        """What is on the screen now."""
        return self._tmux("capture-pane", "-p")

    def tell(self, variable):
        return self._tmux("display-message", "-p", f"#{{{variable}}}").strip()

    def text(self):
        return self._transcript.read_bytes().decode(errors="replace")

    def expect(self, pattern):
        """Waits for it in what has appeared since the last match."""
        deadline = time.monotonic() + PATIENCE
        while not (match := re.compile(pattern).search(self.text(), self._seen)):
            assert time.monotonic() < deadline, f"no {pattern!r} after {self._seen} in:\n{self.text()}"
            time.sleep(0.01)
        self._seen = match.end()
        return match

    def status(self):
        """Waits for the next prompt."""
        return int(self.expect(PROMPT)[1])

    def run(self, line):
        """Returns the status, and all that appeared before the next prompt."""
        start = self._seen
        self.type(line)
        return self.status(), self.text()[start : self._seen]

    def close(self):
        """As when a window is closed."""
        if self._is_open:
            self._is_open = False
            self._tmux("kill-server")
