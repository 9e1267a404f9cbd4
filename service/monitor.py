"""The root process beside each session. It does for the supervisor the few things that need root."""

from __future__ import annotations

import errno
import os
import re
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base import hashing
from fumehood.base.errors import FumehoodError, explain
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.processes import describe
from fumehood.linux.procfs import parse_cgroup
from fumehood.linux.signals import JOB_SIGNALS, SignalQueue, wait_for
from fumehood.policy.model import Scratch
from fumehood.policy.rules import Action, Rules
from fumehood.protocol.channel import Channel
from fumehood.protocol.plan import parse_policy
from fumehood.service.build import Parts, enforced_by
from fumehood.service.cleanup.journal import LiveLines, announce_end
from fumehood.service.cleanup.reaper import reap_a_few
from fumehood.service.limits import OomShield
from fumehood.service.notify import Notifier
from fumehood.service.planner_process import PlannerProcess
from fumehood.service.quotas import check_rule_size
from fumehood.service.status import StatusWriter
from fumehood.service.teardown import member_pids, take_down

if TYPE_CHECKING:
    from fumehood.protocol.messages import Closed, Failure
    from fumehood.protocol.verbs import Close, Fields, LookAtProcess, MonitorVerb, Publish, StartFailed, Widen

# Of a process in the session. Of any other, only its cgroup.
_READABLE = ("cgroup", "cmdline", "oom_score_adj", "stat", "status", "syscall")
_LINKS = r"cwd|root|exe|fd/[0-9]{1,10}"
_SIGNALS = {signal.SIGTERM, signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL}


def _read_at(folder: int, name: str) -> str:
    with open(os.open(name, os.O_RDONLY, dir_fd=folder), "rb", buffering=0) as file:
        return os.fsdecode(file.read())


