"""A session that runs many commands."""

from __future__ import annotations

import json
import os
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from fumehood.api import commands, helper
from fumehood.api.cancelling import in_thread
from fumehood.api.options import CommandOptions, Grants, SessionOptions, StrPath, check_keywords, flags_of
from fumehood.api.receipt import Receipt
from fumehood.api.records import Record, explained, state_folder
from fumehood.api.results import ExecResult
from fumehood.api.streams import Streams
from fumehood.base.errors import FumehoodError
from fumehood.base.text import exact
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.tail import LogTail
from fumehood.observer.receipt.fold import fold_some
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.observer.events import Header
    from fumehood.session.client.connection import SessionConnection

# What the record has in the place of a command.
_COMMAND = "fumehood.api"
_POLL_SECONDS = 0.05


def require_linux() -> None:
    if sys.platform != "linux":
        raise FumehoodError("sessions need Linux", "Run it on a Linux host. Records open anywhere.")


@dataclass(frozen=True)
class Ask:
    """Something that waits for a decision."""

    id: str
    kind: str  # command, docker, host or question
    what: str
    rule: str | None
    expires_at: str
    session: str
    _state: StateFolder = field(repr=False, compare=False)

    def _decide(self, decision: str, answer: str | None, *, for_session: bool = False) -> None:
        from fumehood.protocol import control

        control.decide(self._state, self.session, self.id, decision, answer, None, for_session=for_session)

    def approve(self, *, for_session: bool = False) -> None:
        """With `for_session`, a host is let through from now on."""
        self._decide("approved", None, for_session=for_session)

    def refuse(self, reason: str | None = None) -> None:
        self._decide("refused", reason)

    def answer(self, text: str) -> None:
        self._decide("answered", text)


@dataclass(frozen=True)
class Undone:
    path: str
    action: str  # restored, removed or skipped
    reason: str | None  # why it was skipped


