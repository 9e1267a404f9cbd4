"""Runs one command in a session and stands in for it: its signals, its stops and its terminal."""

import os
import signal
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.status import EXIT_FAILED, EXIT_TIMEOUT, exit_code
from fumehood.session import control
from fumehood.session.caller import Caller
from fumehood.session.channel import MAX_DESCRIPTORS, Channel
from fumehood.session.command import Launch
from fumehood.session.signals import JOB_SIGNALS, SignalQueue, wait_for
from fumehood.session.state import StateFolder, Summary
from fumehood.session.terminal import ControllingTerminal, Relay

# A terminal sends these to a whole job. The others are meant for one process.
_FOR_THE_GROUP = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTSTP,
    signal.SIGWINCH,
    signal.SIGCONT,
)
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)


class Admission(NamedTuple):
    """The supervisor's answer to a request to run a command."""

    supervisor: Channel
    init: Channel
    log: int
    session: str
    owner_uid: int
    environment: dict[str, str]
    may_share_terminal: bool

    @classmethod
    def receive(cls, supervisor: Channel) -> "Admission":
        message = supervisor.expect("admitted", "supervisor")
        init, log = message.descriptors
        fields = (message.fields[name] for name in cls._fields[3:])
        return cls(supervisor, Channel.adopt(init), log, *fields)


def join(state: StateFolder, summary: Summary) -> Admission:
    supervisor = control.connect(state, summary.session) if summary.is_live else None
    if supervisor is None:
        raise FumehoodError(
            f"session {summary.session} is not live: it is {summary.state}",
            "Start one that stays with `fumehood run --keep`.",
        )
    signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
    supervisor.send("join")
    return Admission.receive(supervisor)


class Outcome(NamedTuple):
    status: int  # for the client to exit with
    is_supervised: bool  # the session goes on


class Attendance:
    def __init__(self, admission: Admission, caller: Caller, argv: list[str]) -> None:
        if len(caller.descriptors) > MAX_DESCRIPTORS:
            raise FumehoodError(
                f"more than {MAX_DESCRIPTORS} open descriptors would pass to the command",
                "Close the stray ones.",
            )
        self._admission = admission
        self._init = admission.init
        self._controlling = ControllingTerminal()
        self._signals = SignalQueue(set(JOB_SIGNALS) - set(caller.ignored_signals), _WANTS_TERMINAL)
        terminals = sorted(number for number, each in caller.descriptors.items() if os.isatty(each))
        # Whoever holds the caller's terminal can read what is typed there, for as long as they live.
        owners = {os.fstat(caller.descriptors[number]).st_uid for number in terminals} or {caller.user.uid}
        self._is_shared = admission.may_share_terminal and (
            owners == {admission.owner_uid} or not admission.owner_uid
        )
        # In a pipeline the terminal stays with the job until the command asks for it.
        self._wants_terminal = self._is_shared and {0, 1} <= set(terminals)
        self._has_lent = self._wants_terminal and self._controlling.is_ours()
        launch = Launch(
            argv=argv,
            environment=caller.environment | admission.environment,
            folder=current_folder(),
            umask=caller.umask,
            ignored_signals=caller.ignored_signals,
            numbers=list(caller.descriptors),
            terminal="shared" if self._is_shared else "pty" if terminals else "none",
            foreground=self._has_lent,
            pty_numbers=terminals,
        )
        self._init.send("launch", list(caller.descriptors.values()), **launch._asdict())
        masters = self._init.expect("started", "init").descriptors
        own_terminals = [caller.descriptors[number] for number in terminals]
        self._relay = Relay(masters[0], own_terminals, self._controlling) if masters else None

    def attend(self) -> Outcome:
        """Returns once the command has ended and the log holds all that it did."""
        wait_status = self._wait()
        self._admission.supervisor.send("finish")
        answer = self._admission.supervisor.receive()
        if answer.fields.get("ended_by") == "timeout":
            status = EXIT_TIMEOUT
        elif wait_status is not None:
            status = exit_code(wait_status)
        else:
            status = EXIT_FAILED
            lost = FumehoodError(
                "the session's init was killed", "The command's status is unknown; run it again."
            )
            with suppress(OSError):
                os.write(2, lost.lines().encode())
        return Outcome(status, answer.kind == "finished" and not answer.fields.get("has_ended"))

    def _wait(self) -> int | None:
        """The command's wait status, or None if the init went away first."""
        relay = self._relay
        try:
            if relay:
                relay.engage()
            while True:
                watched = [self._init.fileno(), self._signals.fileno(), *(relay.readable() if relay else ())]
                ready = wait_for(watched, None, relay.writable() if relay else ())
                if relay:
                    relay.pump(ready)
                for number in self._signals.take():
                    self._pass_on(number)
                if self._init.fileno() in ready:
                    message = self._init.receive()
                    if message.kind != "stopped":
                        return message.fields.get("status")
                    self._mirror_stop(message.fields["number"])
        finally:
            self._reclaim_terminal()
            self._init.close()

    def _pass_on(self, number: int) -> None:
        if number in (signal.SIGCONT, signal.SIGWINCH) and self._relay:
            self._relay.engage()
        if number == signal.SIGCONT and self._wants_terminal and self._controlling.is_ours():
            self._init.send("foreground")
            self._has_lent = True
        self._init.send("signal", number=number, to_group=number in _FOR_THE_GROUP)

    def _reclaim_terminal(self) -> None:
        if self._relay:
            self._relay.release()
        if self._has_lent:
            self._controlling.take_back()
            self._has_lent = False

    def _mirror_stop(self, number: int) -> None:
        """Stops this process as the command stopped, so that the caller's shell sees it."""
        asks_for_terminal = self._is_shared and number in _WANTS_TERMINAL
        self._wants_terminal |= asks_for_terminal
        if not (asks_for_terminal and self._controlling.is_ours()):
            # Whoever sent SIGSTOP to the command alone will send SIGCONT to the command alone.
            if number == signal.SIGSTOP and not (self._has_lent or self._relay):
                return
            is_whole_job = self._has_lent or self._relay or asks_for_terminal
            self._reclaim_terminal()
            number = signal.SIGTSTP if number == signal.SIGSTOP else number
            handler = signal.signal(number, signal.SIG_DFL)
            os.kill(0 if is_whole_job else os.getpid(), number)
            signal.signal(number, handler)
            # Nobody stopped us, so nobody will bring us to the foreground: the command would spin.
            if (
                asks_for_terminal
                and not self._controlling.is_ours()
                and signal.SIGCONT not in self._signals.take()
            ):
                self._pass_on(signal.SIGHUP)
        self._pass_on(signal.SIGCONT)


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise FumehoodError("the current folder has been removed", "Change to one that exists.") from None
