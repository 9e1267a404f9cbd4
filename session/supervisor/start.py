"""Takes a session over from the monitor that built it: opens its log, and tries the canary."""

from __future__ import annotations

import importlib
import os
import socket
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.gaps import Gap
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.enforce.resolve.secrets import find_secrets
from fumehood.enforce.tables.name_filter import compile_name_filter
from fumehood.linux.mount_table import MountTable, parse_mountinfo
from fumehood.observer.live.denials import OwnersDisk
from fumehood.observer.live.notices import Notices
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.live.translate import Translator
from fumehood.observer.log.capped import CappedLog
from fumehood.observer.receipt.runs_later import Flags
from fumehood.policy.hints import Hints
from fumehood.policy.model import Policy, RuleSource, Scratch
from fumehood.policy.rules import Rules
from fumehood.policy.secrets import Secrets
from fumehood.probes.reader import ProbeReader
from fumehood.protocol.channel import Channel
from fumehood.protocol.control import CLIENT_SECONDS, ControlSocket
from fumehood.protocol.plan import SessionPlan, Terms
from fumehood.service.cleanup import journal
from fumehood.service.reserve import Reserve
from fumehood.service.workers import WorkerProcesses
from fumehood.session.agent.listener import AgentListener
from fumehood.session.agent.requests import AgentRequestHandler
from fumehood.session.approvals.asks import Asks
from fumehood.session.approvals.grants import Enforcement, LivePolicy
from fumehood.session.monitor_link import MonitoredCgroup, MonitorLink
from fumehood.session.supervisor.header import header_of
from fumehood.session.supervisor.init_process import Canary, InitProcess
from fumehood.session.supervisor.overlaps import Overlaps
from fumehood.session.supervisor.plan_check import checked_plan
from fumehood.state.folder import Summary
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.enforce.resolve.host_lock import HostLock
    from fumehood.observer.log.signatures import Signer
    from fumehood.protocol.control import ClientChannel
    from fumehood.protocol.verbs import Built
    from fumehood.session.approvals.exec_gate import ExecGate
    from fumehood.session.monitor_link import MonitorChannel
    from fumehood.session.snapshots import SnapshotComparer
    from fumehood.session.supervisor.followed import Followed
    from fumehood.session.supervisor.gateways import Gateways
    from fumehood.session.supervisor.limits import LimitWatch

_INIT_PATIENCE_SECONDS = 120


class Session(NamedTuple):
    """The supervisor's parts of a live session."""

    id: str
    plan: SessionPlan
    summary: Summary  # as at the start
    scratch: Scratch
    monitor: MonitorLink
    log: int
    reserve: Reserve
    cgroup: MonitoredCgroup
    init: InitProcess
    canary: Canary
    recorder: Recorder
    snapshot: SnapshotComparer | None
    policy: LivePolicy
    asks: Asks
    agent: AgentListener
    gate: ExecGate | None
    followed: Followed | None
    gateways: Gateways | None
    limits: LimitWatch | None
    overlaps: Overlaps
    tool_variables: dict[str, str]
    workers: WorkerProcesses
    control: ControlSocket
    first_client: ClientChannel


def import_what_it_needs(plan: SessionPlan, of_host: Sequence[RuleSource]) -> None:
    """Later the installation may be out of reach, or replaced."""
    policy = plan.policy
    needs = {
        "enforce.resolve.host_lock": any(each.locked for each in of_host),
        "policy.commands": policy.deny_commands or policy.ask_commands,
        "policy.hosts": policy.limits_network or policy.private_net,
        "session.approvals.exec_gate": policy.holds_execs,
        "session.snapshots": plan.snapshot,
        "session.supervisor.followed": policy.follows_cgroups,
        "session.supervisor.gateways": policy.has_gateways,
        "session.supervisor.limits": policy.limits_resources,
        "session.supervisor.tool_variables": policy.deny_read or policy.allow_write,
    }
    for name in filter(needs.get, needs):
        importlib.import_module(f"fumehood.{name}")


