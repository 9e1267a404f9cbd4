"""Builds a session, in the supervisor: from a plan to a confined init and an open log."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_text
from fumehood.base.gaps import Gap
from fumehood.base.paths import parent
from fumehood.enforce import host
from fumehood.enforce.backend import Backend, SandboxContext
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.mount_table import MountTable
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.live.translate import Translator
from fumehood.observer.log.capped import CappedLog
from fumehood.policy.views import stand_ins
from fumehood.probes.pins import Pins
from fumehood.probes.registration import ProbeRegistration
from fumehood.protocol.channel import Channel
from fumehood.service.cgroup import SessionCgroup, choose_folder
from fumehood.service.record_files import RecordFiles
from fumehood.service.scratch import create_scratch, listen_at
from fumehood.service.teardown import cgroup_in, take_down, this_boot
from fumehood.session.agent.listener import AgentListener
from fumehood.session.agent.requests import AgentRequestHandler
from fumehood.session.approvals.asks import Asks
from fumehood.session.approvals.grants import LivePolicy
from fumehood.session.approvals.notify import Notifier
from fumehood.session.init.main import InitConfig, fork_init
from fumehood.session.supervisor.header import header_of
from fumehood.session.supervisor.init_process import Canary, InitProcess
from fumehood.session.supervisor.plan import SessionPlan
from fumehood.session.workers import WorkerProcesses
from fumehood.state.folder import Manifest, Summary
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.protocol.messages import InitToSupervisor, SupervisorToInit
    from fumehood.session.approvals.exec_gate import ExecGate
    from fumehood.session.supervisor.gateways import GatewayListeners, Gateways

    _InitChannel = Channel[SupervisorToInit, InitToSupervisor]

_INIT_PATIENCE_SECONDS = 120


class Session(NamedTuple):
    """The parts of a live session."""

    plan: SessionPlan
    summary: Summary  # as at the start
    manifest: Manifest
    files: RecordFiles
    backend: Backend
    cgroup: SessionCgroup
    init: InitProcess
    canary: Canary
    recorder: Recorder
    policy: LivePolicy
    asks: Asks
    agent: AgentListener
    gate: ExecGate | None
    gateways: Gateways | None
    workers: WorkerProcesses
    decoy_listener: socket.socket  # held, so that only a rule can refuse the canary's connect

    @property
    def id(self) -> str:
        return self.plan.session


class SessionBuilder:
    """Remembers what it has made so far, so that `abort` can take down a session that is half built."""

    def __init__(self, plan: SessionPlan) -> None:
        self._plan = plan
        self._files = RecordFiles(plan.state, plan.session)
        self._manifest = Manifest(this_boot(), plan.request.profile, os.getpid(), plan.scratch.folder)
        self._workers = WorkerProcesses()
        self._backend_name = plan.request.backend
        self._init_pid: int | None = None
        self._canary: Canary | None = None

    def build(self) -> Session:
        plan, sandbox, workers = self._plan, self._plan.sandbox, self._workers
        self._files.take_lock()
        self._backend_name = host.choose_backend(plan.request.backend)
        pins = host.pins_of(self._backend_name)
        self._write_manifest(self._manifest._replace(pins=pins.name))
        decoy_listener = create_scratch(plan.scratch, sandbox.owner, stand_ins(plan.policy).values())
        agent_socket = listen_at(plan.scratch.agent_socket, sandbox.owner, socket.SOCK_SEQPACKET)
        listeners = _gateway_listeners(plan)
        backend = _backend(self._backend_name, sandbox)

        # The init must stay in the caller's terminal session, so it is forked before this process leaves.
        init_pid, to_init = fork_init(
            InitConfig(backend, plan.scratch, plan.folder, plan.caller_pid, plan.request.keep)
        )
        self._init_pid = init_pid
        to_init.socket.settimeout(_INIT_PATIENCE_SECONDS)
        _detach(plan)
        cgroup = self._create_cgroup(init_pid)
        registration = _register(plan, pins, cgroup, init_pid)
        gateway = listeners.start(plan.session, cgroup, registration, workers) if listeners else None
        init_gaps, exec_listener = self._confine(to_init, cgroup)
        gaps = [*plan.gaps, *backend.gaps, *init_gaps]

        log, summary = self._open_log(gaps)
        recorder = _recorder(plan, backend, registration, init_pid, log)
        asks = Asks(plan.session, plan.policy, recorder, _notifier(plan, cgroup))
        gate = _exec_gate(plan, exec_listener, init_pid, recorder, asks)
        init = InitProcess(init_pid, to_init, gate)
        info = SessionPolicyInfo(plan.session, backend.name, plan.policy, backend.held, gaps)
        policy = LivePolicy(sandbox, info, backend, recorder, init_pid)
        handler = AgentRequestHandler(policy, recorder, asks, workers, plan.state.log(plan.session))
        self._canary = Canary(init, recorder, plan.scratch, backend.name)
        self._canary.check()
        self._files.reserve_space()
        return Session(
            plan=plan,
            summary=summary,
            manifest=self._manifest,
            files=self._files,
            backend=backend,
            cgroup=cgroup,
            init=init,
            canary=self._canary,
            recorder=recorder,
            policy=policy,
            asks=asks,
            agent=AgentListener(agent_socket, plan.session, handler.handle),
            gate=gate,
            gateways=gateway.serve_with(recorder, asks) if gateway else None,
            workers=workers,
            decoy_listener=decoy_listener,
        )

    def abort(self) -> None:
        """A session that never started leaves a count, and nothing else."""
        plan = self._plan
        with suppress(OSError, FumehoodError):
            if self._init_pid:
                os.kill(self._init_pid, signal.SIGKILL)
                os.waitpid(self._init_pid, 0)
            self._workers.end()
            if cgroup := cgroup_in(self._manifest):
                cgroup.kill()
            take_down(plan.session, self._manifest)
            self._files.remove_record()
            plan.state.counters.withdraw(plan.session)
            self._files.remove_live_files()
        with suppress(OSError):
            canary = self._canary.result if self._canary else None
            plan.state.counters.count_start_failure(plan.request.profile, self._backend_name, canary)

    def _write_manifest(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._files.write_manifest(manifest)

    def _create_cgroup(self, init_pid: int) -> SessionCgroup:
        cgroup = SessionCgroup(
            choose_folder(host.cgroup_mount(self._plan.sandbox.mounts), self._plan.session)
        )
        self._write_manifest(self._manifest._replace(cgroup=cgroup.folder, init_pid=init_pid))
        self._write_manifest(self._manifest._replace(cgroup_id=cgroup.create()))
        return cgroup

    def _confine(self, init: _InitChannel, cgroup: SessionCgroup) -> tuple[list[Gap], int | None]:
        """Lets the init into the cgroup. Returns the gaps that it found, and its listener for held execs."""
        if (mounted := init.receive())["kind"] != "mounted":
            raise init.error_for(mounted, "init")
        handed = [cgroup.open_procs(), cgroup.open_kill(), self._files.open_exit_marker()]
        init.send({"kind": "enter"}, handed)
        for descriptor in handed:
            os.close(descriptor)
        confined, listeners = init.receive_with_descriptors()
        if confined["kind"] != "confined":
            raise init.error_for(confined, "init")
        return [Gap(*gap) for gap in mounted["gaps"]], next(iter(listeners), None)

    def _open_log(self, gaps: list[Gap]) -> tuple[CappedLog, Summary]:
        """Until now only the init has run, and nothing that it does is an event."""
        header = header_of(self._plan, self._backend_name, gaps)
        log = CappedLog(self._files.create_log(self._plan.sandbox.owner.uid), self._plan.request.max_log)
        log.begin(header)
        return log, Summary.of_header(header)


def _backend(name: str, sandbox: SandboxContext) -> Backend:
    if name == "namespace":
        from fumehood.enforce.namespace.backend import Namespace

        return Namespace(sandbox)
    from fumehood.enforce.bpf_lsm import BpfLsm

    return BpfLsm(sandbox)


def _detach(plan: SessionPlan) -> None:
    os.setsid()
    os.chdir("/")
    for descriptor in plan.sandbox.descriptors:
        os.close(descriptor)
    # The record should outlast a busy or greedy session. A host may refuse either.
    with suppress(OSError):
        os.nice(-10)
    with suppress(OSError):
        write_text("/proc/self/oom_score_adj", "-500")


def _register(plan: SessionPlan, pins: Pins, cgroup: SessionCgroup, init_pid: int) -> ProbeRegistration:
    table = compile_rules(plan.sandbox.rules, plan.sandbox.mounts)
    return ProbeRegistration(
        pins,
        cgroup.agent,
        init_pid,
        table,
        plan.ring_size,
        audit=plan.policy.audit,
        limits_network=plan.policy.limits_network,
    )


def _recorder(
    plan: SessionPlan, backend: Backend, registration: ProbeRegistration, init_pid: int, log: CappedLog
) -> Recorder:
    rules = plan.sandbox.rules
    paths = PathResolver(rules, plan.sandbox.mounts, MountTable.read(init_pid), backend.masks)
    translator = Translator(rules, paths, backend.rename_guards)
    comparer = None
    if plan.snapshot:
        from fumehood.service.snapshots import SnapshotComparer

        comparer = SnapshotComparer(plan.state, plan.sandbox, plan.snapshot)
    return Recorder(registration, translator, plan.sandbox.owner, log, comparer)


def _notifier(plan: SessionPlan, cgroup: SessionCgroup) -> Notifier | None:
    if not plan.request.notify:
        return None
    environment = {**plan.sandbox.environment, "FUMEHOOD_STATE_DIR": plan.state.path}
    return Notifier(plan.request.notify, plan.caller, environment, parent(cgroup.folder))


def _gateway_listeners(plan: SessionPlan) -> GatewayListeners | None:
    if not plan.policy.has_gateways:
        return None
    from fumehood.session.supervisor.gateways import GatewayListeners

    return GatewayListeners(plan.sandbox, plan.scratch)


def _exec_gate(
    plan: SessionPlan, listener: int | None, init_pid: int, recorder: Recorder, asks: Asks
) -> ExecGate | None:
    if listener is None:
        return None
    from fumehood.session.approvals.exec_gate import ExecGate

    return ExecGate(listener, plan.sandbox, init_pid, recorder, asks)