class Monitor:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._channel = parts, parts.supervisor.channel
        self._state, self._session = parts.terms.state, parts.terms.session
        self._sandbox, self._info = parts.backend.sandbox, parts.info
        self._status = StatusWriter(parts)
        self._journal = LiveLines()
        self._shield = OomShield(parts.init_pid) if parts.plan.policy.max_memory else None
        # systemd sends its SIGTERM to all, and the supervisor must end things in order.
        self._signals = SignalQueue([signal.SIGCHLD], JOB_SIGNALS)
        self._has_init, self._has_reaped = True, False
        self._planner: PlannerProcess | None = None

    def await_start(self) -> StartFailed | None:
        """A session has started once it is published. Until then the supervisor can still give it up."""
        while not self._status.written:
            message, _ = self._next_message()
            if message["kind"] == "start-failed":
                return message
            if message["kind"] != "publish":
                if message["kind"] in ("closed", "error", "close"):
                    raise self._channel.error_for(message, "supervisor")
                self._answer(cast("MonitorVerb", message))
            else:
                if follower := self._parts.follower:
                    follower.take_init_back(self._parts.cgroup, self._parts.init_pid)
                self._channel.send({"kind": "result", "value": self._publish(message)})
        return None

    def serve(self, planner: PlannerProcess | None) -> None:
        """If the supervisor dies, this leaves too. The rules stay, and a reaper clears up."""
        self._planner = planner
        self._look_after_children()
        hashing.load()
        while True:
            message, descriptors = self._next_message()
            if message["kind"] == "close":
                self._close(message, descriptors)
            if message["kind"] in ("close", "closed", "error"):
                return
            self._answer(cast("MonitorVerb", message))
            if not self._has_reaped and message["kind"] == "publish" and self._is_kept_and_stored(message):
                self._has_reaped = True
                reap_a_few(self._state, self._session)

    def _is_kept_and_stored(self, message: Publish) -> bool:
        return message["summary"]["state"] == "kept" and not self._status.is_writing

    def _next_message(self) -> tuple[MonitorVerb | StartFailed | Close | Failure | Closed, list[int]]:
        backend, init_pid = self._parts.backend, self._parts.init_pid
        while True:
            mounts = backend.mount_watch_descriptor() if self._has_init else None
            ready = wait_for([self._channel.fileno(), self._signals.fileno(), *filter(None, [mounts])])
            if self._signals.take():
                self._look_after_children()
            if mounts in ready:
                with suppress(OSError):
                    if gaps := backend.repair_mounts(init_pid):
                        self._channel.send({"kind": "gaps", "gaps": list(gaps)})
            if self._channel.fileno() in ready:
                message, descriptors = self._channel.receive_with_descriptors()
                return cast("MonitorVerb", message), descriptors

    def _look_after_children(self) -> None:
        if self._planner:
            self._planner.collect()
        # Its owner can stop the init, and the supervisor would then wait for it.
        with suppress(ChildProcessError):
            if self._has_init and os.waitid(os.P_PID, self._parts.init_pid, os.WSTOPPED | os.WNOHANG):
                os.kill(self._parts.init_pid, signal.SIGCONT)

    def _answer(self, verb: MonitorVerb) -> None:
        try:
            if verb["kind"] == "open":
                descriptor = self._open(verb)
                self._channel.send({"kind": "result", "value": None}, [descriptor])
                os.close(descriptor)
            else:
                self._channel.send({"kind": "result", "value": self._result(verb)})
        except OSError as error:
            self._channel.send({"kind": "result", "value": error.filename, "errno": error.errno or errno.EIO})
        except Exception as error:
            self._channel.send_error(explain(error))

    def _result(self, verb: MonitorVerb) -> object:
        parts = self._parts
        if verb["kind"] == "publish":
            return self._publish(verb)
        if verb["kind"] == "read" and verb["name"] in _READABLE:
            return self._read(verb)
        if verb["kind"] == "processes":
            return describe(member_pids(parts.current_manifest))
        if verb["kind"] == "containers" and parts.follower and parts.plan.policy.docker_socket:
            return parts.follower.place_containers(is_slice=bool(verb["is_slice"]))
        if verb["kind"] == "notices" and self._status.written:
            self._journal.add(self._status.written[0], verb["notices"])
            self._journal.send()
        elif verb["kind"] == "signal" and _SIGNALS.issuperset(verb["numbers"]):
            parts.cgroup.send_signals(parts.init_pid, *verb["numbers"], only=verb.get("pids"))
        elif verb["kind"] == "shield" and self._shield and verb["helpers"] is None:
            self._shield.lower()
        elif verb["kind"] == "shield" and self._shield:
            self._shield.raise_over(set(verb["helpers"] or ()).intersection(parts.cgroup.pids()))
        elif verb["kind"] == "networks" and parts.follower:
            parts.follower.serve_networks(verb["pids"])
        elif verb["kind"] == "kill":
            return self._kill()
        elif verb["kind"] == "try-grant" or verb["kind"] == "grant":
            return self._widen(verb)
        elif verb["kind"] == "notify" and parts.plan.notify:
            environment = {**parts.plan.environment, "FUMEHOOD_STATE_DIR": self._state.path}
            Notifier(parts.plan.notify, parts.requester, environment, parts.cgroup).notify(verb["facts"])
        else:
            raise FumehoodError("the monitor does not do that", "This is a bug in Fumehood; report it.")
        return None

    def _publish(self, message: Publish) -> tuple[bool, bool]:
        """Whether it is stored, and whether the owner's share of the disk has room for more."""
        is_stored, has_room = self._status.offer(message), True
        self._journal.send()
        if self._parts.quota:
            with suppress(OSError):
                has_room = self._parts.quota.has_room_for(self._state.counters.record_bytes(self._session))
        return is_stored, has_room

    def _open_process(self, verb: LookAtProcess) -> int:
        """Its folder in /proc, which stays that process's even if the pid is used again."""
        folder = os.open(f"/proc/{int(verb['pid'])}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            is_own = parse_cgroup(_read_at(folder, "cgroup")).endswith(f"/fumehood-{self._session}/agent")
            # An ask names the process that it comes from.
            if not is_own and self._parts.follower and verb["name"] in ("cmdline", "cwd"):
                is_own = verb["pid"] in self._parts.follower.pids()
            if not is_own and verb["name"] != "cgroup":
                raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))
        except OSError:
            os.close(folder)
            raise
        return folder

    def _read(self, verb: LookAtProcess) -> str:
        folder = self._open_process(verb)
        try:
            return _read_at(folder, verb["name"])
        finally:
            os.close(folder)

    def _open(self, verb: LookAtProcess) -> int:
        """Its memory, to read, or where one of its links leads. That one opens nothing without the right."""
        if verb["name"] != "mem" and not re.fullmatch(_LINKS, verb["name"]):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        folder = self._open_process(verb)
        try:
            return os.open(verb["name"], os.O_RDONLY if verb["name"] == "mem" else os.O_PATH, dir_fd=folder)
        finally:
            os.close(folder)

    def _kill(self) -> bool:
        """False if a process is stuck in the kernel and stays."""
        self._parts.backend.stop_watching_mounts()
        is_empty = self._parts.cgroup.kill()
        if self._has_init:
            self._has_init = False
            # An init that has not entered the cgroup, or has left it, must not be waited for in vain.
            os.kill(self._parts.init_pid, signal.SIGKILL)
            os.waitpid(self._parts.init_pid, 0 if is_empty else os.WNOHANG)
        return is_empty

    def _widened(self, verb: Widen) -> SandboxContext:
        policy, before = parse_policy(verb["policy"]), self._sandbox.rules
        rules = Rules(
            policy._replace(scratch=before.policy.scratch, attached=before.policy.attached), after=before
        )
        return self._sandbox._replace(
            descriptors=(),
            rules=rules,
            matches=Matches.from_names(verb["matches"], verb["unsearched"], rules),
        )

    def _widen(self, verb: Widen) -> object:
        parts, widened = self._parts, self._widened(verb)
        granted = [(cast(Action, action), path) for action, path in verb["granted"]]
        if parts.quota:
            check_rule_size(widened.rules.policy)
        if granted:
            parts.backend.check_grant(widened, granted)
        table = compile_rules(widened.rules, widened.mounts)
        if verb["kind"] == "try-grant":
            return None
        self._sandbox = widened
        parts.registration.set_rules(table)
        if parts.network:
            parts.network.set_addresses(parts.registration, widened.rules.policy)
        if parts.follower:
            parts.follower.use_rules(widened)
        gaps = parts.backend.apply_grant(widened, granted, parts.init_pid) if granted else []
        self._info = self._info._replace(policy=widened.rules.policy, held=parts.backend.held)
        self._info.write(Scratch(parts.terms.scratch).policy_info, widened.owner.uid)
        return enforced_by(parts.backend, gaps)

    def _close(self, message: Close, clients: list[int]) -> None:
        parts = self._parts
        summary, metrics = self._status.completed(message)
        if parts.terms.purpose == "session":
            self._journal.add(summary, message["notices"])
            announce_end(self._state, summary, self._journal.left())
        # What fails here keeps its manifest, and the reaper tries again.
        with suppress(OSError, FumehoodError):
            try:
                parts.reserve.release()
                self._status.close(summary, metrics)
                if message["store_bytes"]:
                    self._state.counters.note_store(summary.uid, message["store_bytes"], is_total=False)
                if parts.quota:
                    parts.quota.has_room_for(self._state.counters.record_bytes(self._session))
            finally:
                # They must have left their cgroup.
                parts.supervisor.end()
                parts.workers.end()
                take_down(self._session, parts.current_manifest)
            parts.files.remove_live_files()
        channels: list[Channel[Fields, Fields]] = list(map(Channel.adopt, clients))
        for client in channels[message["has_first_client"] :]:
            client.socket.settimeout(1)
            client.send(message["finished"])
        reap_a_few(self._state, self._session)
        # `run` waits for this, and need not wait for the rest of this process's exit.
        for client in channels:
            client.close()
