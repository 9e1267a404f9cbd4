"""Answers the calls of a session's agent. None changes a rule, and each is written to the log."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Protocol

from fumehood.base.errors import FumehoodError
from fumehood.base.times import now
from fumehood.base.waiting import wait_until
from fumehood.linux.procfs import reopen
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.redact import redact
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.text import render
from fumehood.policy.context import context_block, published_lines
from fumehood.policy.rules import ACTIONS
from fumehood.protocol.decisions import Decision
from fumehood.service.workers import WorkerProcesses
from fumehood.session.agent import feedback
from fumehood.session.agent.listener import Call
from fumehood.session.agent.policy_check import check
from fumehood.session.agent.tool_calls import ToolCallTracker
from fumehood.session.approvals.asks import Ask, Asks
from fumehood.session.approvals.grants import LivePolicy
from fumehood.session.monitor_link import MonitorLink

if TYPE_CHECKING:
    from fumehood.observer.events import Call as CallEvent
    from fumehood.observer.events import Deny

MAX_QUESTION = 2_000
_LOGGED_WIDTH = 300
_EXIT_SECONDS = 0.05


class Limits(Protocol):
    def feedback(self, *, only_news: bool) -> str: ...


class AgentRequestHandler:
    def __init__(
        self,
        policy: LivePolicy,
        recorder: Recorder,
        asks: Asks,
        monitor: MonitorLink,
        workers: WorkerProcesses,
        log: int,
        published: Mapping[int, str],
        limits: Limits | None,
    ) -> None:
        """`published` changes in place."""
        self._published, self._limits = published, limits
        self._ports_told: set[tuple[int, str]] = set()
        self._live, self._recorder, self._asks = policy, recorder, asks
        self._monitor, self._workers, self._log = monitor, workers, log
        self._is_coarse = policy.info.policy.coarse_feedback
        self._tool_calls = ToolCallTracker(recorder)
        self._receipt_worker = self._secrets_told = 0
        self._handlers: dict[str, Callable[[Call], None]] = {
            "policy": self._policy,
            "check": self._check,
            "denials": self._denials,
            "receipt": self._receipt,
            "mark": self._mark,
            "ask": self._ask,
        }

    def handle(self, call: Call) -> None:
        if (name := call.text("kind")) not in self._handlers:
            raise FumehoodError("there is no such call", f"Use one of: {', '.join(self._handlers)}.")
        self._handlers[name](call)

    def _actor(self, call: Call) -> int:
        return self._recorder.probes.exec_id(call.pid) or 0

    def _note(self, call: Call, about: str | None = None) -> None:
        self._recorder.catch_up()
        event: CallEvent = {"kind": "call", "time": now(), "call": call.text("kind"), "by": self._actor(call)}
        if about is not None:
            event["about"] = about
        self._recorder.note(event)

    def _policy(self, call: Call) -> None:
        self._note(call)
        call.tell(context_block(self._live.info.policy, self._published))

    def _check(self, call: Call) -> None:
        action, target = (
            next((each for each in ACTIONS if each == call.text("action")), None),
            call.text("target"),
        )
        if action is None:
            raise FumehoodError("there is no such action", f"Use one of: {', '.join(ACTIONS)}.")
        self._note(call, about=f"{action} {redact([target])[0][:_LOGGED_WIDTH]}")
        spelt, hints = call.text("spelt", ""), self._recorder.translator.hints
        answer = check(self._live.info, self._live.rules, action, target, spelt, hints)
        brief = "allowed" if answer.allowed else "denied"
        text = brief if self._is_coarse else answer.text()
        call.answer({"kind": "answer", "allowed": answer.allowed, "text": text})

    def _denials(self, call: Call) -> None:
        self._note(call)
        told = self._feedback(self._recorder.denials_since(0), list(self._recorder.secrets_opened.items()))
        hits = self._limits.feedback(only_news=False) if self._limits else ""
        call.tell("\n".join(filter(None, [told, hits])))

    def _mark(self, call: Call) -> None:
        if (phase := call.text("phase")) not in ("start", "end"):
            raise FumehoodError("there is no such phase", "Use start or end.")
        denials = self._tool_calls.mark(
            phase, call.text("id"), call.text("tool"), call.text("summary"), self._actor(call)
        )
        opened = list(self._recorder.secrets_opened.items())[self._secrets_told :] if phase == "end" else []
        self._secrets_told += len(opened)
        ports = {*self._published.items()} - self._ports_told if phase == "end" else set()
        self._ports_told |= ports
        hits = self._limits.feedback(only_news=True) if self._limits and phase == "end" else ""
        parts = [self._feedback(denials, opened), hits, *published_lines(dict(sorted(ports)))]
        call.tell("\n".join(filter(None, parts)))

    def _feedback(self, denials: list[Deny], opened: list[tuple[str, str]]) -> str:
        coarse = self._is_coarse
        parts = feedback.of_denials(denials, coarse=coarse), feedback.of_secrets(opened, coarse=coarse)
        return "\n".join(filter(None, parts))

    def _ask(self, call: Call) -> None:
        if not 0 < len(question := call.text("question").strip()) <= MAX_QUESTION:
            raise FumehoodError(f"a question has 1 to {MAX_QUESTION:,} characters", "Shorten it.")

        def on_decision(decision: Decision) -> None:
            call.answer(
                {
                    "kind": "answer",
                    "decision": decision.decision,
                    "answer": decision.answer,
                    "text": decision.words(),
                }
            )

        process = self._monitor.asker(call.pid, self._actor(call) or None)
        logged = redact([question])[0]
        self._asks.put(Ask("question", question, logged, None, process, on_decision, call.is_awaited))

    def _receipt(self, call: Call) -> None:
        """A fork reads the log, which may be long, so that the events do not wait."""
        if not wait_until(lambda: self._workers.has_ended(self._receipt_worker), _EXIT_SECONDS):
            raise FumehoodError("the last receipt is still being worked out", "Ask again in a moment.")
        self._note(call)
        self._receipt_worker = self._workers.fork(
            [call.connection.fileno(), self._log], lambda: self._tell_receipt(call)
        )
        call.connection.close()

    def _tell_receipt(self, call: Call) -> None:
        with open(reopen(self._log), "rb") as file:
            receipt = fold_receipt(LogReader(file, "the log"), is_supervised=True)
        call.tell(feedback.coarse_receipt(receipt) if self._is_coarse else render(receipt, brief=False))