def watch_secrets(
    policy: Policy, environment: Mapping[str, str], uid: int, mounts: MountTable
) -> tuple[Secrets, bytes]:
    """With the probes' filter. Here and not in the client, who could leave some out."""
    resolver = Resolver(environment, policy.home, uid, mounts)
    secrets = Secrets({}) if policy.reads == "none" else find_secrets(policy, resolver, uid)
    return secrets, compile_name_filter(secrets, policy.roots if policy.reads == "roots" else (), mounts)


class SessionStart:
    def __init__(
        self,
        monitor: MonitorChannel,
        terms: Terms,
        plan: SessionPlan,
        of_host: Sequence[RuleSource],
        signer: Signer | None,
    ) -> None:
        self.monitor, self.terms, self._plan, self._of_host, self._signer = (
            monitor,
            terms,
            plan,
            of_host,
            signer,
        )
        self.canary: Canary | None = None

    def run(self) -> Session:
        if self.terms.is_members:
            asked, self._plan = self._plan, checked_plan(self._plan, self.terms, self._of_host)
            self.monitor.send({"kind": "plan", "plan": None if self._plan == asked else self._plan.to_json()})
        rules, mounts, lock = Rules(self._plan.policy), MountTable.read(), self._lock()
        secrets, bits = watch_secrets(self._plan.policy, self._plan.environment, self.terms.owner.uid, mounts)
        self.monitor.send({"kind": "name-filter", "bits": bits.hex()})
        built, descriptors = self.monitor.receive_with_descriptors()
        if built["kind"] != "built":
            raise self.monitor.error_for(built, "monitor")
        handed = dict(zip(built["descriptors"], descriptors, strict=False))
        # Out of the service's cgroup, which a restart may empty.
        os.write(handed["cgroup"], b"0")
        os.close(handed["cgroup"])
        probes = ProbeReader(built["cgroup_id"], self._plan.ring_size, descriptors[len(handed) :])
        session = self._assemble(built, handed, rules, mounts, probes, lock, secrets)
        self.canary = session.canary
        session.canary.check()
        return session

    def _lock(self) -> HostLock | None:
        """For grants."""
        if self._plan.policy.attached or not any(each.locked for each in self._of_host):
            return None
        from fumehood.enforce.resolve.host_lock import HostLock

        plan, uid = self._plan, self.terms.owner.uid
        return HostLock(self._of_host, plan.policy, plan.environment, uid, MountTable.read())

    def _assemble(
        self,
        built: Built,
        handed: dict[str, int],
        rules: Rules,
        mounts: MountTable,
        probes: ProbeReader,
        lock: HostLock | None,
        secrets: Secrets,
    ) -> Session:
        plan, terms, scratch = self._plan, self.terms, Scratch(self.terms.scratch)
        enforcement, gaps = Enforcement(built["enforced"]), [Gap(*gap) for gap in built["enforced"]["gaps"]]
        # Until now only the init has run, and nothing that it does is an event.
        header = header_of(plan, terms, built["backend"], gaps, is_signed=self._signer is not None)
        log = CappedLog(
            handed["log"], plan.max_log, self._signer.for_session(terms.session) if self._signer else None
        )
        log.begin(header)
        paths = PathResolver(
            rules, mounts, MountTable(parse_mountinfo(built["mountinfo"])), enforcement.masks
        )
        snapshot = self._comparer()
        hints = Hints(plan.policy, OwnersDisk(), plan.environment, plan.command, secrets.origin)
        translator = Translator(rules, paths, enforcement.rename_guards, secrets, hints)
        is_heard = terms.purpose == "session" and journal.has_daemon()
        notices = Notices(Flags(header), translator.reads.program_of) if is_heard else None
        recorder = Recorder(probes, translator, log, snapshot, notices)
        monitor, workers = MonitorLink(self.monitor, recorder.drain), WorkerProcesses()
        asks = Asks(terms.session, plan.policy, recorder, monitor if plan.notify else None)
        gate = _exec_gate(plan, handed.get("execs"), built["init_pid"], recorder, asks, monitor)
        init = InitProcess(built["init_pid"], Channel.adopt(handed["init"]), gate)
        init.channel.socket.settimeout(_INIT_PATIENCE_SECONDS)
        info = SessionPolicyInfo(terms.session, built["backend"], plan.policy, enforcement.held, gaps)
        policy = LivePolicy(rules, info, enforcement, lock, recorder, monitor)
        cgroup, summary = MonitoredCgroup(built["cgroup"], monitor), Summary.of_header(header)
        followed = _followed(plan.policy, built, cgroup, recorder, monitor)
        gateways = _gateways(plan, built, handed, recorder, asks, monitor, followed)
        published = gateways.published if gateways else {}
        limits = _limits(plan.policy, cgroup, init, recorder, monitor)
        handler = AgentRequestHandler(
            policy, recorder, asks, monitor, workers, handed["log"], published, limits
        )
        client: ClientChannel = Channel.adopt(handed["client"])
        client.socket.settimeout(CLIENT_SECONDS)
        owner_uid = terms.owner.uid
        return Session(
            id=terms.session,
            plan=plan,
            summary=summary,
            scratch=scratch,
            monitor=monitor,
            log=handed["log"],
            reserve=Reserve(handed["reserve"]),
            cgroup=cgroup,
            init=init,
            canary=Canary(init, recorder, scratch, built["backend"]),
            recorder=recorder,
            snapshot=snapshot,
            policy=policy,
            asks=asks,
            agent=AgentListener(
                socket.socket(fileno=handed["agent"]), terms.session, handler.handle, monitor.cgroup_of
            ),
            gate=gate,
            followed=followed,
            gateways=gateways,
            limits=limits,
            overlaps=Overlaps(terms.state, summary, plan.policy, recorder),
            tool_variables=_tool_variables(plan, rules),
            workers=workers,
            control=ControlSocket(socket.socket(fileno=handed["control"]), owner_uid, monitor.cgroup_of),
            first_client=client,
        )

    def _comparer(self) -> SnapshotComparer | None:
        if not (taken := self._plan.snapshot):
            return None
        from fumehood.session.snapshots import SnapshotComparer

        store = self.terms.state.store(self.terms.owner.uid)
        return SnapshotComparer(store, self.terms.session, taken, self._plan.policy.roots)


