"""This process's descriptors. `run` asks before it calls the service, so this imports next to nothing."""

import os


def inherited_descriptors() -> list[int]:
    """Python opens all its own as close-on-exec."""
    found = []
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            if os.get_inheritable(number):
                found.append(number)
        except OSError:
            continue
    return found
