"""The keywords. Each of a session's is a flag of `fumehood run`, whose parser then judges it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, TypedDict

from fumehood.base.text import closest

StrPath = str | os.PathLike[str]
Paths = StrPath | Sequence[StrPath]
Words = str | Sequence[str]
Stream = int | IO[Any] | None


class Grants(TypedDict, total=False):
    allow_write: Paths
    allow_read: Paths
    allow_socket: Paths
    only_exec: Paths
    only_host: Words


class _Flags(Grants, total=False):
    roots: Paths
    presets: Words
    policy: Paths
    no_saved: bool
    deny_write: Paths
    deny_read: Paths
    hide_home: bool
    private_tmp: bool
    deny_socket: Paths
    deny_exec: Paths
    deny_command: Words
    ask_command: Words
    ask_hosts: bool
    no_network: bool
    stand_in_range: str
    private_net: bool
    publish: int | str | Sequence[int | str]
    host_port: int | Sequence[int]
    docker: StrPath
    scrub_env: bool
    keep_env: Words
    max_execs: int
    max_memory: int | str
    max_cpus: float
    max_processes: int
    ask_timeout: float | str
    unattended: bool
    record_reads: str
    watch_read: Paths
    coarse_feedback: bool
    audit: bool
    snapshot: bool
    notify: str
    notify_secrets: bool
    name: str | None
    profile: str
    label: Mapping[str, str]
    backend: str
    max_log: int | str
    user: str | None
    state_dir: StrPath | None


class _Surroundings(TypedDict, total=False):
    cwd: StrPath | None
    env: Mapping[str, str] | None
    timeout: float | None


class SessionOptions(_Flags, _Surroundings, total=False):
    keep: bool


class CommandOptions(_Surroundings, total=False):
    input: bytes | str | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    capture_output: bool
    text: bool
    encoding: str | None
    errors: str | None
    on_stdout: Callable[[Any], object] | None
    on_stderr: Callable[[Any], object] | None
    shell: bool
    executable: StrPath | None
    check: bool


class RunOptions(_Flags, CommandOptions, total=False):
    fail_on: Words


_FLAGS = {"roots": "--root", "presets": "--preset"}
_OF_A_START = {*_Flags.__annotations__, "timeout", "keep", "fail_on"}


def check_keywords(given: Mapping[str, object], known: type) -> None:
    for name in given.keys() - known.__annotations__.keys():
        # One that is a keyword elsewhere is not misspelt.
        is_misspelt = name not in RunOptions.__annotations__ | SessionOptions.__annotations__
        meant = closest(name, known.__annotations__) if is_misspelt else None
        raise TypeError(f"this call takes no keyword '{name}'" + f"; did you mean '{meant}'?" * bool(meant))


def listed(value: object) -> list[object]:
    if isinstance(value, Mapping):
        return [f"{name}={text}" for name, text in value.items()]
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]


def flags_of(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if name in _OF_A_START and value is not None and value is not False:
            flag = _FLAGS.get(name) or f"--{name.replace('_', '-')}"
            for each in () if value is True else listed(value):
                yield f"{flag}={os.fsdecode(each) if isinstance(each, os.PathLike | bytes) else each}"
            yield from [flag] * (value is True)
