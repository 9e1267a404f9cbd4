"""With command rules, --max-execs or rules by name, each exec waits here for the supervisor to judge it."""

import errno
import hashlib
import os
import time
from collections import deque
from contextlib import suppress

from fumehood.base.text import command_line
from fumehood.base.waiting import wait_until
from fumehood.linux.seccomp import HeldCalls
from fumehood.observer.live.denials import Denial, refused_command, too_many_execs
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.redact import redact
from fumehood.policy import program_names
from fumehood.policy.commands import CommandMatch, CommandRules
from fumehood.policy.model import Policy
from fumehood.protocol.decisions import Decision
from fumehood.session.approvals.asks import Ask, Asks
from fumehood.session.approvals.exec_limit import ExecLimit
from fumehood.session.approvals.held_exec import MAX_ARGUMENTS, HeldExec
from fumehood.session.monitor_link import MonitorLink

# After this long, an exec whose outcome cannot be told is taken to have succeeded.
_PATIENCE_SECONDS = 2.0
_TURN_SECONDS = 0.05  # then events, clients and the timeout have theirs
_SEARCH_SECONDS = 1.0  # a refusal stands for this long, for the rest of a search of PATH
_REMEMBERED = 4096
MAX_SHOWN = 16 << 10
_TOO_LONG_TO_SHOW = f"it has more than {MAX_SHOWN:,} characters, which no person would read; split it"
_TOO_MANY = f"it has more than {MAX_ARGUMENTS:,} arguments", "split it"
_UNREADABLE = "its arguments cannot be read", "try again"

_Key = tuple[int, int, bytes]


