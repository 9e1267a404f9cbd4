"""Runs the installed command, and kills one of its processes just before that one's Nth effect.

usage: crash_at.py client|monitor|supervisor|init N FUMEHOOD ARGUMENT...
"""

import os
import runpy
import signal
import sys

# Each by the line of forks that leads to it: the init is the monitor's second.
_FORKS = {"client": (), "monitor": (1,), "supervisor": (1, 1), "init": (1, 2)}
_EFFECTS = {
    *("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.fork", "os.posix_spawn", "os.truncate"),
    *("socket.bind", "socket.sendmsg"),
}


def main():
    _, victim, steps, *sys.argv = sys.argv
    line, forks, steps = (), 0, int(steps)

    def count_fork():
        nonlocal forks
        forks += 1

    def descend():
        nonlocal line, forks
        line, forks = (*line, forks), 0

    def on_event(event, arguments):
        nonlocal steps
        is_effect = event in _EFFECTS or (event == "open" and arguments[2] & os.O_WRONLY)
        if is_effect and line == _FORKS[victim] and (steps := steps - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)
            # The first process of a PID namespace cannot signal itself.
            os._exit(1)

    os.register_at_fork(before=count_fork, after_in_child=descend)
    sys.addaudithook(on_event)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
