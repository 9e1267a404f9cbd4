"""Runs one command in a session and stands in for it: its signals, its stops and its terminal."""

from __future__ import annotations

import math
import os
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.status import EXIT_FAILED, EXIT_TIMEOUT, exit_code
from fumehood.linux.signals import JOB_SIGNALS, TERMINAL_STOPS, SignalQueue, take_default_action, wait_for
from fumehood.protocol.control import NoAnswerError, Patience, await_message
from fumehood.session.client.caller import Caller, check_descriptors, current_folder
from fumehood.session.client.connection import ENDING_SIGNALS, SessionConnection
from fumehood.session.client.terminal import Terminal, open_controlling, terminal_numbers

if TYPE_CHECKING:
    from fumehood.protocol.messages import Closed, Failure, Finished, InitToClient, Launch
    from fumehood.session.client.ask_alert import AskAlert
    from fumehood.session.client.relay import Relay

# A terminal sends these to a whole job. The others are meant for one process.
_FOR_THE_GROUP = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH)
_FOR_THE_RECORD = Patience(stopped=3, asleep=30, on_disk=120)
# The init has had to end the command, so the supervisor is late already.
_PAST_THE_TIMEOUT = Patience(stopped=0, asleep=1.5, on_disk=5)
_SIGNAL_SECONDS = 1.0  # a key that was pressed once too often must not cost a receipt
_KILL_SECONDS = 2.0
# GitHub's runner sends SIGINT, 7.5 s later SIGTERM, and 2.5 s later kills all that it can.
_CANCEL_SECONDS = 4.0


class Outcome(NamedTuple):
    status: int  # for the client to exit with
    is_supervised: bool  # the session goes on
    interrupted: int | None = None  # as for kill(): who is still to hear of the Ctrl-C that ended the command
    file_stretches: Sequence[list[int]] = ()  # what a receipt need not read of the log
    is_recorded: bool = True  # else the supervisor did not answer, and the log may lack anything

    def leave(self) -> int:
        """A shell ends its loop or script only if the job dies of the Ctrl-C. It reports 130 all the same."""
        if self.interrupted is not None:
            take_default_action(signal.SIGINT, self.interrupted)
        return self.status