class ExecGate:
    def __init__(
        self,
        listener: int,
        policy: Policy,
        init_pid: int,
        recorder: Recorder,
        asks: Asks,
        monitor: MonitorLink,
    ) -> None:
        self._calls = HeldCalls(listener)
        self._policy, self._init_pid, self._monitor = policy, init_pid, monitor
        self._probes, self._recorder, self._asks = recorder.probes, recorder, asks
        has_commands = self._policy.deny_commands or self._policy.ask_commands
        self._commands = CommandRules(self._policy) if has_commands else None
        self._limit = ExecLimit(policy.max_execs, self._probes, monitor) if policy.max_execs else None
        self._cleared: deque[HeldExec] = deque()
        # One command is often several execs of one process: a search of PATH, `env`, an interpreter.
        self._approved: set[_Key] = set()
        self._refused_at: dict[_Key, float] = {}

    def fileno(self) -> int:
        return self._calls.fileno()

    def serve(self) -> None:
        if not wait_until(self._answer_all, _PATIENCE_SECONDS, self._recorder.drain):
            while self._cleared:
                self._refuse_for_limit(self._cleared.popleft())

    def _answer_all(self) -> bool:
        turn_ends = time.monotonic() + _TURN_SECONDS
        while time.monotonic() < turn_ends and (call := self._calls.take()):
            if call.thread == self._init_pid:
                self._calls.answer(call)  # the canary
                continue
            if self._limit:
                self._limit.note_return(call.thread)
            self._judge(HeldExec(call, self._monitor))
        while self._cleared:
            admitted = self._limit.admit(self._cleared[0]) if self._limit else True
            if admitted is None:
                return False
            if admitted:
                self._calls.answer(self._cleared.popleft().call)
            else:
                self._refuse_for_limit(self._cleared.popleft())
        return True

    def _judge(self, held: HeldExec) -> None:
        """No fault here may end the supervisor, or let the exec through."""
        try:
            if denial := self._by_name(held):
                self._refuse(held, denial)
                return
            found = self._match(self._commands, held) if self._commands else None
            if found is None:
                self._cleared.append(held)
            elif self._is_absent(held):
                self._calls.answer(held.call, errno.ENOENT)
            else:
                self._apply(held, *found)
        except Exception as error:
            number = error.errno if isinstance(error, OSError) else None
            if number == errno.ENAMETOOLONG:
                self._calls.answer(held.call, number)
                return
            reason, hint = _TOO_MANY if number == errno.E2BIG else _UNREADABLE
            denial = Denial("exec", f"pid {held.pid}", f"command rules: {reason}", hint)
            self._refuse(held, denial if self._calls.is_waiting(held.call) else None)

    def _by_name(self, held: HeldExec) -> Denial | None:
        rules = self._recorder.translator.rules  # which a grant replaces
        if not rules.policy.has_exec_names or (target := held.target()) is None:
            return None
        if not (rule := rules.decide("exec", target.path)).allows:
            # The namespace back end has to let the dynamic loader run, which would start a file by any name.
            is_loader = os.path.basename(target.path).startswith("ld-") and rules.policy.only_exec_names
            return Denial("exec", target.path, rule.name, rule.hint(target.path)) if is_loader else None
        if not (same := list(filter(target.is_at, program_names.held_files(rules.policy)))):
            return None
        spelt, argv = os.path.normpath(held.program), held.argv(program_names.WORDS_READ)
        refusal = program_names.judge(rules.policy, target.path, spelt, argv, same)
        return refusal and Denial("exec", *refusal)

    def _match(self, commands: CommandRules, held: HeldExec) -> tuple[CommandMatch, list[str]] | None:
        target = held.target()
        spellings = (held.program, *held.argv(1), *([target.path] if target else ()))
        if not commands.concerns(names := set(map(os.path.basename, spellings))):
            return None
        match = commands.match(names, argv := held.argv())
        return (match, argv) if match else None

    def _is_absent(self, held: HeldExec) -> bool:
        with suppress(OSError):
            return held.is_absent()
        return False

    def _apply(self, held: HeldExec, match: CommandMatch, argv: list[str]) -> None:
        # A digest, since the words may fill megabytes.
        words = hashlib.sha256(os.fsencode("\0".join((held.cwd, match.rule, *match.words)))).digest()
        key = (*held.identity(), words)
        if len(self._approved) + len(self._refused_at) > _REMEMBERED:
            self._approved.clear()
            self._refused_at.clear()
        if key in self._approved:
            self._cleared.append(held)
        elif key in self._refused_at and time.monotonic() < self._refused_at[key] + _SEARCH_SECONDS:
            self._refuse(held, None)
        elif match.asks and sum(map(len, argv)) + len(argv) <= MAX_SHOWN:
            self._ask(held, match, argv, key)
        else:
            denial = refused_command(match, argv)
            self._refuse(held, denial._replace(hint=_TOO_LONG_TO_SHOW) if match.asks else denial)
            self._refused_at[key] = time.monotonic()

    def _ask(self, held: HeldExec, match: CommandMatch, argv: list[str], key: _Key) -> None:
        target = held.target()

        def is_as_shown() -> bool:
            """The wait was long enough for another thread to change any of it."""
            now = HeldExec(held.call, self._monitor)
            with suppress(OSError):
                return (now.target(), now.cwd, now.argv()) == (target, held.cwd, argv)
            return False

        def on_decision(decision: Decision) -> None:
            if decision.is_approval and is_as_shown():
                self._approved.add(key)
                self._cleared.append(held)
                self.serve()
                return
            why = "it was changed while it waited" if decision.is_approval else decision.words()
            denial = refused_command(match, argv)._replace(hint=why)
            self._refuse(held, None if decision.decision == "withdrawn" else denial)
            self._refused_at[key] = time.monotonic()

        def is_wanted() -> bool:
            return self._calls.is_waiting(held.call) and not held.is_told_to_end()

        process = self._monitor.asker(held.pid, self._probes.exec_id(held.pid))
        process["program"] = target.path if target else held.program
        what, logged = command_line(argv), command_line(redact(argv))
        self._asks.put(Ask("command", what, logged, match.rule, process, on_decision, is_wanted))

    def _refuse_for_limit(self, held: HeldExec) -> None:
        if self._is_absent(held):
            self._calls.answer(held.call, errno.ENOENT)
            return
        program = "?"
        with suppress(OSError):
            program = os.path.normpath(held.program)
        self._refuse(held, too_many_execs(self._policy, program))

    def _refuse(self, held: HeldExec, denial: Denial | None) -> None:
        if denial:
            self._recorder.note_denial(self._probes.exec_id(held.pid) or 0, denial)
        self._calls.answer(held.call, errno.EACCES)
