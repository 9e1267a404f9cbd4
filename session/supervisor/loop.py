"""The one process that writes a session's record. It answers clients, and ends the session."""

from __future__ import annotations

import itertools
import os
import signal
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.gaps import Gap
from fumehood.base.status import exit_code
from fumehood.base.times import now
from fumehood.linux.procfs import reopen
from fumehood.linux.signals import JOB_SIGNALS, SignalQueue, wait_for
from fumehood.observer.live.discarded import find_discarded
from fumehood.observer.log.reader import LogReader
from fumehood.observer.log.redact import redact
from fumehood.observer.metrics.counts import ended_key
from fumehood.policy.environment import changes, dropped
from fumehood.probes.ring import BATCH_BYTES
from fumehood.protocol import envelope
from fumehood.protocol.channel import MAX_DESCRIPTORS
from fumehood.service.reserve import explain_full_disk
from fumehood.session.client.joining import join_message
from fumehood.session.supervisor.services import Services
from fumehood.session.supervisor.start import Session, SessionStart
from fumehood.session.supervisor.status import StatusPublisher

if TYPE_CHECKING:
    from fumehood.linux.processes import Process
    from fumehood.protocol.control import ClientChannel
    from fumehood.protocol.messages import Admitted, Finished, Join

# After a drain the ring is left alone this long, so that events come in batches and not one a wake-up.
_REST_SECONDS = 0.01
_PUBLISH_SECONDS = 1.0
# Some metrics change with no event, and the reaper wants to know when a supervisor last lived.
_HEARTBEAT_SECONDS = 5.0
_LAST_SYNC_SECONDS = 20
_FIRST_TICKET = 0
_TOLD_AT_THE_START = (
    *("containers", "container-rules"),
    *("unknown-past", "no-workspace", "open-files", "attached-network"),
)
_LATE = Gap(
    "supervisor-late", "the supervisor was held up, so the init ended the session; leftovers may be unlisted"
)

_CALLER_GONE = Gap("caller-gone", "the program that started the session died, so the session was ended")


def supervise(start: SessionStart) -> None:
    try:
        supervisor = _Supervisor(session := start.run())
    except Exception as failure:
        error, canary = explain_full_disk(failure, start.terms.state.path), start.canary
        result = canary.result if canary else None
        start.monitor.send({"kind": "start-failed", "cause": error.cause, "fix": error.fix, "canary": result})
        return
    try:
        supervisor.run(session.first_client)
    except Exception as failure:
        session.first_client.send_error(explain(failure))