class Session:
    """It starts at its first use. It ends with its `with` block, at `close`, or when the caller dies.

    With `keep=True` it outlives all three, until `stop`. Any thread may call any method.
    """

    def __init__(self, **options: Unpack[SessionOptions]) -> None:
        check_keywords(options, SessionOptions)
        self._options, self._cwd = options, commands.folder_of(options.get("cwd"))
        self._state, self._lock = state_folder(options.get("state_dir")), threading.RLock()
        self._header: Header | None = None
        self._lifeline: SessionConnection | None = None
        self._pid: int | None = None  # the supervisor's
        self._final: Receipt | None = None
        self.warnings: list[str] = []  # what `fumehood run` would have printed at the start

    @classmethod
    def join(cls, session: str, *, state_dir: StrPath | None = None) -> Self:
        """A session that exists, by its id or name. It is not ended with the caller."""
        require_linux()
        self = cls(state_dir=state_dir, keep=True)
        with explained():
            found = self._state.find(session, os.getuid())
            self._header = LogTail(self._state.log(found.session)).header
        return self

    def _started(self, cancelled: int | None = None) -> Header:
        with self._lock, explained():
            if self._header is None:
                self._header = self._start(cancelled)
            return self._header

    def _start(self, cancelled: int | None) -> Header:
        require_linux()
        from fumehood.api import live

        flags = flags_of({**self._options, "state_dir": self._state.path})
        variables = {**os.environ, **commands.environment_of(self._options.get("env"))}
        connection, self.warnings = live.start(
            ["run", *flags, "--", _COMMAND], self._cwd, variables, cancelled
        )
        self._pid = connection.terms.get("supervisor_pid")
        with open(connection.log, "rb") as log:
            header = LogReader(log, "the log", checks_chain=False).header
        if self._options.get("keep"):
            with connection.supervisor.socket, connection.init.socket:
                live.tell(connection.supervisor, connection.watch(), {"kind": "keep"})
        else:
            connection.supervisor.send({"kind": "tie"})
            self._lifeline = connection
        return header

    @property
    def id(self) -> str:
        return self._started()["session"]

    def __enter__(self) -> Self:
        self._started()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._close(is_done=error_type is None)

    async def __aenter__(self) -> Self:
        try:
            await in_thread(self._started)
        except BaseException:
            await in_thread(lambda _: self._close(is_done=False))
            raise
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        await in_thread(lambda _: self._close(is_done=error_type is None))

    def close(self) -> None:
        """Ends the session with all that runs in it, unless it is kept."""
        self._close(is_done=True)

    def _close(self, *, is_done: bool) -> None:
        with self._lock:
            connection, self._lifeline = self._lifeline, None
            # In a fork of the caller, it is closed already.
            if connection and connection.supervisor.fileno() >= 0:
                from fumehood.api import live

                with connection.supervisor.socket, connection.init.socket:
                    live.tell(connection.supervisor, connection.watch(), {"kind": "stop", "is_done": is_done})

    def stop(self) -> None:
        """Ends it, even if it is kept."""
        self._close(is_done=False)
        if self._header:
            from fumehood.api import live

            live.stop(self._state, self.id, self._pid)

    def _exec(self, args: commands.Args, options: CommandOptions, cancelled: int | None) -> ExecResult:
        check_keywords(options, CommandOptions)
        argv, cwd = commands.argv_of(args, options), commands.folder_of(options.get("cwd"), self._cwd)
        variables = commands.environment_of(options.get("env"), self._options.get("env"))
        streams, header = Streams(options), self._started(cancelled)
        from fumehood.api import live

        with explained():
            connection = live.join(self._state, header["session"], self._pid, variables)
        with live.closing(connection), closing(streams):
            offset = os.fstat(connection.log).st_size
            ending = live.Command(connection, streams).run(
                argv, cwd, variables, options.get("timeout"), cancelled
            )
            is_recorded = live.tell(
                connection.supervisor, connection.watch(), {"kind": "finish", "only_log": True}
            )
            stdout, stderr = streams.captured()
            own = commands.own_events(commands.events_since(connection.log, offset), ending.pid)
            effects = commands.effects_in(fold_some(header, own))
        effects["complete"] &= is_recorded
        result = ExecResult(argv, ending.exit_code, stdout, stderr, **effects, timed_out=ending.is_timed_out)
        return commands.checked(result, options, self._options.get("timeout"))

    def exec(self, args: commands.Args, **options: Unpack[CommandOptions]) -> ExecResult:
        """Runs a command in the session, and waits for its end."""
        return self._exec(args, options, None)

    async def exec_async(self, args: commands.Args, **options: Unpack[CommandOptions]) -> ExecResult:
        """As `exec`. Cancelling it ends the command."""
        return await in_thread(partial(self._exec, args, options))

    @property
    def receipt(self) -> Receipt:
        """While the session lives, each use reads the record anew."""
        receipt = self._final or Record(self._state.log(self.id)).receipt
        self._final = receipt if receipt.settled else None
        return receipt

    def _events(self, follow: bool) -> Iterator[dict[str, Any] | None]:
        """None while there is nothing new."""
        with explained():
            tail = LogTail(self._state.log(self.id))
            while True:
                is_live = follow and self._state.is_supervised(self.id)
                for _ in range(tail.steps_behind()):
                    yield from map(dict, tail.step())
                if not is_live:
                    return
                yield None

    def events(self, *, follow: bool = True) -> Iterator[dict[str, Any]]:
        """The events of the effect log, from the first. With `follow`, it goes on until the session ends."""
        for event in self._events(follow):
            if event is None:
                time.sleep(_POLL_SECONDS)
            else:
                yield event

    async def events_async(self, *, follow: bool = True) -> AsyncIterator[dict[str, Any]]:
        import asyncio

        await in_thread(self._started)
        for event in self._events(follow):
            await asyncio.sleep(0 if event else _POLL_SECONDS)
            if event:
                yield event

    def asks(self) -> list[Ask]:
        """Those that wait now."""
        session = self.id
        from fumehood.protocol import control

        with suppress(control.GoneError):
            return [
                Ask(
                    each["id"],
                    each["kind"],
                    each["what"],
                    each["rule"],
                    each["expires_at"],
                    session,
                    self._state,
                )
                for each in control.waiting_asks(self._state, session)
            ]
        return []

    def _command(
        self, name: str, flags: list[str], paths: tuple[StrPath, ...] = ()
    ) -> tuple[bytes, list[str]]:
        line = [name, f"--state-dir={self._state.path}", *flags, self.id]
        with explained():
            # An absolute path cannot be taken for a flag.
            return helper.command([*line, *(os.path.join(self._cwd, each) for each in paths)], self._cwd)

    def grant(self, **rules: Unpack[Grants]) -> list[str]:
        """Widens the rules, and returns what `fumehood grant` says of that."""
        check_keywords(rules, Grants)
        return helper.notes_in(self._command("grant", [*flags_of(rules)])[0])

    def diff(self, *paths: StrPath, root: StrPath | None = None) -> bytes:
        """The changes as a patch for `git apply`. It needs `snapshot=True`, and adds to `warnings`."""
        patch, notes = self._command("diff", [*flags_of({"roots": root})], paths)
        self.warnings += [
            note for note in notes if note not in self.warnings and "changes so far" not in note
        ]
        return patch

    def undo(self, *paths: StrPath, dry_run: bool = False) -> list[Undone]:
        """Takes the changes back, once the session has ended. It needs `snapshot=True`."""
        if self._state.is_supervised(self.id):
            raise FumehoodError(
                f"session {self.id} is still running", "Leave its `with` block first, or call `stop()`."
            )
        output, notes = self._command("undo", ["--json", *["--dry-run"] * dry_run], paths)
        self.warnings += [note for note in notes if note not in self.warnings]
        return [
            Undone(each["path"], each["action"], each["reason"])
            for each in exact(json.loads(output))["paths"]
        ]
