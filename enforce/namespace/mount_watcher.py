"""A mount falls off when what it covers is replaced from outside. This puts it back.

In a private folder, or behind a barrier that is an overlay, an allowed socket's mount stays instead, and
leads to the old socket. That one is replaced.
"""

import os
import stat
from contextlib import suppress
from functools import partial

from fumehood.base.files import real_path
from fumehood.base.gaps import Gap
from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.enforce.namespace.layers import (
    LayerBuilder,
    attach_layers,
    attach_rename_guards,
    extend_skeletons,
)
from fumehood.enforce.namespace.plan import Layer, MountPlan
from fumehood.enforce.private_folders import make_mount_point, shown_sockets
from fumehood.linux import libc, mounts
from fumehood.linux.forks import succeeds_in_a_fork
from fumehood.linux.identity import file_rights_of
from fumehood.linux.inotify import Arrivals
from fumehood.linux.mount_table import MountTable
from fumehood.policy.views import View


class MountWatcher:
    def __init__(self, plan: MountPlan, view: View) -> None:
        self._plan = plan
        self._layers = [
            layer for layer in plan.layers if not is_within(view.host_path(layer.path), plan.scratch.folder)
        ]
        self._sockets = [plan.layer_at(path) for path in _mounted_sockets(plan)]
        self._paths = {*(layer.path for layer in (*self._layers, *self._sockets)), *plan.guard_points}
        self._names = {name for path in self._paths for name in lineage(path)}
        self.arrivals = Arrivals()
        self.arrivals.watch_for(self._paths)

    def _redirected(self, arrived: set[str] | None) -> list[Gap]:
        # A grant that a link has replaced only leads nowhere.
        return [
            Gap(
                "mount-lapsed",
                f"{layer.path} now passes through a symlink, and what that leads to is NOT covered",
            )
            for layer in self._layers
            if (arrived is None or not arrived.isdisjoint(lineage(layer.path)))
            and real_path(layer.path) != layer.path
            and layer.barrier == "none"
            and not _only_grants(layer, self._plan)
        ]

    def mend(self, init_pid: int) -> list[Gap]:
        arrived = self.arrivals.read()
        if arrived is not None and arrived.isdisjoint(self._names):
            return []
        self.arrivals.watch_for(self._paths)
        attached = {mount.point for mount in MountTable.read(init_pid).mounts}
        with file_rights_of(self._plan.member):
            fallen = [layer for layer in self._layers if layer.path not in attached and _is_there(layer.path)]
            redirected = self._redirected(arrived)
            renewed = [
                layer
                for layer in self._sockets
                if arrived is None or not arrived.isdisjoint(lineage(layer.path))
                if layer not in fallen and _is_there(layer.path)
            ]
        guard_points = [
            guard
            for guard in self._plan.guard_points
            if arrived is None or not arrived.isdisjoint(lineage(guard))
        ]
        # Each by itself: the session can make one fail, and that must not cost a mask.
        private = shown_sockets(self._plan.sandbox)
        renewed += (layer for layer in fallen if layer.path in private)
        fallen = [layer for layer in fallen if layer.path not in private]
        is_mended = not (fallen or guard_points) or lay_over(self._plan, fallen, guard_points, init_pid)
        for layer in renewed:
            lay_over(self._plan, [layer], [], init_pid)
        outcome = "was put back" if is_mended else "could NOT be put back"
        return redirected + [
            Gap("mount-lapsed", f"{layer.path} was made anew; the mount that holds its rule {outcome}")
            for layer in fallen
            if not _only_grants(layer, self._plan)
        ]


def _mounted_sockets(plan: MountPlan) -> set[str]:
    rules = plan.sandbox.rules
    laid = {layer.path for layer in plan.layers if not layer.mask and rules.allows("connect", layer.path)}
    named = laid.intersection(rules.policy.allow_sockets)
    return shown_sockets(plan.sandbox) | {path for path in named if not os.path.isdir(path)}


def lay_over(plan: MountPlan, tops: list[Layer], guard_points: list[str], init_pid: int) -> bool:
    """Each of `tops` arrives in one step with the layers beneath it, so that none lies open meanwhile."""
    return succeeds_in_a_fork(partial(_lay_over, plan, tops, guard_points, init_pid))


def _lay_over(plan: MountPlan, tops: list[Layer], guard_points: list[str], init_pid: int) -> None:
    session = os.open(f"/proc/{init_pid}/ns/mnt", os.O_RDONLY)
    extend_skeletons(plan, (top.path for top in tops))
    mounts.enter_private_namespace()
    builder, paths = LayerBuilder(plan), {top.path for top in tops}
    tops = [top for top in tops if paths.isdisjoint(ancestors(top.path))]
    beneath = [layer for layer in plan.layers if not paths.isdisjoint(ancestors(layer.path))]
    built_guards = builder.build_rename_guards(filter(_is_reached, guard_points))
    attach_layers(built := builder.build([*tops, *beneath]), plan.owner)
    stacks = [
        (layer, mounts.clone(layer.path, recursive=True, user=plan.member))
        for layer, _ in built
        if layer in tops
    ]
    private, allowed = shown_sockets(plan.sandbox), _mounted_sockets(plan)
    sockets = [
        layer.path
        for layer, mount in stacks
        if layer.path in allowed - private and stat.S_ISSOCK(os.fstat(mount).st_mode)
    ]
    above = {folder for path in sockets for folder in ancestors(path)}
    barriers = {
        layer.path: os.stat(layer.path).st_dev
        for layer in plan.layers
        if layer.barrier != "none" and layer.path in above
    }
    for layer, mount in stacks:
        if layer.path in private:
            make_mount_point(plan.sandbox, layer.path, mount)
    libc.setns(session, libc.CLONE_NEWNS)
    attach_rename_guards(built_guards)
    # Nothing can be mounted on a socket that has been removed, or that an overlay remembers as absent.
    with file_rights_of(plan.owner):
        for path in sockets:
            with suppress(OSError):
                mounts.detach(path)
        for path, hosts_device in barriers.items():
            with suppress(OSError):
                mounts.refresh_overlay(path, but_device=hosts_device)
    attach_layers(stacks, plan.owner)


def _is_reached(path: str) -> bool:
    return _is_there(parent(path))


def _is_there(path: str) -> bool:
    return os.path.exists(path) and real_path(path) == path


def _only_grants(layer: Layer, plan: MountPlan) -> bool:
    """While such a layer is off, more is refused and nothing more is allowed."""
    under = max(
        (
            each
            for each in (plan.base, *plan.layers)
            if each.path != layer.path and is_within(layer.path, each.path)
        ),
        key=lambda each: len(each.path),
    )
    adds_barrier = layer.barrier != "none" and under.barrier == "none"
    return not (layer.mask or adds_barrier or layer.attributes & ~under.attributes)
