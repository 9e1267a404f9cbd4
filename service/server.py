"""The service: accepts connections, and gives each to a handler. It reads nothing that a client sends."""

from __future__ import annotations

import os
import signal
import socket
import stat
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file
from fumehood.base.paths import parent
from fumehood.base.version import VERSION
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.signals import JOB_SIGNALS, SignalQueue, wait_for
from fumehood.protocol.channel import Channel
from fumehood.protocol.peers import credentials_of
from fumehood.service.callers import Peer
from fumehood.service.handler import Handler
from fumehood.service.planner_process import PlannerProcess
from fumehood.service.quotas import Caps
from fumehood.service.requests import MAX_HELLO, MAX_REQUEST, bad_request, parse_request
from fumehood.service.spare import Spare
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.verbs import ToHandler
    from fumehood.service.handler import ClientChannel

_ACTIVATED = 3  # the descriptor under which systemd hands over a socket
_HELLO_SECONDS, _RETRY_SECONDS = 60, 0.2
# A new spare's imports would slow the start that used up the last one. So it waits this long, or for an end.
_START_SECONDS = 0.15
# Beyond one for each of a user's sessions.
_SPARE_CONNECTIONS = 128
_ENDING = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_OWN_SOCKET = "FUMEHOOD_OWN_SOCKET"  # tells the service after an upgrade that it bound the socket itself


class Settings(NamedTuple):
    state: StateFolder
    group: int
    group_name: str
    caps: Caps
    started_in: str  # where relative paths among its arguments start


def listen(path: str, group: int) -> tuple[socket.socket, str | None]:
    """The listener, and its path if that is this process's to remove."""
    if os.environ.get("LISTEN_PID") == str(os.getpid()) and os.environ.get("LISTEN_FDS"):
        os.set_inheritable(_ACTIVATED, False)
        return socket.socket(fileno=_ACTIVATED), os.environ.get(_OWN_SOCKET)
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(path) == 0:
            raise FumehoodError(
                f"a service listens on {path} already", "Stop it, or choose another --socket."
            )
    if os.path.lexists(path) and not stat.S_ISSOCK(os.lstat(path).st_mode):
        raise FumehoodError(f"{path} is there already, and is no socket", "Choose another --socket.")
    os.makedirs(parent(path), 0o755, exist_ok=True)
    remove_file(path)
    listener = socket.socket(socket.AF_UNIX)
    mask = os.umask(0o117)
    listener.bind(path)
    os.umask(mask)
    os.chown(path, 0, group, follow_symlinks=False)
    listener.listen(socket.SOMAXCONN)
    return listener, path


def _installation() -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(__file__)
        return status.st_ino, status.st_ctime_ns
    return None


def _await_client(server: socket.socket, settings: Settings, has_time: bool) -> None:
    """A handler is forked before its client comes, so that its supervisor is ready by then."""
    signal.set_wakeup_fd(-1)
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    for number in (*_ENDING, signal.SIGCHLD):
        signal.signal(number, signal.SIG_DFL)
    libc.close_all_but([server.fileno()])
    os.setsid()
    spare = Spare(has_time=has_time)
    try:
        with server:
            descriptors = socket.recv_fds(server, 1, 1)[1]
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            _handle(socket.socket(fileno=descriptor), settings, spare)
    finally:
        spare.supervisor.end()
        if spare.planner:
            spare.planner.end()


def _first_request(client: ClientChannel) -> ToHandler:
    client.socket.settimeout(_HELLO_SECONDS)
    client.max_message = MAX_HELLO
    return parse_request(client.receive())


def _delegate(
    client: ClientChannel, peer: Peer, planner: PlannerProcess | None, state: StateFolder
) -> tuple[ClientChannel, ToHandler]:
    """Who speaks for the caller from now on, and its first request."""
    if planner and planner.is_alive():
        planner.assign(peer.requester, client.socket, state.path)
        planner.channel.max_message = MAX_HELLO
        if (message := planner.channel.receive())["kind"] != "closed":
            peer.delegate_to(planner.pid)
            client.close()
            return cast("ClientChannel", planner.channel), parse_request(message)
    client.send({"kind": "plan-yourself"})
    return client, _first_request(client)