class CommandRunner:
    def __init__(self, connection: SessionConnection, caller: Caller, argv: Sequence[str]) -> None:
        check_descriptors(caller)
        self._connection = connection
        self._init = connection.init
        caught = set(JOB_SIGNALS) - set(caller.ignored_signals) | {signal.SIGCONT, signal.SIGWINCH}
        self._signals = SignalQueue(caught, TERMINAL_STOPS)
        self._terminal: Terminal | None = None
        self._relay: Relay | None = None
        self._numbers = terminal_numbers(caller.descriptors)
        self._wants_terminal = {0, 1} <= set(self._numbers)
        self._has_passed_interrupt = False
        self._alert: AskAlert | None = None
        self._stop_at: float | None = None
        self._cancelled_status = 0
        if connection.terms.get("is_unattended"):
            connection.supervisor.send({"kind": "tie"})
        self._prepare(caller)
        # bash ignores these within $(...), but they are how the command asks for the terminal.
        self._unignored = set(caller.ignored_signals).intersection(TERMINAL_STOPS if self._terminal else ())
        environment = {**caller.environment, **connection.terms["environment"]}
        launch: Launch = {
            "kind": "launch",
            "argv": list(argv),
            "environment": {name: value for name, value in environment.items() if value is not None},
            "folder": current_folder(),
            "umask": caller.umask,
            "limits": caller.limits,
            "ignored_signals": sorted(set(caller.ignored_signals) - self._unignored),
            "numbers": list(caller.descriptors),
            "shares_terminal": connection.terms["may_share_terminal"],
            "foreground": self._lend_terminal(),
            "pty_numbers": self._numbers,
        }
        self._init.send(launch, list(caller.descriptors.values()))
        if (answer := self._init.receive())["kind"] != "started":
            self._reclaim_terminal()
            raise self._init.error_for(answer, "init")
        self._subscribe(caller)
        _let_go(each for each in caller.descriptors.values() if each != 2 and not os.isatty(each))

    def _prepare(self, caller: Caller) -> None:
        controlling = open_controlling()
        known = {number: caller.descriptors[number] for number in self._numbers}
        terminals = [each for each in (controlling, *known.values()) if each is not None]
        needs_pty = bool(terminals) and not self._connection.terms["may_share_terminal"]
        self._init.send({"kind": "prepare", "pty": needs_pty})
        prepared, masters = self._init.receive_with_descriptors()
        if prepared["kind"] != "prepared":
            raise self._init.error_for(prepared, "init")
        for warning in prepared["warnings"]:
            say(FumehoodError(*warning).lines())
        if masters:
            from fumehood.session.client.relay import Relay

            keyboard, screen = known.get(0, terminals[0]), known.get(1, known.get(2, terminals[0]))
            self._relay = Relay(masters[0], keyboard, screen, is_piped=not self._wants_terminal)
            self._terminal = self._relay
        elif controlling is not None:
            self._terminal = Terminal(controlling)

    def _subscribe(self, caller: Caller) -> None:
        screens = [caller.descriptors[number] for number in (2, 1) if number in self._numbers]
        screen = screens[0] if screens else open_controlling()
        if screen is not None and self._connection.terms.get("tells_of_asks"):
            from fumehood.session.client.ask_alert import AskAlert

            self._alert = AskAlert(self._connection.supervisor, screen, caller.environment.get("TERM", ""))

    def wait(self, *, insists: bool = False) -> Outcome:
        """Returns once the command has ended and the log holds all that it did, or the supervisor hangs.

        With `insists`, it takes two signals to leave a supervisor that is at work.
        """
        with self._init.socket:
            try:
                ending = self._await_ending()
                wait_status = ending["status"] if ending["kind"] == "ended" else None
                interrupted = self._who_is_interrupted() if wait_status == signal.SIGINT else None
            finally:
                if self._alert:
                    self._alert.show([])
                self._reclaim_terminal()
            is_timed_out = ending["kind"] == "timeout" or bool(ending.get("is_timed_out"))
            self._connection.supervisor.send({"kind": "finish"})
            is_recorded = self._await_supervisor(
                _PAST_THE_TIMEOUT if ending["kind"] == "timeout" else _FOR_THE_RECORD,
                f"the {'time-out ended the session' if is_timed_out else 'command has ended'}, "
                "but the record is not up to date",
                insists=insists,
            )
            finished = self._receive_finished() if is_recorded else self._end_without_supervisor()
        if is_timed_out or finished.get("ended_by") == "timeout":
            status = EXIT_TIMEOUT
        elif wait_status is not None:
            status = exit_code(wait_status) or self._cancelled_status
        else:
            status = EXIT_FAILED
            lost = FumehoodError(
                "the session's init was killed", "The command's status is unknown; run it again."
            )
            say(lost.lines())
        stretches = finished.get("file_stretches", ())
        return Outcome(status, not finished.get("has_ended"), interrupted, stretches, is_recorded)

    def await_supervisors_end(self) -> bool:
        """After a session's end, it still clears up. False if it hangs over that."""
        while self._await_supervisor(_FOR_THE_RECORD, "the session is not cleared up yet", insists=True):
            if self._connection.supervisor.receive()["kind"] == "closed":
                return True
        return False

    def _await_supervisor(self, patience: Patience, otherwise: str, *, insists: bool) -> bool:
        """True once it has a message. If the wait is given up, this says why."""
        watch, heard = self._connection.watch(), 0

        def while_waiting() -> None:
            nonlocal heard
            watch.check(patience, resumes=True)
            if watch.waited < _SIGNAL_SECONDS:
                return
            heard += (news := sum(number in ENDING_SIGNALS for number in self._signals.take()))
            if heard > insists or (heard and watch.quiet >= _SIGNAL_SECONDS):
                raise watch.error()
            if news:
                say("fumehood: the supervisor is still at work on the record; signal again to leave it\n")

        try:
            await_message(self._connection.supervisor, while_waiting)
        except NoAnswerError:
            say(watch.error(otherwise).lines())
            return False
        return True

    def _receive_finished(self) -> Finished:
        answer = self._connection.supervisor.receive()
        if answer["kind"] == "error":
            say(self._connection.supervisor.error_for(answer, "supervisor").lines())
        return answer if answer["kind"] == "finished" else {"kind": "finished", "has_ended": True}

    def _end_without_supervisor(self) -> Finished:
        """What the command left must not run on. The init closes the channel once it has seen to that."""
        self._init.send({"kind": "end"})
        with suppress(OSError):
            self._init.socket.shutdown(socket.SHUT_WR)
        wait_for([self._init.fileno()], _KILL_SECONDS)
        return {"kind": "finished"}

    def _who_is_interrupted(self) -> int | None:
        """Only where a shell may be waiting on the same terminal. All others get the promised status."""
        if not (self._terminal and self._numbers) or os.getsid(0) == os.getpid():
            return None
        if self._has_passed_interrupt:
            return os.getpid()
        # The key's signal went to the command alone. Unwrapped, the whole job would have had it.
        return 0 if self._terminal.is_lent else None

    def _await_ending(self) -> InitToClient | Failure | Closed:
        """The init's last message about the command. Without a status, the session ended first."""
        while True:
            relay = self._relay
            watched = [self._init.fileno(), self._signals.fileno(), *(relay.readable() if relay else ())]
            watched += [self._alert.news.fileno()] if self._alert else []
            ready = wait_for(watched, self._stop_if_due(), relay.writable() if relay else ())
            if self._alert and self._alert.news.fileno() in ready:
                takes_lines = not self._terminal or self._terminal.is_line_by_line()
                self._alert = self._alert if self._alert.show_news(takes_lines=takes_lines) else None
            if relay:
                relay.pump(ready)
            self._pass_on(self._signals.take())
            if relay and relay.is_gone():
                relay.close()
                self._relay = None
                self._init.send({"kind": "hang-up"})
            if self._init.fileno() in ready:
                message = self._init.receive()
                if message["kind"] != "stopped":
                    return message
                self._mirror_stop(message["number"])

    def _stop_if_due(self) -> float | None:
        """The seconds until it is. A command that ignores its cancellation must not outlive the job."""
        if self._stop_at is None or self._stop_at == math.inf:
            return None
        if (left := self._stop_at - time.monotonic()) > 0:
            return left
        self._stop_at = math.inf
        self._connection.supervisor.send({"kind": "stop"})
        return None

    def _pass_on(self, numbers: bytes) -> None:
        for number in numbers:
            if number in ENDING_SIGNALS and self._connection.terms.get("is_unattended") and not self._stop_at:
                self._stop_at, self._cancelled_status = time.monotonic() + _CANCEL_SECONDS, 128 + number
                self._connection.supervisor.send({"kind": "cancelled", "number": number})
            self._has_passed_interrupt |= number == signal.SIGINT
            if number == signal.SIGWINCH and self._relay:
                self._relay.resize()
                # The pty signals its own foreground job.
                if self._relay.is_lent:
                    continue
            if number != signal.SIGCONT:
                self._init.send({"kind": "signal", "number": number, "to_group": number in _FOR_THE_GROUP})
        # Last, so that `kill %1` ends a stopped command before it can stop again.
        if signal.SIGCONT in numbers:
            self._resume()

    def _resume(self) -> None:
        self._init.send({"kind": "resume", "foreground": self._lend_terminal()})

    def _lend_terminal(self) -> bool:
        if not (self._terminal and self._wants_terminal and self._terminal.is_ours()):
            return False
        self._terminal.lend()
        return True

    def _reclaim_terminal(self) -> None:
        if self._terminal:
            self._terminal.reclaim()

    def _mirror_stop(self, number: int) -> None:
        """Stops this process as the command stopped, so that the caller's shell sees it."""
        terminal = self._terminal
        asks_for_terminal = terminal is not None and number in TERMINAL_STOPS
        self._wants_terminal |= asks_for_terminal
        if terminal and asks_for_terminal and (terminal.is_ours() or terminal.is_gone()):
            self._resume()
            return
        was_lent = terminal is not None and terminal.is_lent
        # Whoever sent SIGSTOP to the command alone will send SIGCONT to the command alone.
        if number == signal.SIGSTOP and not was_lent:
            return
        self._reclaim_terminal()
        number = signal.SIGTSTP if number == signal.SIGSTOP else number
        if number not in self._unignored:
            take_default_action(number, 0 if was_lent or asks_for_terminal else os.getpid())
        meanwhile = self._signals.take()
        # Nobody stopped this job, so nobody will bring it to the foreground: the command would spin.
        if asks_for_terminal and signal.SIGCONT not in meanwhile:
            meanwhile += bytes([signal.SIGHUP])
        self._pass_on(meanwhile + bytes([signal.SIGCONT]))


def _let_go(descriptors: Iterable[int]) -> None:
    """When the command closes a pipe, the far end must see it. The numbers stay taken."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        try:
            os.dup2(null, descriptor, inheritable=False)
        except OSError:
            # Its number is past this process's limit, so no other file can get it.
            os.close(descriptor)
    os.close(null)
