"""Builds a session, in the supervisor: from a resolved policy to a confined init and an open log."""

import os
import socket
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_text
from fumehood.base.gaps import Gap
from fumehood.base.paths import parent
from fumehood.base.text import Json
from fumehood.base.times import now
from fumehood.base.version import VERSION
from fumehood.base.waiting import wait_until
from fumehood.enforce import host
from fumehood.enforce.backend import Backend, SandboxContext
from fumehood.enforce.bpf_lsm import BpfLsm
from fumehood.enforce.namespace.backend import Namespace
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.identity import file_rights_of
from fumehood.linux.mount_table import MountTable
from fumehood.linux.signals import wait_for
from fumehood.observer.live.linked_later import linked_later
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.live.translate import Translator
from fumehood.observer.log.redact import redact, redact_labels
from fumehood.observer.log.writer import FORMAT
from fumehood.policy.model import Scratch
from fumehood.policy.rules import Rules
from fumehood.policy.views import stand_ins
from fumehood.probes.registration import ProbeRegistration
from fumehood.protocol.channel import Message
from fumehood.service import cgroup
from fumehood.service.record_files import RecordFiles
from fumehood.service.scratch import create_scratch, listen_at
from fumehood.service.teardown import this_boot
from fumehood.session.approvals.asks import Asks
from fumehood.session.approvals.notify import Notifier
from fumehood.session.init.canary import is_recorded, judge_canary
from fumehood.session.init.main import InitConfig, fork_init
from fumehood.session.workers import WorkerProcesses
from fumehood.state.folder import Manifest, StateFolder, Summary
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.observer.events import Header
    from fumehood.observer.receipt.model import Receipt
    from fumehood.service.snapshots import SessionSnapshot
    from fumehood.session.approvals.exec_gate import ExecGate
    from fumehood.session.supervisor.gateways import Gateways

_INIT_PATIENCE_SECONDS = 120
_CANARY_SECONDS = 0.5
_TRACE_WIDTH = 512


class SessionPlan(NamedTuple):
    """All that was decided before the supervisor was forked."""

    session: str
    state: StateFolder
    sandbox: SandboxContext
    gaps: list[Gap]
    backend: str
    command: list[str]
    folder: str
    name: str | None
    profile: str
    labels: dict[str, str]
    keep: bool
    caller_uid: int
    caller_pid: int
    ring_size: int
    max_log: int
    is_trial: bool  # Fumehood's own, of which nobody need be told
    snapshot: "SessionSnapshot | None" = None
    notifier: Notifier | None = None
    describe: "Callable[[Receipt], str]" = str  # a receipt, for an agent that asks


