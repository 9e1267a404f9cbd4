"""Run a command under another kernel, in a QEMU guest that sees this machine's files.

    python -m tests.guests run 6.1 -- uname -r

QEMU is driven directly, not through virtme-ng: a small initramfs of our own needs no pty or udev, and can
give systemd a short list of units in place of the host's.
"""

from .catalog import GUESTS
from .errors import GuestError
from .qemu import run

__all__ = ["GUESTS", "GuestError", "run"]
