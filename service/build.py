"""Builds a session, as root: from a plan to a confined init, and all that its supervisor needs."""

from __future__ import annotations

import os
import signal
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.gaps import Gap
from fumehood.base.paths import parent, rebase
from fumehood.enforce import host
from fumehood.enforce.backend import Backend, SandboxContext
from fumehood.linux.cgroups import CgroupTree
from fumehood.linux.procfs import cgroup_of
from fumehood.observer.metrics.counter_files import Canary
from fumehood.policy.kinds import READ_LEVEL
from fumehood.policy.model import Scratch
from fumehood.policy.views import stand_ins
from fumehood.probes.following import find_member
from fumehood.probes.pins import Pins
from fumehood.probes.registration import ProbeRegistration, create_ring
from fumehood.protocol.channel import Channel
from fumehood.protocol.plan import SessionPlan, Terms
from fumehood.service.callers import Requester
from fumehood.service.cgroup import SessionCgroup, choose_folder
from fumehood.service.init.main import InitConfig, fork_init
from fumehood.service.limits import apply_limits, require_controllers
from fumehood.service.quotas import Quota
from fumehood.service.record_files import RecordFiles, prepare_store
from fumehood.service.reserve import Reserve
from fumehood.service.scratch import create_scratch, listen_at
from fumehood.service.supervisor_process import SupervisorProcess
from fumehood.service.teardown import cgroup_in, take_down, this_boot
from fumehood.service.workers import WorkerProcesses, favour
from fumehood.state.folder import Manifest
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.protocol.messages import InitToSupervisor, SupervisorToInit
    from fumehood.protocol.verbs import Built, Enforced, Found
    from fumehood.service.followed.follower import Follower
    from fumehood.service.network.builder import NetworkBuilder

    _InitChannel = Channel[SupervisorToInit, InitToSupervisor]

_INIT_PATIENCE_SECONDS = 120


class Parts(NamedTuple):
    """Root's parts of a live session."""

    terms: Terms
    requester: Requester
    plan: SessionPlan
    info: SessionPolicyInfo  # as at the start
    manifest: Manifest
    files: RecordFiles
    reserve: Reserve
    backend: Backend
    cgroup: SessionCgroup
    init_pid: int
    registration: ProbeRegistration
    network: NetworkBuilder | None
    follower: Follower | None
    supervisor: SupervisorProcess
    workers: WorkerProcesses
    quota: Quota | None
    decoy_listener: socket.socket  # held, so that only a rule can refuse the canary's connect

    @property
    def current_manifest(self) -> Manifest:
        return self.follower.manifest if self.follower else self.manifest


def enforced_by(backend: Backend, gaps: list[Gap]) -> Enforced:
    return {
        "gaps": list(gaps),
        "held": backend.held.to_json(),
        "masks": backend.masks,
        "rename_guards": {path: list(rule) for path, rule in backend.rename_guards.items()},
    }


