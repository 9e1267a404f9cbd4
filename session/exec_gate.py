"""With command rules or --max-execs, each exec waits here until the supervisor has judged it."""

import errno
import os
from collections import deque
from contextlib import suppress

from fumehood.base.text import command_line
from fumehood.enforce.backend import Setting
from fumehood.enforce.policy.commands import CommandMatch, CommandRules
from fumehood.linux.held_calls import HeldCalls
from fumehood.linux.identity import file_rights_of
from fumehood.observer.denials import Denial, refused_command, too_many_execs
from fumehood.observer.recorder import Recorder
from fumehood.observer.redact import redact
from fumehood.probes.enrolment import Enrolment
from fumehood.session import processes
from fumehood.session.asks import Ask, Asks, Decision
from fumehood.session.cgroup import wait_until
from fumehood.session.exec_limit import ExecLimit
from fumehood.session.held_exec import HeldExec

# After this long, an exec whose outcome cannot be told is taken to have succeeded.
_PATIENCE_SECONDS = 2.0
_MOST_AT_ONCE, _REMEMBERED = 256, 4096


class ExecGate:
    def __init__(
        self,
        listener: int,
        setting: Setting,
        init_pid: int,
        enrolment: Enrolment,
        recorder: Recorder,
        asks: Asks,
    ) -> None:
        self._calls = HeldCalls(listener)
        self._policy, self._owner = setting.rules.policy, setting.owner
        self._init_pid, self._enrolment, self._recorder, self._asks = init_pid, enrolment, recorder, asks
        has_commands = self._policy.deny_commands or self._policy.ask_commands
        self._commands = CommandRules(self._policy) if has_commands else None
        self._limit = ExecLimit(self._policy.max_execs, enrolment) if self._policy.max_execs else None
        self._cleared: deque[HeldExec] = deque()
        # One command is often several execs of one process: a search of PATH, `env`, an interpreter.
        self._decided: dict[tuple[object, ...], bool] = {}

    def fileno(self) -> int:
        return self._calls.fileno()

    def serve(self) -> None:
        if not wait_until(self._answer_all, _PATIENCE_SECONDS, self._recorder.drain):
            while self._cleared:
                self._refuse_for_limit(self._cleared.popleft())

    def _answer_all(self) -> bool:
        for _ in range(_MOST_AT_ONCE):
            if not (call := self._calls.take()):
                break
            if call.thread == self._init_pid:
                self._calls.answer(call)  # the canary
                continue
            if self._limit:
                self._limit.note_return(call.thread)
            self._judge(HeldExec(call))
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
        try:
            found = self._match(self._commands, held) if self._commands else None
            if found is None:
                self._cleared.append(held)
            elif self._is_absent(held):
                self._calls.answer(held.call, errno.ENOENT)
            else:
                self._apply(held, *found)
        except OSError:
            denial = Denial(
                "exec", f"pid {held.pid}", "command rules: its arguments cannot be read", "try again"
            )
            self._refuse(held, denial if self._calls.is_waiting(held.call) else None)

    def _match(self, commands: CommandRules, held: HeldExec) -> tuple[CommandMatch, list[str]] | None:
        program = held.program
        own_files = f"/proc/{held.call.thread}/"
        names = {os.path.basename(each) for each in (program, *held.argv(1))}
        with file_rights_of(self._owner):
            for spelling in ("/proc/self/", "/proc/thread-self/"):
                program = (
                    own_files + program.removeprefix(spelling) if program.startswith(spelling) else program
                )
            names.add(os.path.basename(os.path.realpath(program)))
        if not commands.concerns(names):
            return None
        match = commands.match(names, argv := held.argv())
        return (match, argv) if match else None

    def _is_absent(self, held: HeldExec) -> bool:
        with suppress(OSError):
            _ = held.program
            with file_rights_of(self._owner):
                return held.is_absent()
        return False

    def _apply(self, held: HeldExec, match: CommandMatch, argv: list[str]) -> None:
        key = (held.identity(), match.rule, match.words)
        if len(self._decided) > _REMEMBERED:
            self._decided.clear()
        if self._decided.get(key):
            self._cleared.append(held)
        elif key in self._decided:
            self._refuse(held, None)
        elif not match.asks:
            self._decided[key] = False
            self._refuse(held, refused_command(match, argv))
        else:
            self._ask(held, match, argv, key)

    def _ask(self, held: HeldExec, match: CommandMatch, argv: list[str], key: tuple[object, ...]) -> None:
        def on_decision(decision: Decision) -> None:
            # The person saw these words, and the wait was long enough for another thread to change them.
            is_unchanged = False
            with suppress(OSError):
                is_unchanged = (HeldExec(held.call).program, held.argv()) == (held.program, argv)
            self._decided[key] = decision.is_approval and is_unchanged
            if self._decided[key]:
                self._cleared.append(held)
                self.serve()
            else:
                why = "its arguments changed while it waited" if decision.is_approval else decision.words()
                denial = refused_command(match, argv)._replace(hint=why)
                self._refuse(held, None if decision.decision == "withdrawn" else denial)

        process = processes.asker(held.pid, self._enrolment.exec_id(held.pid)) | {"program": held.program}
        what, logged = command_line(argv), command_line(redact(argv))
        self._asks.put(
            Ask(
                "command",
                what,
                logged,
                match.rule,
                process,
                on_decision,
                lambda: self._calls.is_waiting(held.call),
            )
        )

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
            self._recorder.note_denial(self._enrolment.exec_id(held.pid) or 0, denial)
        self._calls.answer(held.call, errno.EACCES)
