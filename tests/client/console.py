"""A command for terminal tests. It tells of each signal, and does what each line of input says."""

import fcntl
import os
import signal
import sys
import termios
import tty

counts = dict.fromkeys((signal.SIGINT, signal.SIGCONT, signal.SIGWINCH), 0)


def say(text):
    os.write(1, f"[{text}]\n".encode())


def on_signal(number, _frame):
    counts[number] += 1
    columns, rows = os.get_terminal_size(0)
    say(f"{signal.Signals(number).name} at {columns}x{rows}")


def type_into_terminal():
    try:
        fcntl.ioctl(0, termios.TIOCSTI, b"#")
    except OSError as error:
        return error.errno
    return 0


for number in counts:
    signal.signal(number, on_signal)
say("started at {}x{}".format(*os.get_terminal_size(0)))
for line in map(str.strip, sys.stdin):
    if line == "inject":
        say(f"errno {type_into_terminal()}")
    elif line == "reopen":
        for path in ("/dev/stderr", "/dev/tty", os.ttyname(0)):
            with open(path, "w") as terminal:
                terminal.write("again ")
    elif line == "pty":
        master, terminal = os.openpty()
        with open(os.ttyname(terminal), "w") as reopened:
            reopened.write("through")
        say(f"pty gave {os.read(master, 100).decode()}")
    elif line == "crash":
        tty.setraw(0)
        os.kill(os.getpid(), signal.SIGKILL)
    say(f"read {line} after {counts[signal.SIGINT]} interrupts")
sys.exit(7)
