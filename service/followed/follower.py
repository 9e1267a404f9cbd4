"""Root's part in following a cgroup that is not the session's own."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.files import write_text
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.tables.address_table import compile_followed_addresses
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.cgroups import CgroupTree, container_in
from fumehood.policy.followed import FollowedRules, has_rules
from fumehood.probes import following, layout
from fumehood.probes.registration import ProbeRegistration
from fumehood.service.cgroup import SessionCgroup, remove_cgroup
from fumehood.service.followed import attached, containers
from fumehood.service.followed.networks import FollowedNetworks
from fumehood.service.record_files import RecordFiles
from fumehood.service.teardown import canary_cgroup
from fumehood.state.folder import Manifest

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Found


class Follower:
    def __init__(
        self,
        session: str,
        files: RecordFiles,
        manifest: Manifest,
        sandbox: SandboxContext,
        registration: ProbeRegistration,
        networks: FollowedNetworks | None,
    ) -> None:
        self._session, self._files, self.manifest = session, files, manifest
        self._sandbox, self._registration, self._networks = sandbox, registration, networks
        self._tree: CgroupTree | None = None
        self._init_is_away = False

    def pids(self) -> list[int]:
        return sorted(self._tree.processes()) if self._tree else []

    def use_rules(self, sandbox: SandboxContext) -> None:
        """Again after each grant."""
        self._sandbox = sandbox
        if self._tree:
            table = compile_rules(FollowedRules(sandbox.rules), sandbox.mounts, for_followed=True)
            self._registration.set_rules(table, for_followed=True)
            self._set_addresses()

    def _set_addresses(self) -> None:
        own, routers = self._networks.addresses if self._networks else ([], [])
        table = compile_followed_addresses(self._sandbox.rules.policy, own, routers)
        self._registration.set_addresses(table, for_followed=True)

    def _note(self, folder: str, attached_id: int | None = None) -> None:
        policy = self._sandbox.rules.policy
        self.manifest = self.manifest._replace(
            followed=folder,
            attached_id=attached_id,
            has_followed_rules=has_rules(policy) or policy.limits_network,
        )
        self._files.write_manifest(self.manifest)

    def _follow(self, tree: CgroupTree, how: int) -> list[tuple[int, str]]:
        """Returns the cgroups that are there already."""
        pins, policy = self._registration.pins, self._sandbox.rules.policy
        how |= layout.FOLLOW_ON | layout.FOLLOW_WITH_RULES * has_rules(policy)
        self._tree, found = tree, []
        self.use_rules(self._sandbox)
        following.watch(pins, tree.folder, is_limited=policy.is_steered)
        for folder, cgroup_id in tree.walk():
            following.follow(pins, self._registration.session_id, cgroup_id, how)
            found.append((cgroup_id, folder))
        return found

    def place_containers(self, *, is_slice: bool) -> tuple[str, str]:
        """Their cgroup's folder, and what the engine is to be told. It is made anew if it has gone."""
        folder = self.manifest.followed or containers.folder_for(self._session, is_slice=is_slice)
        if not (self._tree and os.path.isdir(folder)):
            self._note(folder)
            containers.make(folder, self._session)
            try:
                self._follow(
                    CgroupTree(folder, has_monitors=True), layout.FOLLOW_CONTAINERS | layout.FOLLOW_OWNED
                )
            except (OSError, FumehoodError):
                containers.remove(folder)
                raise
        return folder, containers.name_for_engine(folder)

    def attach(self, folder: str) -> Found:
        pins, session_id, tree = self._registration.pins, self._registration.session_id, CgroupTree(folder)
        self._note(folder, os.stat(folder).st_ino)
        stats = attached.stats_in(tree)
        execs = {pid: number for number, pid in enumerate(stats, 1)}
        following.reserve_execs(pins, session_id, len(execs))
        following.enter_processes(pins, session_id, execs, are_forks=False)
        cgroups = self._follow(tree, layout.FOLLOW_CONTAINERS * bool(container_in(folder)))
        forks = attached.inherited(attached.stats_in(tree), execs)
        following.enter_processes(pins, session_id, forks, are_forks=True)
        self.serve_networks([])
        return {"cgroups": cgroups, "processes": list(attached.describe(tree, stats, execs))}

    def lend_init(self, folder: str, init_pid: int) -> None:
        """For the canary, which then shows that the rules hold there, and in a child that is new."""
        try:
            if CgroupTree(folder).is_frozen():
                raise FumehoodError(f"{folder} is frozen, so no canary can run there", "Unpause it first.")
            os.mkdir(place := canary_cgroup(folder, self._session), 0o755)
            self._init_is_away = True
            write_text(f"{place}/cgroup.procs", str(init_pid))
        except OSError as error:
            raise FumehoodError(
                f"the canary cannot run in a child of {folder}: {error.strerror}",
                "Let that cgroup have a child, or attach without rules, which only records.",
            ) from None

    def take_init_back(self, cgroup: SessionCgroup, init_pid: int) -> None:
        if self._init_is_away and self._tree:
            self._init_is_away = False
            write_text(f"{cgroup.agent}/cgroup.procs", str(init_pid))
            remove_cgroup(canary_cgroup(self._tree.folder, self._session))

    def serve_networks(self, stopped: list[int]) -> None:
        pids = self.pids()
        try:
            if self._networks:
                before = self._networks.addresses
                self._networks.serve(pids)
                if self._networks.addresses != before:
                    self._set_addresses()
        finally:
            for pid in set(stopped).intersection(pids):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGCONT)
