"""What a session needs of a back end."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fumehood.base.files import read_text
from fumehood.base.gaps import Gap
from fumehood.enforce import apparmor
from fumehood.enforce.resolve.aliases import rename_guards_by_other_names
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.enforce.resolve.host_defaults import CACHING_RESOLVER
from fumehood.linux.identity import Identity
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import Policy
from fumehood.policy.rules import Action, Rules

GRANT_FAILED = "grant-failed"
# Their mounts do not show where they lie in their filesystem, so the probes cannot name their files.
_NETWORK_FILESYSTEMS = frozenset({"nfs", "nfs4", "cifs", "smb3", "ceph"})
_USER_NAMESPACE_SWITCHES = (
    "/proc/sys/user/max_user_namespaces",
    "/proc/sys/kernel/unprivileged_userns_clone",
)


class SandboxContext(NamedTuple):
    rules: Rules
    mounts: MountTable
    owner: Identity
    home: str
    environment: Mapping[str, str]
    descriptors: tuple[int, ...]  # what the caller hands in
    matches: Matches
    is_members: bool = False  # asked for through the service, by someone who is not root
    id_map: int | None = None  # for socket barriers, if it was made ahead

    @property
    def for_the_init(self) -> list[int]:
        """The descriptors that it needs until it has made its mounts."""
        return [*self.descriptors, *filter(None, [self.id_map])]

    @property
    def member(self) -> Identity | None:
        """Whose rights bound what root looks at or mounts, so that naming a path gains them nothing."""
        return self.owner if self.is_members else None

    def paths_on_network(self) -> list[str]:
        """Where a rule lies that allows writes or that refuses outright."""
        policy = self.rules.policy
        own = {*policy.installation, *policy.policy_files, *policy.saved_places}
        paths = (
            rule.path
            for rule in self.rules.all
            if rule.is_recorded or rule.is_explicit_deny
            if rule.path.startswith("/") and rule.path not in own
        )
        return [path for path in paths if self.mounts.containing(path).kind in _NETWORK_FILESYSTEMS]


def _gaps_of_gateways(policy: Policy, *, has_hooks: bool) -> Iterator[Gap]:
    if policy.docker_socket:
        from fumehood.enforce.followed_gaps import gaps_of_containers

        yield from gaps_of_containers(policy, has_hooks=has_hooks)
    if policy.limits_network and os.path.exists(CACHING_RESOLVER):
        yield Gap("name-service", "nscd looks up any name for the session, and a name can carry data out")


class Backend(ABC):
    """The monitor makes one; the init and each command inherit it."""

    name: str
    has_pid_namespace = False

    def __init__(self, sandbox: SandboxContext) -> None:
        self.sandbox = sandbox
        self.gaps: list[Gap] = []
        if reason := self._obstacle_to_inner_sandboxes():
            self.gaps.append(Gap("inner-sandbox", f"an inner sandbox (bubblewrap) cannot start {reason}"))
        self.gaps += _gaps_of_gateways(sandbox.rules.policy, has_hooks=self.name == "bpf-lsm")
        # A mask's own path, and the path that it covers.
        self.masks: dict[str, str] = {}
        # What cannot be renamed, beside the policy's own rename guards.
        self.rename_guards = rename_guards_by_other_names(sandbox.rules.enforced, sandbox.mounts)
        self.held = sandbox.rules.policy

    def _obstacle_to_inner_sandboxes(self) -> str | None:
        if apparmor.stops_bubblewrap():
            return apparmor.OBSTACLE
        if self.sandbox.owner.uid == 0:
            return "as uid 0"
        for switch in _USER_NAMESPACE_SWITCHES:
            if os.path.exists(switch) and read_text(switch).strip() == "0":
                return f"while {switch} is 0"
        return None

    def prepare_init(self) -> list[Gap]:
        """Runs in the init while it is still root. Returns gaps that show only now."""
        return []

    @abstractmethod
    def confine_init(self) -> None:
        """Runs in the init once it has no privilege."""

    def confine_command(self, descriptors: Iterable[int]) -> None:  # noqa: B027
        """Runs in each command just before its exec."""

    def check_grant(self, widened: SandboxContext, granted: list[tuple[Action, str]]) -> None:  # noqa: B027
        """Raises FumehoodError if this back end cannot make it."""

    def apply_grant(
        self, widened: SandboxContext, granted: list[tuple[Action, str]], init_pid: int
    ) -> list[Gap]:
        """Runs once the probes have the new rules."""
        self.rename_guards.update(rename_guards_by_other_names(widened.rules, widened.mounts))
        self.held = widened.rules.policy
        return []

    def stop_watching_mounts(self) -> None:  # noqa: B027
        """Runs once the session's work has ended."""

    def mount_watch_descriptor(self) -> int | None:
        """When this turns readable, the monitor calls `repair_mounts`."""
        return None

    def repair_mounts(self, init_pid: int) -> list[Gap]:
        return []