def _tool_variables(plan: SessionPlan, rules: Rules) -> dict[str, str]:
    if not (plan.policy.deny_read or plan.policy.allow_write) or plan.policy.audit:
        return {}
    from fumehood.session.supervisor.tool_variables import tool_variables

    return tool_variables(plan, rules)


def _limits(
    policy: Policy, cgroup: MonitoredCgroup, init: InitProcess, recorder: Recorder, monitor: MonitorLink
) -> LimitWatch | None:
    if not policy.limits_resources:
        return None
    from fumehood.session.supervisor.limits import LimitWatch

    return LimitWatch(policy, cgroup, init, recorder, monitor)


def _followed(
    policy: Policy, built: Built, cgroup: MonitoredCgroup, recorder: Recorder, monitor: MonitorLink
) -> Followed | None:
    if not policy.follows_cgroups:
        return None
    from fumehood.session.supervisor.followed import Followed

    followed = Followed(policy, cgroup, recorder, monitor)
    if built["found"]:
        followed.note_found(built["found"])
    return followed


def _gateways(
    plan: SessionPlan,
    built: Built,
    handed: dict[str, int],
    recorder: Recorder,
    asks: Asks,
    monitor: MonitorLink,
    followed: Followed | None,
) -> Gateways | None:
    if "gateway" not in handed:
        return None
    from fumehood.session.supervisor.gateways import Gateways, variables_for

    link, variables = socket.socket(fileno=handed["gateway"]), variables_for(plan, *built["ports"])
    return Gateways(plan, link, handed.get("pasta"), variables, recorder, asks, monitor, followed)


def _exec_gate(
    plan: SessionPlan,
    listener: int | None,
    init_pid: int,
    recorder: Recorder,
    asks: Asks,
    monitor: MonitorLink,
) -> ExecGate | None:
    if listener is None:
        return None
    from fumehood.session.approvals.exec_gate import ExecGate

    return ExecGate(listener, plan.policy, init_pid, recorder, asks, monitor)
