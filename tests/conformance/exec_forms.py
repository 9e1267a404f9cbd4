"""Runs in a session: execs with each argv in the given file, and then in each unusual way."""

import ast
import ctypes
import os
import sys
import threading

SHELL = os.path.realpath("/bin/sh")
REWRITER = """
import ctypes
start, end = map(int, open("/proc/self/stat").read().split()[47:49])
ctypes.memset(start, ord("#"), end - start - 1)
print("shown as:", open("/proc/self/cmdline").read())
"""


def from_thread(argv):
    threading.Thread(target=os.execv, args=(SHELL, argv)).start()
    threading.Event().wait()


def from_descriptor(argv):
    os.execve(os.open(SHELL, os.O_RDONLY), argv, {})


def from_folder(argv):
    folder, name = os.path.split(SHELL)
    words = (ctypes.c_char_p * (len(argv) + 1))(*map(os.fsencode, argv))
    ctypes.CDLL(None).execveat(os.open(folder, os.O_PATH), name.encode(), words, (ctypes.c_char_p * 1)(), 0)


def from_memory(argv):
    copy = os.memfd_create("shell-copy")
    with open(SHELL, "rb") as shell:
        os.write(copy, shell.read())
    os.execve(copy, argv, {})


def spawn(program, argv):
    assert os.waitpid(os.posix_spawn(program, argv, {}), 0)[1] == 0


with open(sys.argv[1]) as lists:
    for argv in ast.literal_eval(lists.read()):
        spawn("/bin/true", argv)
for way in (from_thread, from_descriptor, from_folder, from_memory):
    if os.fork() == 0:
        way([way.__name__.removeprefix("from_"), "-c", "exit 7"])
        os._exit(1)
    os.wait()
spawn(sys.executable, ["rewriter", "-I", "-S", "-c", REWRITER, "truth"])