class _Supervisor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._plan = session.plan
        self._recorder = session.recorder
        self._control = session.control
        self._signals = SignalQueue([signal.SIGTERM], set(JOB_SIGNALS) - {signal.SIGTERM})
        self._clients: dict[int, ClientChannel] = {}
        self._tickets = itertools.count(_FIRST_TICKET)
        timeout = session.plan.policy.timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._save_at = time.monotonic() + _HEARTBEAT_SECONDS
        self._status = StatusPublisher(session)
        self._services = Services(session)
        self._is_ending = False
        self._ended_by: str | None = None
        self._exit_code: int | None = None
        self._tied: ClientChannel | None = None
        self._has_own_command = not session.plan.policy.attached
        self._recorder.counts["sessions_started"] = 1
        self._status.publish()

    def run(self, first_client: ClientChannel) -> None:
        self._clients[first_client.fileno()] = first_client
        self._admit(first_client, join_message(self._plan.environment))
        is_resting = False
        while not self._is_ending:
            self._handle(self._wait(is_resting))
            is_resting = self._recorder.drain_batch() > 0
            self._services.follow_events()
            self._keep_time(is_active=is_resting)
            self._recorder.note_gaps(self._session.monitor.take_gaps())
        self._end(first_client)

    def _wait(self, is_resting: bool) -> set[int]:
        ring = self._recorder.probes.ring
        watched = [
            self._session.init.channel.fileno(),
            self._session.monitor.channel.fileno(),
            self._control.fileno(),
            self._signals.fileno(),
            *self._clients,
            *self._services.descriptors(),
        ]
        if is_resting:
            return wait_for(watched, 0 if ring.backlog() > BATCH_BYTES else _REST_SECONDS)
        wake_at = min(self._save_at, self._deadline or self._save_at, *self._services.wake_times())
        return wait_for([*watched, ring.fileno()], wake_at - time.monotonic())

    def _handle(self, ready: set[int]) -> None:
        session = self._session
        if session.init.channel.fileno() in ready and not session.init.note(session.init.channel.receive()):
            self._begin_ending("stop" if self._signals.take() else None)
        if self._signals.take():
            self._begin_ending("stop")
        # It may have told of a cancellation just before its command ended.
        if (tied := self._tied) and tied.fileno() in ready and not self._is_ending:
            ready = ready - {tied.fileno()}
            self._answer(tied)
        self._note_ended_jobs()
        if self._services.serve(ready):
            self._save_at = min(self._save_at, time.monotonic() + _PUBLISH_SECONDS)
        for descriptor in ready & self._clients.keys():
            if not self._is_ending:
                self._answer(self._clients[descriptor])
        # Being out of descriptors is no reason to abandon the session.
        with suppress(OSError):
            if self._control.fileno() in ready and (client := self._control.accept()):
                self._clients[client.fileno()] = client

    def _keep_time(self, *, is_active: bool) -> None:
        moment = time.monotonic()
        if self._deadline is not None and moment >= self._deadline:
            self._begin_ending("timeout")
        if self._session.followed and self._session.followed.has_gone:
            self._begin_ending("exit")
        if moment >= self._save_at or self._status.lacks_an_ask:
            overlaps = self._session.overlaps
            pause = _REST_SECONDS if overlaps.look() else _PUBLISH_SECONDS if overlaps.has_company else None
            self._save_at = moment + (pause or _HEARTBEAT_SECONDS)
            self._status.save(in_background=True)
        if is_active or self._status.is_writing:
            self._save_at = min(self._save_at, moment + _PUBLISH_SECONDS)

    def _begin_ending(self, cause: str | None) -> None:
        if not self._is_ending:
            self._is_ending, self._ended_by = True, cause

    def _answer(self, client: ClientChannel) -> None:
        request, descriptors = client.receive_with_descriptors()
        if request["kind"] == "subscribe" and descriptors:
            self._session.asks.subscribe(descriptors.pop())
        elif request["kind"] == "join" and self._plan.policy.attached:
            fix = "Start it there yourself, as with `docker exec`; the session then records it."
            client.send_error(FumehoodError("an attached session starts no command", fix))
        elif request["kind"] == "join":
            try:
                self._session.canary.check()
                self._admit(client, request)
            except (FumehoodError, OSError) as error:
                client.send_error(explain(error))
                self._status.save()
        elif request["kind"] == "finish":
            self._finish(client, only_log=request.get("only_log", False))
        elif request["kind"] == "tie":
            self._tied = client
        elif request["kind"] == "cancelled":
            self._recorder.note_gaps(
                [Gap("cancelled", f"the run was cancelled by signal {request['number']}")]
            )
        elif request["kind"] == "keep":
            self._has_own_command = False
            client.send(request)
        elif request["kind"] == "asks" or request["kind"] == "grant" or request["kind"] == "settle":
            self._services.answer(client, request)
            self._save_at = min(self._save_at, time.monotonic() + _PUBLISH_SECONDS)
        elif request["kind"] == "stop":
            if is_done := request.get("is_done") and client is self._tied and self._exit_code is None:
                self._exit_code = 0
            self._begin_ending("exit" if is_done else "stop")
        else:
            if client is self._tied:
                self._lose_caller()
            if request["kind"] != "closed" and client.peer_version > envelope.VERSION:
                client.send_error(envelope.outdated_session())
            del self._clients[client.fileno()]
            client.close()
        for descriptor in descriptors:
            os.close(descriptor)
        self._note_ended_jobs()

    def _finish(self, client: ClientChannel, *, only_log: bool) -> None:
        self._session.init.ask({"kind": "sync"})
        self._note_ended_jobs()
        if client is self._tied:
            self._tied = None
        if self._is_ending:
            return
        if only_log:
            self._recorder.catch_up()
            self._recorder.count_losses()
            self._save_at = min(self._save_at, time.monotonic() + _PUBLISH_SECONDS)
        else:
            self._complete_record()
            self._status.save()
        client.send({"kind": "finished"})

    def _lose_caller(self) -> None:
        if not self._is_ending:
            self._recorder.note_gaps([_CALLER_GONE])
        self._begin_ending("stop")

    def _complete_record(self) -> None:
        """For a receipt that is about to be made."""
        self._recorder.drain()
        if self._session.limits:
            self._session.limits.look(in_full=True)
        self._session.overlaps.finish()

    def _admit(self, client: ClientChannel, variables: Join) -> None:
        environment = self._environment_for(variables)
        session, ticket = self._session, next(self._tickets)
        if session.limits:
            session.limits.before_a_launch(ticket)
        for_client, for_init = socket.socketpair()
        log = reopen(session.log)
        session.init.channel.send(
            {"kind": "client", "ticket": ticket, "deadline": self._deadline}, [for_init.fileno()]
        )
        terms: Admitted = {
            "kind": "admitted",
            "session": session.id,
            "owner_uid": session.summary.uid,
            "environment": environment,
            "may_share_terminal": ticket == _FIRST_TICKET and not self._plan.keep,
            "tells_of_asks": True,
        }
        if ticket == _FIRST_TICKET:
            terms["is_unattended"] = self._plan.policy.unattended
            terms["warnings"] = [each for each in session.policy.info.gaps if each.code in _TOLD_AT_THE_START]
        client.send(terms, [for_client.fileno(), log])
        os.close(log)
        for_client.close()
        for_init.close()

    def _environment_for(self, variables: Join) -> dict[str, str | None]:
        """A client tells the names of its variables, never their values."""
        session, policy = self._session, self._plan.policy
        if policy.scrub_env and "secrets" not in variables:
            raise FumehoodError(
                "this `fumehood` cannot scrub its environment", "Use the one that ran the session."
            )
        changed = changes(policy, variables.get("present", ()), variables.get("secrets", ()))
        if names := dropped(policy, variables.get("secrets", ())):
            self._recorder.note({"kind": "env", "time": now(), "dropped": names})
        changed |= session.tool_variables
        changed |= session.gateways.variables if session.gateways else {}
        return changed | {"TMPDIR": session.scratch.temporary, "FUMEHOOD_SESSION": session.id}

    def _note_ended_jobs(self) -> None:
        if (takeover := self._session.init.takeover) and takeover["is_timed_out"]:
            self._begin_ending("timeout")
        while self._session.init.ended_jobs:
            job = self._session.init.ended_jobs.pop()
            if job["ticket"] == _FIRST_TICKET and self._has_own_command:
                self._on_command_end(job["status"])

    def _on_command_end(self, status: int | None) -> None:
        cause = None
        if status is not None:
            self._exit_code, cause = exit_code(status), "signal" if os.WIFSIGNALED(status) else "exit"
        elif self._tied:
            self._lose_caller()
        if not self._plan.keep or status is None:
            self._begin_ending(cause)
        if not self._is_ending:
            self._recorder.catch_up()
            with self._session.reserve.borrowed():
                self._recorder.note_counted(
                    {
                        "kind": "command_end",
                        "time": now(),
                        "ended_by": cause,
                        "exit_code": self._exit_code,
                        "usage": self._session.cgroup.usage(),
                    }
                )
            self._note_leftovers(killed=False)
            self._status.summary = self._status.summary._replace(state="kept", exit_code=self._exit_code)
            self._status.save()

    def _command_pid(self) -> int | None:
        with suppress(OSError, FumehoodError), open(reopen(self._session.log), "rb") as file:
            events = LogReader(file, "the log").known_events()
            return next((event["pid"] for event in events if event["kind"] == "exec"), None)
        return None

    def _note_leftovers(self, *, killed: bool) -> None:
        session = self._session
        if not session.cgroup.count_processes(but=session.init.pid):
            return
        alive = cast("list[Process]", session.monitor.ask({"kind": "processes"}))
        # A command that is stopped or timed out is not its own leftover.
        has_command = self._exit_code is None and self._has_own_command
        command = self._command_pid() if alive and has_command else None
        for process in alive:
            pid, exec_id = process["pid"], self._recorder.probes.exec_id(process["pid"])
            is_inits_fork = exec_id is None and process["name"] == "fumehood-init"
            if pid != command and not is_inits_fork:
                ports = sorted({listener["port"] for listener in process["listening"]})
                self._recorder.note(
                    {
                        "kind": "leftover",
                        "time": now(),
                        "id": exec_id,
                        "pid": pid,
                        "argv": redact(process["argv"]),
                        "ports": ports,
                        "killed": killed,
                    }
                )

    def _end(self, first_client: ClientChannel) -> None:
        session, recorder = self._session, self._recorder
        recorder.drain()
        self._note_leftovers(killed=not self._plan.policy.attached)
        session.init.channel.send({"kind": "ending", "is_timed_out": self._ended_by == "timeout"})
        self._services.stop_asking()
        session.cgroup.end_work(session.init.pid, self._services.keep_up)
        session.init.channel.socket.settimeout(_LAST_SYNC_SECONDS)
        session.init.ask({"kind": "sync"})
        self._note_ended_jobs()
        if session.init.takeover:
            recorder.note_gaps([_LATE])
        is_empty = session.cgroup.kill_with_init()
        recorder.note_gaps(session.monitor.take_gaps())
        self._services.close()

        self._complete_record()
        self._services.notify_of_secrets()
        session.reserve.lend()
        for entry in find_discarded(self._plan.policy):
            recorder.note({"kind": "discarded", "time": now(), **entry})
        ended_at = recorder.close(
            ended_by=self._ended_by,
            exit_code=self._exit_code,
            is_empty=is_empty,
            usage=session.cgroup.usage(),
        )
        recorder.counts[ended_key(self._ended_by, self._exit_code)] = 1
        self._status.summary = self._status.summary._replace(
            state="exited", ended_at=ended_at, exit_code=self._exit_code
        )
        # On a full disk the log may lack its end, and then a receipt needs the file events.
        # It needs them for stale tests too.
        stretches = (
            []
            if recorder.log.unwritten or recorder.translator.reads.has_tests
            else recorder.log.file_stretches
        )
        finished: Finished = {
            "kind": "finished",
            "has_ended": True,
            "ended_by": self._ended_by,
            "file_stretches": stretches,
        }
        # `run` makes its receipt meanwhile, and then waits for the monitor to end.
        if has_first_client := first_client in self._clients.values():
            first_client.send(finished)
        summary, metrics = self._status.current()
        waiting = sorted(self._clients.values(), key=lambda each: each is not first_client)[:MAX_DESCRIPTORS]
        session.monitor.channel.send(
            {
                "kind": "close",
                "summary": summary,
                "metrics": metrics,
                "store_bytes": session.snapshot.store.bytes_added if session.snapshot else 0,
                "notices": session.recorder.take_notices(),
                "finished": finished,
                "has_first_client": has_first_client,
            },
            [each.fileno() for each in waiting],
        )