class Session:
    """The parts of a live session. If `build` fails, `manifest` says what to take down."""

    def __init__(self, plan: SessionPlan) -> None:
        self.plan = plan
        self.id = plan.session
        self.scratch = Scratch(plan.sandbox.rules.policy.scratch or "")
        self.files = RecordFiles(plan.state, self.id)
        self.manifest = Manifest(this_boot(), plan.profile, os.getpid(), self.scratch.folder)
        self.backend_name = plan.backend
        self.canary: tuple[float, bool] | None = None
        self.ended_jobs: list[Message] = []
        self.has_commands = False
        self.workers = WorkerProcesses()
        self.gateways: Gateways | None = None
        self.gate: ExecGate | None = None

    def _note(self, **made: object) -> None:
        self.manifest = self.manifest._replace(**made)  # type: ignore[arg-type]
        self.files.write_manifest(self.manifest)

    def build(self) -> None:
        plan, sandbox = self.plan, self.plan.sandbox
        policy = sandbox.rules.policy
        self.files.take_lock()
        self.backend_name = host.choose_backend(plan.backend)
        self.pins = host.pins_of(self.backend_name)
        self._note(pins=self.pins.name)
        self._decoy_listener = create_scratch(self.scratch, sandbox.owner, stand_ins(policy).values())
        self.agent_listener = listen_at(self.scratch.agent_socket, sandbox.owner, socket.SOCK_SEQPACKET)
        if policy.has_gateways:
            from fumehood.session.supervisor.gateways import Gateways

            self.gateways = Gateways(sandbox, self.scratch)
        self.backend: Backend = (BpfLsm if self.backend_name == BpfLsm.name else Namespace)(sandbox)

        # The init must stay in the caller's terminal session, so it is forked before this process leaves.
        config = InitConfig(self.backend, self.scratch, plan.folder, plan.caller_pid, plan.keep)
        self.init_pid, self.init = fork_init(config)
        self.init.socket.settimeout(_INIT_PATIENCE_SECONDS)
        self._detach()
        self._register()
        if self.gateways:
            self.gateways.start(self)
        gaps = [*plan.gaps, *self.backend.gaps, *self._confine_init()]

        paths = PathResolver(
            sandbox.rules, sandbox.mounts, MountTable.read(self.init_pid), self.backend.masks
        )
        self.translator = Translator(sandbox.rules, paths, self.backend.rename_guards)
        self.recorder = Recorder(self.registration, self.translator, sandbox.rules, sandbox.owner)
        self.recorder.compare = plan.snapshot.compare if plan.snapshot else None
        self.asks = Asks(self.id, sandbox.rules, self.recorder, self._notify)
        if self._exec_listener is not None:
            from fumehood.session.approvals.exec_gate import ExecGate

            self.gate = ExecGate(
                self._exec_listener, sandbox, self.init_pid, self.registration, self.recorder, self.asks
            )
        self._gaps = gaps
        self.brief()
        self.check_canary()
        self._open_record(gaps)

    def brief(self) -> None:
        sandbox = self.plan.sandbox
        self.policy_info = SessionPolicyInfo(
            self.id, self.backend_name, sandbox.rules.policy, self.backend.held, self._gaps
        )
        self.policy_info.write(self.scratch.policy_info, sandbox.owner.uid)

    def adopt(self, rules: Rules, table: bytes) -> None:
        """The observer first, so that it knows each rule that an event can name."""
        self.plan.sandbox.rules.become(rules)
        self.translator.name_rules()
        self.registration.set_rules(table)

    def _notify(self, facts: Json) -> None:
        if notifier := self.plan.notifier:
            notifier.notify(parent(self.cgroup.folder), self.plan.state.path, facts)

    def _detach(self) -> None:
        os.setsid()
        os.chdir("/")
        for descriptor in self.plan.sandbox.descriptors:
            os.close(descriptor)
        # The record should outlast a busy or greedy session. A host may refuse either.
        for favour in (lambda: os.nice(-10), lambda: write_text("/proc/self/oom_score_adj", "-500")):
            try:
                favour()
            except OSError:
                continue

    def _register(self) -> None:
        sandbox = self.plan.sandbox
        self.cgroup = cgroup.SessionCgroup(cgroup.choose_folder(host.cgroup_mount(sandbox.mounts), self.id))
        self._note(cgroup=self.cgroup.folder, init_pid=self.init_pid)
        self._note(cgroup_id=self.cgroup.create())
        table = compile_rules(sandbox.rules, sandbox.mounts)
        self.registration = ProbeRegistration(
            self.pins,
            self.cgroup.agent,
            self.init_pid,
            table,
            self.plan.ring_size,
            audit=sandbox.rules.policy.audit,
            limits_network=sandbox.rules.policy.limits_network,
        )

    def _confine_init(self) -> list[Gap]:
        gaps = [Gap(*gap) for gap in self.init.expect("prepared", "init").fields["gaps"]]
        handed = [self.cgroup.open_procs(), self.cgroup.open_kill_switch(), self.files.open_exit_marker()]
        self.init.send("admitted", handed)
        for descriptor in handed:
            os.close(descriptor)
        self._exec_listener = next(iter(self.init.expect("confined", "init").descriptors), None)
        return gaps

    def ask_init(self, question: str) -> Message:
        """Jobs that end meanwhile are left in `ended_jobs`."""
        self.init.send(question)
        while (answer := self._next_from_init()).kind == "ended":
            self.ended_jobs.append(answer)
        return answer

    def _next_from_init(self) -> Message:
        """The init may itself be waiting at the gate."""
        while self.gate:
            ready = wait_for([self.init.fileno(), self.gate.fileno()], self.init.socket.gettimeout())
            if ready != {self.gate.fileno()}:
                break
            self.gate.serve()
        return self.init.receive()

    def keep_up(self) -> None:
        """For while the supervisor waits for something else."""
        self.recorder.drain()
        if self.gate:
            self.gate.serve()
        if self.gateways:
            self.gateways.serve()

    def check_canary(self) -> None:
        self.recorder.drain()
        recorded = self.translator.refused_to_init
        recorded.clear()
        lost_before = self.registration.lost_events()
        answer = self.ask_init("canary")
        if answer.kind != "canary":
            raise FumehoodError("the session's init went away", "See whether it was killed (`dmesg`).")
        self.canary = (time.time(), False)
        self.recorder.drain()
        # In a busy session, the canary's events may wait behind one that is still being written.
        wait_until(lambda: is_recorded(self.scratch, recorded), _CANARY_SECONDS, self.recorder.drain)
        # Where a command has filled the ring, they are among the counted losses.
        is_excused = self.has_commands and self.registration.lost_events() > lost_before
        judge_canary(
            self.backend_name, answer.fields["let_through"], is_excused or is_recorded(self.scratch, recorded)
        )
        self.canary = (time.time(), True)

    def _open_record(self, gaps: list[Gap]) -> None:
        plan, owner = self.plan, self.plan.sandbox.owner
        policy, system = plan.sandbox.rules.policy, os.uname()
        environment = plan.sandbox.environment
        with file_rights_of(owner):
            linked = linked_later(policy)
        header: Header = {
            "kind": "header",
            "format": FORMAT,
            "session": self.id,
            "name": plan.name,
            "profile": plan.profile,
            "labels": redact_labels(plan.labels),
            "command": redact(plan.command),
            "user": owner.name,
            "uid": owner.uid,
            "caller_uid": plan.caller_uid,
            "home": plan.sandbox.home,
            "cwd": plan.folder,
            "host": system.nodename,
            "kernel": system.release,
            "version": VERSION,
            "backend": self.backend_name,
            "started_at": now(),
            "roots": list(policy.roots),
            "policy": policy.to_json(),
            "linked": linked,
            "snapshot": plan.snapshot.facts if plan.snapshot else None,
            "traceparent": environment.get("TRACEPARENT", "")[:_TRACE_WIDTH] or None,
            "tracestate": environment.get("TRACESTATE", "")[:_TRACE_WIDTH] or None,
            "gaps": [{"code": gap.code, "text": gap.text} for gap in gaps],
        }
        self.recorder.open_log(self.files.create_log(owner.uid), header, plan.max_log)
        self.summary = Summary.of_header(header)
        self.files.reserve_space()
