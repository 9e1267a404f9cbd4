"""A mount falls off when what it covers is replaced from outside. This puts it back."""

import os
from functools import partial

from fumehood.base.files import real_path
from fumehood.base.gaps import Gap
from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.enforce.namespace.layers import LayerBuilder, attach_layers, attach_rename_guards
from fumehood.enforce.namespace.plan import Layer, MountPlan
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
        self._paths = {*(layer.path for layer in self._layers), *plan.guard_points}
        self._names = {name for path in self._paths for name in lineage(path)}
        self.arrivals = Arrivals()
        self._watch()

    def _watch(self) -> None:
        for folder in {folder for path in self._paths for folder in ancestors(path)}:
            try:
                self.arrivals.watch(folder)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                continue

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
        self._watch()
        attached = {mount.point for mount in MountTable.read(init_pid).mounts}
        with file_rights_of(self._plan.member):
            fallen = [layer for layer in self._layers if layer.path not in attached and _is_there(layer.path)]
            redirected = self._redirected(arrived)
        guard_points = [
            guard
            for guard in self._plan.guard_points
            if arrived is None or not arrived.isdisjoint(lineage(guard))
        ]
        if not fallen and not guard_points:
            return redirected
        outcome = (
            "was put back"
            if lay_over(self._plan, fallen, guard_points, init_pid)
            else "could NOT be put back"
        )
        return redirected + [
            Gap("mount-lapsed", f"{layer.path} was made anew; the mount that holds its rule {outcome}")
            for layer in fallen
            if not _only_grants(layer, self._plan)
        ]


def lay_over(plan: MountPlan, tops: list[Layer], guard_points: list[str], init_pid: int) -> bool:
    """Each of `tops` arrives in one step with the layers beneath it, so that none lies open meanwhile."""
    return succeeds_in_a_fork(partial(_lay_over, plan, tops, guard_points, init_pid))


def _lay_over(plan: MountPlan, tops: list[Layer], guard_points: list[str], init_pid: int) -> None:
    session = os.open(f"/proc/{init_pid}/ns/mnt", os.O_RDONLY)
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
    libc.setns(session, libc.CLONE_NEWNS)
    attach_rename_guards(built_guards)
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
