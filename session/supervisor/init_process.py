"""The supervisor's side of the init: questions to it, the jobs that it reports, and its canary."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.waiting import wait_until
from fumehood.linux.signals import wait_for
from fumehood.observer.live.recorder import Recorder
from fumehood.policy.model import Scratch
from fumehood.protocol.channel import Channel
from fumehood.service.init.canary import is_recorded, judge_canary

if TYPE_CHECKING:
    from fumehood.protocol.messages import (
        Closed,
        Failure,
        InitToSupervisor,
        JobEnded,
        SupervisorToInit,
        TookOver,
    )
    from fumehood.session.approvals.exec_gate import ExecGate

_CANARY_SECONDS = 0.5


class InitProcess:
    def __init__(
        self, pid: int, channel: Channel[SupervisorToInit, InitToSupervisor], gate: ExecGate | None
    ) -> None:
        self.pid, self.channel, self._gate = pid, channel, gate
        self.ended_jobs: list[JobEnded] = []
        self.unlaunched: set[int] = set()  # with --max-memory: the tickets for which it may yet fork
        self.takeover: TookOver | None = None

    def note(self, message: InitToSupervisor | Failure | Closed) -> bool:
        """False unless it is one that the init sends unasked."""
        if message["kind"] == "ended" or message["kind"] == "launched":
            self.unlaunched.discard(message["ticket"])
        if message["kind"] == "ended":
            self.ended_jobs.append(message)
        elif message["kind"] == "took-over":
            self.takeover = message
        return message["kind"] in ("ended", "launched", "took-over")

    def ask(self, question: SupervisorToInit) -> InitToSupervisor | Failure | Closed:
        """Jobs that end meanwhile are left in `ended_jobs`."""
        self.channel.send(question)
        while self.note(answer := self._next_message()):
            pass
        return answer

    def _next_message(self) -> InitToSupervisor | Failure | Closed:
        """The init may itself be waiting at the gate."""
        while self._gate:
            ready = wait_for([self.channel.fileno(), self._gate.fileno()], self.channel.socket.gettimeout())
            if ready != {self._gate.fileno()}:
                break
            self._gate.serve()
        return self.channel.receive()


class Canary:
    """Has the init try the decoys, and sees that each attempt was both refused and recorded."""

    def __init__(self, init: InitProcess, recorder: Recorder, scratch: Scratch, backend: str) -> None:
        self._init, self._recorder, self._scratch, self._backend = init, recorder, scratch, backend
        self.result: tuple[float, bool] | None = None  # when it was last tried, and whether it passed

    def check(self) -> None:
        recorder, is_first = self._recorder, self.result is None
        recorder.drain()
        recorded = recorder.translator.refused_to_init
        recorded.clear()
        lost_before = recorder.probes.lost_events()
        answer = self._init.ask({"kind": "canary"})
        if answer["kind"] != "canary":
            raise FumehoodError("the session's init went away", "See whether it was killed (`dmesg`).")
        self.result = (time.time(), False)
        recorder.drain()
        # In a busy session, the canary's events may wait behind one that is still being written.
        wait_until(lambda: is_recorded(self._scratch, recorded), _CANARY_SECONDS, recorder.drain)
        # Where a command has filled the ring, they are among the counted losses.
        is_excused = not is_first and recorder.probes.lost_events() > lost_before
        judge_canary(self._backend, answer["let_through"], is_excused or is_recorded(self._scratch, recorded))
        self.result = (time.time(), True)
