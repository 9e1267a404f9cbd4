"""Ties the parts of the namespace back end to a session's life."""

import os
from collections.abc import Iterable

from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within
from fumehood.enforce import syscall_filter
from fumehood.enforce.backend import GRANT_FAILED, Backend, SandboxContext
from fumehood.enforce.host import pins_of
from fumehood.enforce.namespace import gaps, grants, landlock_rules
from fumehood.enforce.namespace.held import held_policy
from fumehood.enforce.namespace.kernel_folders import Devices, mount_proc
from fumehood.enforce.namespace.layers import LayerBuilder, attach_layers, attach_rename_guards
from fumehood.enforce.namespace.mount_watcher import MountWatcher, lay_over
from fumehood.enforce.namespace.plan import MountPlan
from fumehood.enforce.namespace.saved_places import make_saved_places
from fumehood.enforce.private_folders import copy_socket_links, mount_private_folders
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.linux import landlock, mounts
from fumehood.linux.identity import file_rights_of
from fumehood.policy.rules import Action

_OUTSIDE_PIDS = Gap(
    "outside-pids",
    "processes outside the session are not in view, so a lock file that names a live one looks stale",
)


class Namespace(Backend):
    name = "namespace"
    has_pid_namespace = True

    def __init__(self, sandbox: SandboxContext) -> None:
        super().__init__(sandbox)
        make_saved_places(sandbox)
        self._landlock_abi = landlock.abi()
        self._has_socket_hooks = pins_of(self.name).judges_unix_sockets()
        self._is_audited = sandbox.rules.policy.audit
        if self._is_audited:
            sandbox = sandbox._replace(rules=sandbox.rules.enforced, matches=Matches({}))
        else:
            self.gaps += self._survey(sandbox)
        gaps.refuse_impossible(sandbox, self._landlock_abi, has_socket_hooks=self._has_socket_hooks)
        self._is_root = sandbox.owner.uid == 0
        self._only_exec = bool(sandbox.rules.policy.only_exec)
        self._has_file_rules = self._is_root or self._only_exec
        self._watcher: MountWatcher | None = None
        self.gaps += [*self._lay_out(sandbox), _OUTSIDE_PIDS]

    def _survey(self, sandbox: SandboxContext) -> list[Gap]:
        """Notes what mounts can hold of the rules, and returns what they cannot."""
        with file_rights_of(sandbox.member):
            self.held = held_policy(sandbox.rules.policy, sandbox.matches)
            return list(gaps.known_gaps(sandbox, self._landlock_abi, has_socket_hooks=self._has_socket_hooks))

    def _lay_out(self, sandbox: SandboxContext) -> list[Gap]:
        with file_rights_of(sandbox.member):
            self._plan = plan = MountPlan(sandbox, self.rename_guards)
        self.masks.update(
            {
                each.mask: (plan.homes | plan.hidden).get(each.path, each.path)
                for each in plan.layers
                if each.mask
            }
        )
        self.rename_guards.update(plan.rename_guards)
        try:
            earlier, self._watcher = self._watcher, MountWatcher(plan, sandbox.rules.view)
        except OSError as error:
            text = f"a mask that falls off will not be noticed: inotify fails with: {error.strerror}"
            return [*plan.gaps, Gap("masks-unwatched", text)]
        if earlier:
            os.close(earlier.arrivals.fileno())
        return plan.gaps

    def check_grant(self, widened: SandboxContext, granted: list[tuple[Action, str]]) -> None:
        with file_rights_of(widened.member):
            grants.refuse_impossible(widened, granted)
        make_saved_places(widened)

    def apply_grant(
        self, widened: SandboxContext, granted: list[tuple[Action, str]], init_pid: int
    ) -> list[Gap]:
        super().apply_grant(widened, granted, init_pid)
        found = self._lay_out(widened)
        found += (each for each in self._survey(widened) if each not in self.gaps)
        self.gaps += found
        copy_socket_links(widened)
        for _, path in granted:
            if not lay_over(self._plan, [self._plan.layer_at(path)], self._plan.guard_points, init_pid):
                found.append(Gap(GRANT_FAILED, f"{path} could not be mounted, so it is still refused"))
        text = "a grant does not reach an inner sandbox that runs already, or a process's current folder"
        return [*found, Gap("grant-partial", text)]

    def _obstacle_to_inner_sandboxes(self) -> str | None:
        return (
            "under --only-exec"
            if self.sandbox.rules.enforced.policy.only_exec
            else super()._obstacle_to_inner_sandboxes()
        )

    def prepare_init(self) -> list[Gap]:
        os.umask(0)
        mounts.enter_private_namespace()
        # The builder starts a process and must find it in /proc.
        mount_proc(cover_settings=False)
        builder = LayerBuilder(self._plan)
        built = builder.build(self._plan.layers)
        devices = Devices(
            self.sandbox.descriptors, (each.path for each, _ in built if is_within(each.path, "/dev"))
        )
        # To uid 0, a disk would open Fumehood's own files.
        host_devices = (
            mounts.clone("/dev", recursive=True) if self._is_audited and not self._is_root else None
        )
        guard_points = builder.build_rename_guards(self._plan.guard_points)
        top = os.open("/", os.O_PATH)
        mounts.restrict(top, self._plan.base.attributes)
        os.close(top)
        if host_devices is None:
            devices.mount()
        else:
            mounts.attach(host_devices, "/dev")
        mount_proc(cover_settings=self._is_root)
        attach_layers(built, self.sandbox.owner)
        mount_private_folders(self.sandbox)
        attach_rename_guards(guard_points)
        found = [
            Gap(
                "unsealed-folder",
                f"the filesystem of {path} takes no socket barrier, so its sockets can be reached",
            )
            for path in builder.without_barrier
        ]
        if builder.used_overlay:
            text = (
                "behind a socket barrier, as in /run, files that the host changes later may look as they were"
            )
            found.append(Gap("stale-sealed-folders", text))
        return found

    def confine_init(self) -> None:
        if self._landlock_abi >= landlock.ABI_SCOPES:
            # Landlock cannot let one abstract socket through, so such a rule is left to the socket hooks.
            names_one = any(name.startswith("@") for name in self.sandbox.rules.policy.allow_sockets)
            is_closed = not (self._is_audited or names_one)
            landlock_rules.restrict_scopes(allow_moves=self._has_file_rules, sockets=is_closed)
        # In a user namespace, uid 0 could mount the cgroups anew, and anyone a place to run copies from.
        syscall_filter.install(
            *(syscall_filter.USER_NAMESPACES if self._has_file_rules else ()),
            *(syscall_filter.MEMORY_FILES if self._only_exec else ()),
        )

    def confine_command(self, descriptors: Iterable[int]) -> None:
        if self._has_file_rules and self._landlock_abi >= landlock.ABI_REFER:
            landlock_rules.restrict_files(self.sandbox.rules.enforced, descriptors, writes=self._is_root)

    def stop_watching_mounts(self) -> None:
        if self._watcher:
            self._watcher.arrivals.stop()

    def mount_watch_descriptor(self) -> int | None:
        return self._watcher.arrivals.fileno() if self._watcher else None

    def repair_mounts(self, init_pid: int) -> list[Gap]:
        return self._watcher.mend(init_pid) if self._watcher else []
