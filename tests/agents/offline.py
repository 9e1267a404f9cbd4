"""A network with loopback alone, so that a real agent can reach the mock model and nothing else."""

import os
import subprocess
from contextlib import contextmanager

from fumehood.linux import libc

CLONE_NEWNET = 0x40000000


@contextmanager
def offline():
    """Holds for this thread, and for the threads, processes and sockets that it makes meanwhile."""
    original = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        libc.unshare(CLONE_NEWNET)
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        yield
    finally:
        libc.setns(original, CLONE_NEWNET)
        os.close(original)
