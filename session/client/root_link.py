"""A client's way to root: the service's socket or, if it is root itself, a fork that runs the same code."""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Self

from fumehood.base.errors import FumehoodError
from fumehood.base.units import spell_size
from fumehood.base.version import VERSION
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.identity import Identity
from fumehood.linux.limits import lift_own_limits
from fumehood.linux.procfs import limits_of
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.protocol import envelope
from fumehood.protocol.address import DEFAULT_SOCKET
from fumehood.protocol.channel import Channel
from fumehood.protocol.membership import not_a_member
from fumehood.protocol.peers import credentials_of
from fumehood.service.requests import MAX_REQUEST
from fumehood.session.client.caller import Caller
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.plan import Purpose
    from fumehood.protocol.verbs import Done, FromHandler, Request, Welcome

    _HandlerChannel = Channel[Mapping[str, object], FromHandler]


class NotServedError(Exception):
    """sudo is the way that is left. `reason` is None if the host has no service."""

    def __init__(self, reason: FumehoodError | None) -> None:
        super().__init__(reason)
        self.reason = reason


def _group_of(path: str) -> str:
    import grp

    gid = os.stat(path).st_gid
    with suppress(KeyError):
        return grp.getgrgid(gid).gr_name
    return str(gid)


def _connect_to(path: str, user: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError) and os.path.exists(path) and not os.access(path, os.W_OK):
            raise not_a_member(user, _group_of(path)) from None
        raise FumehoodError(
            f"the Fumehood service at {path} cannot be reached: {error.strerror or error}",
            "Outside any session or sandbox, have an administrator run `systemctl start fumehood.socket`.",
        ) from None
    # It is about to be given the caller's environment.
    if credentials_of(connection)[1] != 0:
        connection.close()
        raise FumehoodError(
            f"what listens at {path} is not root's, as far as this process can see",
            "Run it outside any sandbox or container, and check FUMEHOOD_SOCKET.",
        )
    return connection


def _connect(caller: Caller) -> socket.socket:
    reasons = []
    for path in filter(None, (os.environ.get("FUMEHOOD_SOCKET"), DEFAULT_SOCKET)):
        try:
            if path != DEFAULT_SOCKET or os.path.lexists(path):
                return _connect_to(path, caller.user.name)
        except FumehoodError as error:
            reasons.append(error)
    raise NotServedError(next(iter(reasons), None))


def _serve_root(
    connection: socket.socket,
    caller: Caller,
    owner: Identity,
    state: StateFolder,
    purpose: Purpose,
    profile: str,
) -> None:
    libc.close_all_but([connection.fileno()])
    signal.set_wakeup_fd(-1)
    lift_own_limits()
    from fumehood.service.callers import Requester
    from fumehood.service.handler import Handler
    from fumehood.service.quotas import Caps

    requester = Requester(caller.user, owner, caller.pid, caller.limits or limits_of(caller.pid))
    Handler(Channel(connection), state, requester, Caps()).serve(purpose, profile)


class RootLink:
    def __init__(self, connection: socket.socket, child: int | None) -> None:
        self.channel: _HandlerChannel = Channel(connection)
        self.child = child  # None through the service
        self._welcome: Welcome | None = None

    @classmethod
    def open(
        cls,
        caller: Caller,
        owner: Identity,
        state: StateFolder,
        purpose: Purpose,
        profile: str = "default",
        connection: socket.socket | None = None,
    ) -> RootLink:
        """Returns at once, so that both sides get ready together. Raises NotServedError.

        `connection` leads to the service, if the caller has one already.
        """
        if os.geteuid() == 0:
            ours, theirs = socket.socketpair()
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
            child = fork(partial(_serve_root, theirs, caller, owner, state, purpose, profile))
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()
            return cls(ours, child)
        link = cls(connection or _connect(caller), None)
        if owner.uid != caller.user.uid:
            link.close()
            raise NotServedError(
                FumehoodError(
                    "the service runs a session only as its caller", "Leave out --user, or run it as root."
                )
            )
        link.channel.send(
            {
                "kind": "hello",
                "version": VERSION,
                "state_folder": state.path,
                "purpose": purpose,
                "profile": profile,
            }
        )
        return link

    def await_welcome(self) -> Welcome:
        """Raises NotServedError."""
        if self._welcome is None:
            answer = self.channel.receive()
            if answer["kind"] != "welcome":
                self.close()
                if answer["kind"] == "declined":
                    raise NotServedError(FumehoodError(answer["cause"], answer["fix"]))
                raise self.channel.error_for(answer, "monitor")
            self._welcome = answer
        return self._welcome

    def send(self, request: Request, descriptors: Sequence[int] = ()) -> None:
        message = {**request, "ticket": self.await_welcome()["ticket"]}
        if self.child is None and len(envelope.encode(message)) > MAX_REQUEST:
            raise FumehoodError(
                f"the command, its environment and its rules take more than {spell_size(MAX_REQUEST)}",
                "The service takes no more. Shorten them.",
            )
        self.channel.send(message, descriptors)

    def ask(self, request: Request) -> Done:
        self.send(request)
        if (answer := self.channel.receive())["kind"] != "done":
            raise self.channel.error_for(answer, "monitor")
        return answer

    def note_store(self, uid: int, size: int, *, is_total: bool) -> None:
        self.ask({"kind": "store", "uid": uid, "size": max(size, 0), "is_total": is_total})

    def sweep_stores(self, state: StateFolder, removed: set[str]) -> None:
        """Those that this process may. Root counts what is left."""
        from fumehood.session.snapshots import sweep_stores

        for uid, size in sweep_stores(state, removed).items():
            self.note_store(uid, size, is_total=True)

    def close(self) -> None:
        """Unless a session was started, root's process then ends. A child is waited for."""
        self.channel.close()
        if self.child:
            with suppress(ChildProcessError):
                os.waitpid(self.child, 0)
            self.child = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