class SessionBuilder:
    """Remembers what it has made so far, so that `abort` can take down a session that is half built."""

    def __init__(
        self,
        terms: Terms,
        requester: Requester,
        plan: SessionPlan,
        sandbox: SandboxContext,
        supervisor: SupervisorProcess,
        quota: Quota | None,
    ) -> None:
        self._terms, self._plan, self._sandbox = terms, plan, sandbox
        self._requester, self._supervisor, self._quota = requester, supervisor, quota
        self._files = RecordFiles(terms.state, terms.session)
        self._manifest = Manifest(
            this_boot(),
            plan.profile,
            supervisor.pid,
            terms.scratch,
            monitor_pid=os.getpid(),
            member_uid=sandbox.member.uid if sandbox.member else None,
        )
        self._workers = WorkerProcesses()
        self._backend_name = plan.backend
        self._init_pid: int | None = None
        self._follower: Follower | None = None
        self._handed: dict[str, int] = {}  # to the supervisor

    def build(self, client: int, table: bytes, ring: int | None) -> Parts:
        """Ends by handing the session, and the client, to the supervisor. It makes a ring if given none."""
        terms, plan, sandbox, handed = self._terms, self._plan, self._sandbox, self._handed
        scratch, owner = Scratch(terms.scratch), sandbox.owner
        self._files.take_lock()
        pins = self._choose_backend()
        self._refuse_nesting(cgroup_of(self._requester.pid))
        self._write_manifest(
            self._manifest._replace(pins=pins.name, pinned_bytes=plan.ring_size + len(table))
        )
        if self._quota:
            self._quota.check_live()
            self._quota.check_disk()
        decoy_listener = create_scratch(scratch, owner, stand_ins(plan.policy).values())
        handed["agent"] = listen_at(scratch.agent_socket, owner, socket.SOCK_SEQPACKET).detach()
        network = self._network(scratch)
        backend = _backend(self._backend_name, sandbox)

        # The init must stay in the caller's terminal session, so it is forked before this process leaves.
        namespace = network.namespace if network else None
        config = InitConfig(backend, scratch, plan.folder, self._requester, plan.keep, namespace)
        init_pid, to_init = fork_init(config)
        self._init_pid = init_pid
        _detach(sandbox)
        cgroup, cgroup_id = self._create_cgroup(init_pid)
        for_probes = network.open(cgroup.supervisor_id()) if network else b""
        registration = self._register(pins, cgroup, init_pid, table, ring, for_probes)
        if network:
            network.set_addresses(registration, plan.policy)
            handed |= network.start(terms.session, cgroup_id)
        handed["log"] = self._files.create_log(owner.uid)
        # `query` keeps its cache there, where no session can read it.
        with suppress(OSError):
            prepare_store(terms.state, owner)
        handed["control"] = self._files.listen(owner.uid).detach()
        reserve = self._files.reserve_space()
        probes = registration.open_for_reader()

        gaps = [*plan.gaps, *backend.gaps, *self._confine(to_init, cgroup)]
        registration.set_name_filter(self._name_filter())
        follower, found = self._follow(registration, network), None
        if follower and plan.policy.attached:
            found, gaps = self._attach(follower, plan.policy.attached, init_pid, gaps)
        info = SessionPolicyInfo(terms.session, backend.name, plan.policy, backend.held, gaps)
        info.write(scratch.policy_info, owner.uid)
        handed |= {
            "init": to_init.socket.detach(),
            "cgroup": cgroup.open_procs("supervisor"),
            "reserve": os.dup(reserve.descriptor),
            "client": os.dup(client),
        }
        built: Built = {
            "kind": "built",
            "backend": backend.name,
            "enforced": enforced_by(backend, gaps),
            "cgroup": cgroup.folder,
            "cgroup_id": cgroup_id,
            "init_pid": init_pid,
            "mountinfo": read_text(f"/proc/{init_pid}/mountinfo"),
            "ports": network.ports if network else (None, []),
            "found": found,
            "descriptors": list(handed),
        }
        favour(self._supervisor.pid, os.getpid())
        self._supervisor.channel.send(built, [*handed.values(), *probes])
        for descriptor in (*handed.values(), *probes):
            os.close(descriptor)
        handed.clear()
        return Parts(
            terms=terms,
            requester=self._requester,
            plan=plan,
            info=info,
            manifest=self._manifest,
            files=self._files,
            reserve=reserve,
            backend=backend,
            cgroup=cgroup,
            init_pid=init_pid,
            registration=registration,
            network=network,
            follower=follower,
            supervisor=self._supervisor,
            workers=self._workers,
            quota=self._quota,
            decoy_listener=decoy_listener,
        )

    def abort(self, canary: Canary | None = None) -> None:
        """A session that never started leaves a count, and nothing else."""
        state, session = self._terms.state, self._terms.session
        self._supervisor.end()
        with suppress(OSError, FumehoodError):
            if self._init_pid:
                os.kill(self._init_pid, signal.SIGKILL)
                os.waitpid(self._init_pid, 0)
            self._workers.end()
            if cgroup := cgroup_in(self._manifest):
                cgroup.kill()
            take_down(session, self._follower.manifest if self._follower else self._manifest)
            self._files.remove_record()
            state.counters.withdraw(session)
            self._files.remove_live_files()
        with suppress(OSError):
            state.counters.count_start_failure(self._plan.profile, self._backend_name, canary)

    def _choose_backend(self) -> Pins:
        plan, needing_hooks = self._plan, []
        if plan.policy.attached:
            from fumehood.policy.followed import NEED_HOOKS, flags_among

            needing_hooks = flags_among(plan.policy, NEED_HOOKS)
        if needing_hooks:
            host.require_hooks(plan.backend, needing_hooks)
        self._backend_name = host.choose_backend("bpf-lsm" if needing_hooks else plan.backend)
        if plan.policy.attached:
            from fumehood.service.followed import attached

            attached.check(CgroupTree(plan.policy.attached), host.cgroup_mount(self._sandbox.mounts))
        return host.pins_of(self._backend_name)

    def _refuse_nesting(self, cgroup: str) -> None:
        """A session of its own would free a followed process of the rules that it is under."""
        mount = host.cgroup_mount(self._sandbox.mounts)
        folder = rebase(cgroup, mount.root, mount.point)
        if os.path.isdir(folder) and find_member([os.stat(folder).st_ino]):
            raise FumehoodError(
                f"the cgroup {cgroup} is part of a session, and sessions do not nest",
                "Run it from outside that cgroup, or have root stop the session that is attached to it.",
            )

    def _follow(self, registration: ProbeRegistration, network: NetworkBuilder | None) -> Follower | None:
        if self._plan.policy.follows_cgroups:
            from fumehood.service.followed.follower import Follower

            networks = network.followed if network else None
            self._follower = Follower(
                self._terms.session, self._files, self._manifest, self._sandbox, registration, networks
            )
        return self._follower

    def _attach(
        self, follower: Follower, folder: str, init_pid: int, gaps: list[Gap]
    ) -> tuple[Found, list[Gap]]:
        """The other gaps of a back end are about the init's mounts, where nothing will run."""
        from fumehood.enforce.followed_gaps import gaps_of_attaching
        from fumehood.policy.followed import has_rules

        policy, found = self._plan.policy, follower.attach(folder)
        if has_rules(policy):
            follower.lend_init(folder, init_pid)
        of_kernel = [each for each in gaps if each.code == "unknown-hooks"]
        return found, [*gaps_of_attaching(policy, len(found["processes"])), *self._plan.gaps, *of_kernel]

    def _write_manifest(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._files.write_manifest(manifest)

    def _network(self, scratch: Scratch) -> NetworkBuilder | None:
        if not self._plan.policy.has_gateways:
            return None
        from fumehood.service.network.builder import NetworkBuilder

        return NetworkBuilder(self._sandbox, scratch, self._workers)

    def _create_cgroup(self, init_pid: int) -> tuple[SessionCgroup, int]:
        member, mount = self._requester.member, host.cgroup_mount(self._sandbox.mounts)
        policy = self._plan.policy
        if policy.limits_resources:
            require_controllers(mount.point, policy)
        folder, usual_parent = choose_folder(
            mount, self._terms.session, member.cgroup if member else None, has_limits=policy.limits_resources
        )
        if usual_parent or parent(folder).endswith(f"fumehood-{self._terms.session}.scope"):
            self._refuse_nesting(rebase(parent(folder), mount.point, mount.root))
        cgroup = SessionCgroup(folder, usual_parent)
        self._write_manifest(
            self._manifest._replace(cgroup=folder, usual_parent=usual_parent, init_pid=init_pid)
        )
        self._write_manifest(self._manifest._replace(cgroup_id=(cgroup_id := cgroup.create())))
        apply_limits(cgroup, policy, mount.point, usual_parent)
        return cgroup, cgroup_id

    def _register(
        self, pins: Pins, cgroup: SessionCgroup, init_pid: int, table: bytes, ring: int | None, network: bytes
    ) -> ProbeRegistration:
        plan, policy = self._plan, self._plan.policy
        return ProbeRegistration(
            pins,
            cgroup.agent,
            init_pid,
            table,
            ring or create_ring(plan.ring_size),
            audit=policy.audit,
            limits_network=policy.limits_network,
            reads=READ_LEVEL.words.index(policy.reads),
            network=network,
        )

    def _name_filter(self) -> bytes:
        """The supervisor has worked it out meanwhile."""
        if (message := (channel := self._supervisor.channel).receive())["kind"] == "start-failed":
            raise FumehoodError(message["cause"], message["fix"])
        if message["kind"] != "name-filter":
            raise channel.error_for(message, "supervisor")
        return bytes.fromhex(message["bits"])

    def _confine(self, init: _InitChannel, cgroup: SessionCgroup) -> list[Gap]:
        """Lets the init into the cgroup. Returns the gaps that it found."""
        init.socket.settimeout(_INIT_PATIENCE_SECONDS)
        if (mounted := init.receive())["kind"] != "mounted":
            raise init.error_for(mounted, "init")
        handed = [cgroup.open_procs(), cgroup.open_kill(), self._files.open_exit_marker()]
        init.send({"kind": "enter"}, handed)
        for descriptor in handed:
            os.close(descriptor)
        confined, listeners = init.receive_with_descriptors()
        if confined["kind"] != "confined":
            raise init.error_for(confined, "init")
        if listeners:
            self._handed["execs"] = listeners[0]
        return [Gap(*gap) for gap in mounted["gaps"]]


def _backend(name: str, sandbox: SandboxContext) -> Backend:
    if name == "namespace":
        from fumehood.enforce.namespace.backend import Namespace

        return Namespace(sandbox)
    from fumehood.enforce.bpf_lsm import BpfLsm

    return BpfLsm(sandbox)


def _detach(sandbox: SandboxContext) -> None:
    if os.getsid(0) != os.getpid():
        os.setsid()
    os.chdir("/")
    for descriptor in sandbox.descriptors:
        os.close(descriptor)
