"""Ties the parts of the namespace back end to a session's life."""

import os
from collections.abc import Iterable

from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within
from fumehood.enforce import syscall_filter
from fumehood.enforce.backend import GRANT_FAILED, Backend, Setting
from fumehood.enforce.namespace import gaps, grants, landlock_rules
from fumehood.enforce.namespace.held import held_policy
from fumehood.enforce.namespace.kernel_folders import Devices, mount_proc
from fumehood.enforce.namespace.layers import LayerBuilder, attach_layers, attach_pins
from fumehood.enforce.namespace.mount_watcher import Upkeep, lay_over
from fumehood.enforce.namespace.plan import Plan
from fumehood.enforce.private_folders import mount_private_folders
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.linux import landlock, mounts
from fumehood.policy.rules import Action


class Namespace(Backend):
    name = "namespace"
    has_pid_namespace = True

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._landlock_abi = landlock.abi()
        self._is_audited = setting.rules.policy.audit
        if self._is_audited:
            setting = setting._replace(rules=setting.rules.enforced, matches=Matches({}))
        else:
            self.held = held_policy(setting.rules.policy, setting.matches)
            self.gaps += gaps.known_gaps(setting, self._landlock_abi)
        gaps.refuse_impossible(setting, self._landlock_abi)
        self._is_root = setting.owner.uid == 0
        self._only_exec = bool(setting.rules.policy.only_exec)
        self._has_file_rules = self._is_root or self._only_exec
        self._upkeep: Upkeep | None = None
        self.gaps += self._lay_out(setting)

    def _lay_out(self, setting: Setting) -> list[Gap]:
        """The observer holds `masks` and `pins`, so they grow in place."""
        self._plan = plan = Plan(setting, self.pins)
        self.masks.update(
            {each.mask: plan.hidden.get(each.path, each.path) for each in plan.layers if each.mask}
        )
        self.pins.update(plan.pinned)
        try:
            earlier, self._upkeep = self._upkeep, Upkeep(plan, setting.rules.view)
        except OSError as error:
            text = f"a mask that falls off will not be noticed: inotify fails with: {error.strerror}"
            return [*plan.gaps, Gap("masks-unwatched", text)]
        if earlier:
            os.close(earlier.arrivals.fileno())
        return plan.gaps

    def check_grant(self, widened: Setting, granted: list[tuple[Action, str]]) -> None:
        grants.refuse_impossible(widened, granted)

    def apply_grant(self, widened: Setting, granted: list[tuple[Action, str]], init_pid: int) -> list[Gap]:
        super().apply_grant(widened, granted, init_pid)
        self.held = held_policy(widened.rules.policy, widened.matches)
        found = self._lay_out(widened)
        found += (each for each in gaps.known_gaps(widened, self._landlock_abi) if each not in self.gaps)
        self.gaps += found
        for _, path in granted:
            if not lay_over(self._plan, [self._plan.layer_at(path)], self._plan.pins, init_pid):
                found.append(Gap(GRANT_FAILED, f"{path} could not be mounted, so it is still refused"))
        text = "a grant does not reach an inner sandbox that runs already, or a process's current folder"
        return [*found, Gap("grant-partial", text)]

    def _obstacle_to_inner_sandboxes(self) -> str | None:
        return (
            "under --only-exec"
            if self.setting.rules.enforced.policy.only_exec
            else super()._obstacle_to_inner_sandboxes()
        )

    def prepare_init(self) -> list[Gap]:
        os.umask(0)
        mounts.enter_private_namespace()
        # The builder starts a process and must find it in /proc.
        mount_proc(cover_settings=False)
        builder = LayerBuilder(self._plan.scratch.masks)
        built = builder.build(self._plan.layers)
        devices = Devices(
            self.setting.descriptors, (each.path for each, _ in built if is_within(each.path, "/dev"))
        )
        # To uid 0, a disk would open Fumehood's own files.
        host_devices = (
            mounts.clone("/dev", recursive=True) if self._is_audited and not self._is_root else None
        )
        pins = builder.build_pins(self._plan.pins)
        top = os.open("/", os.O_PATH)
        mounts.restrict(top, self._plan.base.attributes)
        os.close(top)
        if host_devices is None:
            devices.mount()
        else:
            mounts.attach(host_devices, "/dev")
        mount_proc(cover_settings=self._is_root)
        attach_layers(built)
        mount_private_folders(self.setting.rules.policy, self.setting.owner)
        attach_pins(pins)
        found = [
            Gap(
                "unsealed-folder", f"{path} cannot be sealed on its filesystem, so its sockets can be reached"
            )
            for path in builder.unsealed
        ]
        if builder.used_overlay:
            text = "in sealed folders such as /run, files that the host changes later may look as they were"
            found.append(Gap("stale-sealed-folders", text))
        return found

    def confine_init(self) -> None:
        if self._landlock_abi >= landlock.ABI_SCOPES:
            landlock_rules.restrict_scopes(allow_moves=self._has_file_rules, sockets=not self._is_audited)
        # In a user namespace, uid 0 could mount the cgroups anew, and anyone a place to run copies from.
        syscall_filter.install(
            *(syscall_filter.USER_NAMESPACES if self._has_file_rules else ()),
            *(syscall_filter.MEMORY_FILES if self._only_exec else ()),
        )

    def confine_command(self, descriptors: Iterable[int]) -> None:
        if self._has_file_rules and self._landlock_abi >= landlock.ABI_REFER:
            landlock_rules.restrict_files(self.setting.rules.enforced, descriptors, writes=self._is_root)

    def end_upkeep(self) -> None:
        if self._upkeep:
            self._upkeep.arrivals.stop()

    def upkeep_descriptor(self) -> int | None:
        return self._upkeep.arrivals.fileno() if self._upkeep else None

    def upkeep(self, init_pid: int) -> list[Gap]:
        return self._upkeep.mend(init_pid) if self._upkeep else []
