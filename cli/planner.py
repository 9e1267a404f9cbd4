"""The first half of a member's `run`, in a process that the service has ready. It runs as that member.

Root believes it no more than it would the client. delegation.py is the other end.
"""

from __future__ import annotations

import fcntl
import importlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import explain
from fumehood.cli import delegation
from fumehood.cli.commands.run import parse, start_session
from fumehood.cli.invocation import Invocation, Parser
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.linux import libc
from fumehood.linux.identity import Identity, become
from fumehood.linux.mount_table import MountTable
from fumehood.linux.procfs import parse_environment
from fumehood.linux.signals import wait_for
from fumehood.protocol import envelope
from fumehood.protocol.channel import Channel
from fumehood.service.requests import MAX_REQUEST
from fumehood.session.client.caller import Caller

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Delegate, PlanFor, PlannerReady, PlannerToClient

    _ClientChannel = Channel[PlannerToClient, Delegate]
    _HandlerChannel = Channel[Delegate, PlanFor]

_FOR_ALL = (
    *("session.client.launch", "session.client.connection", "enforce.resolve.link_targets"),
    *("enforce.resolve.provision", "policy.spelling"),
)
# These take longer, and wait until no client seems to be coming.
_FOR_FILES = ("policy.sources.preset_files", "session.client.saved", "policy.sources.validation")
_QUIET_SECONDS = 0.5
_REQUEST_SECONDS = 60
# Those beneath are kept for the caller's, so that /dev/fd/N, by any spelling, leads where the caller means.
_FIRST_OWN_DESCRIPTOR = 512


class _Request(NamedTuple):
    script: str
    arguments: list[str]
    caller: Caller
    folder: int


def _warm_up(handler: _HandlerChannel) -> None:
    for name in _FOR_ALL:
        importlib.import_module(f"fumehood.{name}")
    # For the patterns that these compile.
    with suppress(Exception):
        _, request = parse(Parser("run", "run"), _invocation(["run", "--", "true"], _nobody()))
        rules = request.rules._replace(roots=("/usr/share",))
        Resolver({}, "/nowhere", os.getuid(), MountTable.read()).resolve([rules], (), "/nowhere")
    for name in _FOR_FILES:
        if not wait_for([handler.fileno()], _QUIET_SECONDS):
            importlib.import_module(f"fumehood.{name}")


def _nobody() -> Caller:
    return Caller(Identity("", os.getuid(), os.getgid(), ()), {}, 0, [], {}, [], 0)


def _invocation(arguments: list[str], caller: Caller) -> Invocation:
    invocation = Invocation(arguments)
    invocation.caller = caller
    return invocation


def _moved_aside(descriptor: int) -> int:
    moved = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_OWN_DESCRIPTOR)
    os.close(descriptor)
    return moved


def prepare(handler: _HandlerChannel, handler_pid: int) -> Callable[[], object]:
    _warm_up(handler)
    task, descriptors = handler.receive_with_descriptors()
    if task["kind"] != "plan-for":
        return bool
    become(user := Identity(*task["user"][:3], tuple(task["user"][3])))
    # Only now, since a change of user resets both.
    libc.prctl(libc.PR_SET_DUMPABLE, 0)
    libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != handler_pid:
        return bool
    client: _ClientChannel = Channel.adopt(_moved_aside(descriptors[0]))
    to_root = socket.socket(fileno=_moved_aside(handler.socket.detach()))
    return partial(_serve, client, to_root, user, task["pid"], task["state_folder"])


def _receive(client: _ClientChannel, user: Identity, pid: int) -> _Request | None:
    """None if it is not for this planner. Only a request made after root's check can know the ticket."""
    client.socket.settimeout(_REQUEST_SECONDS)
    client.max_message = MAX_REQUEST
    ready: PlannerReady = {"kind": "planner", "ticket": os.urandom(6).hex()}
    client.send(ready)
    body, received = client.receive_bytes()
    folder, *descriptors = map(_moved_aside, received)
    ticket, installation, mask, numbers, count, script, *words = os.fsdecode(bytes(body)).split("\0")
    if (client.sender_pid, ticket.encode()) != (pid, envelope.encode(ready)):
        return None
    environment = parse_environment("\0".join(words[int(count) :]))
    handed = dict(zip(map(int, numbers.split()), descriptors, strict=True))
    caller = Caller(user, environment, int(mask), [], handed, [], pid)
    is_ours = installation == delegation.installation() and max(handed, default=0) < _FIRST_OWN_DESCRIPTOR
    return _Request(script, words[: int(count)], caller, folder) if is_ours else None


def _stand_in(request: _Request) -> None:
    """Takes on all of the client's process that a plan depends on."""
    os.fchdir(request.folder)
    os.umask(request.caller.umask)
    os.environ.clear()
    os.environ.update(request.caller.environment)
    sys.argv[0] = request.script
    for number, descriptor in request.caller.descriptors.items():
        os.dup2(descriptor, number)


def _end_with(client: socket.socket) -> None:
    """It sends nothing more, so the signal comes when it has gone."""
    fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(client, fcntl.F_SETFL, fcntl.fcntl(client, fcntl.F_GETFL) | os.O_ASYNC)
    if wait_for([client.fileno()], 0):
        signal.raise_signal(signal.SIGIO)


def _asks_for_help(arguments: list[str]) -> bool:
    return not {"-h", "--help"}.isdisjoint(arguments[: arguments.index("--")])


def _serve(
    client: _ClientChannel, handler: socket.socket, user: Identity, pid: int, state_folder: str
) -> None:
    """If this ends before it has asked root, the client plans for itself, and so explains any fault."""
    asked = request = None
    with suppress(Exception):
        if (asked := _receive(client, user, pid)) and not _asks_for_help(asked.arguments):
            _stand_in(asked)
            options, request = parse(Parser("run", "run"), _invocation(asked.arguments, asked.caller))
    if (
        not (asked and request)
        or (request.owner.uid, request.state_folder) != (user.uid, state_folder)
        # The files are the client's to write, and a snapshot's work must count against the caller.
        or options.receipt
        or options.summary
        or options.snapshot
        or os.environ.get("FUMEHOOD_TRACEBACK")
    ):
        return
    _end_with(client.socket)
    try:
        connection = start_session(request, asked.caller, pid, handler)
    except Exception as error:
        client.send_error(explain(error))
        return
    # This process's exit must not come before the command's start.
    os.nice(19)
    client.send(
        {"kind": "started", "terms": connection.terms, "quiet": options.quiet, "fail_on": options.fail_on},
        connection.descriptors(),
    )
