"""The API's side of the protocol. It needs Linux, so it is imported when a session starts."""

import os
import resource
import signal
import socket
import subprocess
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.api import helper
from fumehood.api.cancelling import CancelledError
from fumehood.api.streams import Streams
from fumehood.base.errors import FumehoodError
from fumehood.base.status import EXIT_TIMEOUT, exit_code
from fumehood.linux import libc
from fumehood.linux.procfs import status_of
from fumehood.linux.signals import wait_for
from fumehood.protocol import control
from fumehood.protocol.channel import Channel
from fumehood.session.client.caller import share_pipes
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.joining import join_message
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.messages import Admitted, Launch, StartForApi, ToSupervisor

_PATIENCE = control.Patience(stopped=5, asleep=30, on_disk=120)
_KILL_SECONDS = 5
_LIMITS = 16  # the kinds that Linux has
_lifelines: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def _drop_lifelines() -> None:
    for each in list(_lifelines):
        each.close()


# A session ends when its caller's sockets close, so a fork of the caller must not keep them open.
os.register_at_fork(after_in_child=_drop_lifelines)


class Ending(NamedTuple):
    exit_code: int
    pid: int | None
    is_timed_out: bool


def start(
    arguments: Sequence[str], cwd: str, environment: Mapping[str, str], cancelled: int | None
) -> tuple[SessionConnection, list[str]]:
    """With the warnings."""
    ours, theirs = socket.socketpair()
    channel: Channel[StartForApi, Admitted] = Channel(ours)
    ours.setblocking(True)
    with ours, open(libc.memfd_create("notes"), "w+b") as notes:
        with theirs:
            numbers = [theirs.fileno()]
            process = helper.spawn(
                "handover",
                [*map(str, numbers)],
                cwd,
                stdout=subprocess.DEVNULL,
                stderr=notes,
                pass_fds=numbers,
            )
        try:
            channel.send({"kind": "start", "arguments": [*arguments], "environment": dict(environment)})
            if cancelled in wait_for([ours.fileno(), *filter(None, [cancelled])]):
                raise CancelledError
            answer, descriptors = channel.receive_with_descriptors()
        except BaseException:
            process.kill()
            raise
        finally:
            process.wait()
        notes.seek(0)
        warnings = helper.notes_in(notes.read())
    if answer["kind"] == "closed":
        said = "".join(f": {line}" for line in warnings[-1:])
        raise FumehoodError(
            f"the session's start broke off{said}", "Run `fumehood doctor` to check this host."
        )
    if answer["kind"] != "admitted":
        raise channel.error_for(answer, "launcher")
    connection = SessionConnection.adopt(answer, descriptors)
    _lifelines.update((connection.supervisor.socket, connection.init.socket))
    return connection, warnings


def join(
    state: StateFolder, session: str, pid: int | None, environment: Mapping[str, str]
) -> SessionConnection:
    watch = control.SupervisorWatch(session, pid)
    if (supervisor := control.connect(state, session, lambda: watch.check(_PATIENCE))) is None:
        raise control.GoneError(
            f"session {session} has ended", "Start another. Its receipt says how it ended."
        )
    try:
        supervisor.send(join_message(environment))
        return SessionConnection.receive(supervisor, watch, lambda: watch.check(_PATIENCE))
    except BaseException:
        supervisor.close()
        raise


@contextmanager
def closing(connection: SessionConnection) -> Iterator[SessionConnection]:
    try:
        yield connection
    finally:
        close(connection)


def close(connection: SessionConnection) -> None:
    connection.supervisor.close()
    connection.init.close()
    os.close(connection.log)


def tell(
    supervisor: "control.SupervisorChannel", watch: control.SupervisorWatch, message: "ToSupervisor"
) -> bool:
    """Waits for the answer, and if the session has ended, until nothing is left of it. False if none came."""
    supervisor.send(message)
    is_answered = False
    while True:
        control.await_message(supervisor, lambda: watch.check(_PATIENCE))
        answer = supervisor.receive()
        is_answered |= answer["kind"] in ("finished", "keep")
        if answer["kind"] == "closed" or (is_answered and not answer.get("has_ended")):
            return is_answered


def stop(state: StateFolder, session: str, pid: int | None) -> None:
    watch = control.SupervisorWatch(session, pid)
    if supervisor := control.connect(state, session, lambda: watch.check(_PATIENCE)):
        with supervisor.socket:
            tell(supervisor, watch, {"kind": "stop"})


def _launch(
    connection: SessionConnection, argv: list[str], cwd: str, variables: Mapping[str, str]
) -> "Launch":
    environment = {**variables, **connection.terms["environment"]}
    return {
        "kind": "launch",
        "argv": argv,
        "environment": {name: value for name, value in environment.items() if value is not None},
        "folder": cwd,
        # os.umask() would change it for the caller's other threads.
        "umask": int(status_of("self")["Umask"][0], 8),
        "limits": [*map(resource.getrlimit, range(_LIMITS))],
        "ignored_signals": [],
        "numbers": [0, 1, 2],
        "shares_terminal": False,
        "foreground": False,
        "pty_numbers": [],
        "tells_pid": True,
    }


class Command:
    def __init__(self, connection: SessionConnection, streams: Streams) -> None:
        self._connection, self._init, self._streams = connection, connection.init, streams
        self._pid: int | None = None

    def run(
        self,
        argv: list[str],
        cwd: str,
        variables: Mapping[str, str],
        timeout: float | None,
        cancelled: int | None,
    ) -> Ending:
        """Whatever interrupts it, the command has ended by the time that this returns."""
        deadline = None if timeout is None else time.monotonic() + timeout
        descriptors = self._streams.open()
        if os.geteuid() == 0:
            share_pipes(self._streams.pipes, self._connection.terms["owner_uid"])
        self._init.socket.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        try:
            self._init.send(_launch(self._connection, argv, cwd, variables), descriptors)
            self._streams.handed_over()
            ending = self._await(deadline, cancelled)
        except BaseException:
            with suppress(FumehoodError):
                self._kill()
            raise
        return ending or Ending(self._kill().exit_code, self._pid, is_timed_out=True)

    def _kill(self) -> Ending:
        self._init.send({"kind": "signal", "number": signal.SIGKILL, "to_group": True})
        while wait_for([self._init.fileno()], _KILL_SECONDS):
            if ending := self._hear():
                return ending
        # It is stuck in the kernel, and dies when that lets it go.
        return Ending(128 + signal.SIGKILL, self._pid, is_timed_out=False)

    def _await(self, deadline: float | None, cancelled: int | None) -> Ending | None:
        """None at the deadline."""
        streams, init = self._streams, self._init.fileno()
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            ready = wait_for([init, *streams.outputs, *filter(None, [cancelled])], left, streams.feeding)
            if cancelled in ready:
                raise CancelledError
            streams.pump(ready)
            if init in ready and (ending := self._hear()):
                return ending
            if left is not None and left <= 0:
                return None

    def _hear(self) -> Ending | None:
        message = self._init.receive()
        if message["kind"] == "forked":
            self._pid = self._init.sender_pid
        elif message["kind"] == "ended":
            return Ending(exit_code(message["status"]), self._pid, message.get("is_timed_out", False))
        elif message["kind"] == "timeout":
            return Ending(EXIT_TIMEOUT, self._pid, is_timed_out=True)
        elif message["kind"] in ("error", "closed"):
            raise self._init.error_for(message, "init")
        return None
