"""Runs a command under strace, and reads which program opened which file."""

import os
import re
from typing import NamedTuple

_OPENS, _FORKS = ("open", "openat", "openat2", "creat"), ("fork", "vfork", "clone", "clone3")
_CALL = re.compile(r"(\w+)\((.*)\) += (\d+)(?:<(.*)>(?:\(deleted\))?)?")
_TEXT = r"(?:\\x[0-9a-f]{2})*"
_FLAGS = ("O_WRONLY", "O_RDWR", "O_CREAT", "O_PATH", "O_TMPFILE")


class Open(NamedTuple):
    argv: tuple[str, ...]
    flags: int
    path: str  # behind the descriptor


def traced(command, folder):
    """Each thread gets a file in `folder`, so no line is split. Strings are in hex, so none is ambiguous."""
    calls = ",".join(f"?{name}" for name in (*_OPENS, *_FORKS, "execve"))
    options = ("-ff", "-y", "-xx", "-qq", "-s4096", "--seccomp-bpf", "--successful-only", "--signal=none")
    return ["strace", *options, f"--trace={calls}", "-o", folder / "thread", *command]


def _text(escaped):
    return os.fsdecode(bytes.fromhex(escaped.replace("\\x", "")))


def _calls(file):
    for line in file.read_text().splitlines():
        match = _CALL.fullmatch(line)
        assert match, f"strace said: {line}"
        yield match.groups()


def _flags(call, arguments):
    words = ("O_WRONLY", "O_CREAT") if call == "creat" else re.findall(r"\w+", arguments)
    return sum(getattr(os, name) for name in _FLAGS if name in words)


def read_opens(folder):
    """The successful ones. A thread or a child belongs to its parent's program until it execs."""
    threads = {file.suffix[1:]: list(_calls(file)) for file in folder.iterdir()}
    children = {result for calls in threads.values() for call, _, result, _ in calls if call in _FORKS}
    (first,) = threads.keys() - children

    def follow(thread, argv):
        for call, arguments, result, path in threads[thread]:
            if call == "execve":
                argv = tuple(map(_text, re.findall(f'"({_TEXT})"', arguments)[1:]))
            elif call in _FORKS:
                yield from follow(result, argv)
            else:
                yield Open(argv, _flags(call, arguments), _text(path))

    return list(follow(first, ()))