def _handle(connection: socket.socket, settings: Settings, spare: Spare) -> None:
    client: ClientChannel = Channel(connection)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
    try:
        peer = Peer(connection, settings.group, settings.group_name)
        if (hello := _first_request(client))["kind"] == "delegate":
            client, hello = _delegate(client, peer, spare.planner, settings.state)
        elif spare.planner:
            spare.planner.kill()
        if hello["kind"] != "hello":
            raise bad_request("hello must come first")
        if hello["version"] != VERSION:
            raise FumehoodError(
                f"the service is of Fumehood {VERSION}, and this command is of another version",
                "Use the `fumehood` that belongs to the service's installation.",
            )
        if hello["state_folder"] != settings.state.path:
            raise FumehoodError(
                f"the service keeps its records in {settings.state.path}, and no other state folder",
                "Set FUMEHOOD_STATE_DIR or --state-dir to that one.",
            )
    except FumehoodError as error:
        client.send({"kind": "declined", "cause": error.cause, "fix": error.fix})
        return
    # A snapshot can take minutes.
    client.socket.settimeout(None)
    client.max_message = MAX_REQUEST
    Handler(client, settings.state, peer.requester, settings.caps, peer, spare).serve(
        hello["purpose"], hello["profile"]
    )


class Server:
    def __init__(self, listener: socket.socket, own_path: str | None, settings: Settings) -> None:
        self._listener, self._own_path, self._settings = listener, own_path, settings
        self._handlers: dict[int, int] = {}  # each one's uid, by its pid
        self._installation = _installation()
        self._spare: tuple[int, socket.socket] | None = None
        self._spare_due = 0.0

    def _fork_handler(self, *, has_time: bool) -> tuple[int, socket.socket]:
        """Its pid, and the socket on which it awaits its client."""
        ours, theirs = socket.socketpair()
        with theirs:
            return fork(partial(_await_client, theirs, self._settings, has_time)), ours

    def run(self) -> None:
        """Until it is told to stop. Handlers and sessions go on."""
        signals = SignalQueue([*_ENDING, signal.SIGCHLD])
        self._listener.setblocking(False)
        while True:
            if (pause := self._spare_due - time.monotonic()) <= 0:
                with suppress(OSError):
                    self._spare = self._spare or self._fork_handler(has_time=True)
            ready = wait_for([self._listener.fileno(), signals.fileno()], pause if pause > 0 else None)
            if not set(signals.take()).isdisjoint(_ENDING):
                break
            self._collect()
            if self._listener.fileno() in ready:
                self._restart_if_upgraded()
                # Being out of processes or descriptors costs one client its turn.
                with suppress(OSError):
                    self._accept()

    def _collect(self) -> None:
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                self._handlers.pop(pid, None)
                self._spare_due = 0.0
                if self._spare and self._spare[0] == pid:
                    self._spare[1].close()
                    self._spare = None
                    # Whatever killed it may kill the next at once.
                    time.sleep(_RETRY_SECONDS)

    def _restart_if_upgraded(self) -> None:
        """A supervisor imports its modules anew, and they must be of the same version as this process's."""
        if _installation() not in (None, self._installation):
            os.dup2(self._listener.fileno(), _ACTIVATED)
            os.set_inheritable(_ACTIVATED, True)
            handover = {"LISTEN_PID": str(os.getpid()), "LISTEN_FDS": "1", _OWN_SOCKET: self._own_path or ""}
            with suppress(OSError):
                os.chdir(self._settings.started_in)
            os.execve(sys.executable, sys.orig_argv, os.environ | handover)

    def _accept(self) -> None:
        with self._listener.accept()[0] as connection:
            _, uid, _ = credentials_of(connection)
            most = self._settings.caps.sessions + _SPARE_CONNECTIONS
            if Counter(self._handlers.values())[uid] < most:
                (pid, handler), self._spare = self._spare or self._fork_handler(has_time=False), None
                self._handlers[pid], self._spare_due = uid, time.monotonic() + _START_SECONDS
                with handler:
                    socket.send_fds(handler, [b"."], [connection.fileno()])
                return
            client: ClientChannel = Channel(connection)
            connection.setblocking(False)
            client.send_error(
                FumehoodError(
                    f"you have {most:,} sessions and connections to the service open",
                    "Wait for some to end, or stop them.",
                )
            )
