"""Turns the plan's layers into mounts. Each is built from the host's tree before any is attached."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import ancestors
from fumehood.enforce.namespace.plan import Layer, MountPlan
from fumehood.enforce.namespace.skeleton import build_skeleton
from fumehood.linux import mounts
from fumehood.linux.identity import Identity, file_rights_of, open_as
from fumehood.linux.namespaces import make_id_map

# Every uid as it is, and one unused gid. The kernel refuses write access, which a connect needs, to a
# file whose gid is not mapped.
_ALL_UIDS = "0 0 4294967295"
_NO_GIDS = "4294967294 4294967294 1"


def barrier_id_map() -> int | None:
    """None on a host without user namespaces, where overlays serve as barriers."""
    with suppress(OSError):
        return make_id_map(_ALL_UIDS, _NO_GIDS)
    return None


class LayerBuilder:
    """Needs a private mount namespace that still shows the host's tree."""

    def __init__(self, plan: MountPlan) -> None:
        self._plan = plan
        self._spare_folder, self._member = plan.scratch.masks, plan.member
        # For a member, what they cannot reach is not there.
        self._absent = (FileNotFoundError, NotADirectoryError, *[PermissionError] * bool(plan.member))
        self._has_empty_layer = False
        self.used_overlay = False
        self.without_barrier: list[str] = []
        self._id_map = plan.id_map or barrier_id_map()

    def build(self, layers: Iterable[Layer]) -> list[tuple[Layer, int]]:
        """Leaves out the paths that are not there."""
        built = []
        for layer in layers:
            try:
                built.append((layer, self._build(layer)))
            except self._absent:
                continue
            except OSError:
                # A mount that cannot be cloned, such as another user's FUSE, stays hidden under the barrier.
                if layer.barrier != "wanted":
                    raise
        return built

    def build_rename_guards(self, paths: Iterable[str]) -> list[tuple[str, int]]:
        """Nothing that has a mount on it can be renamed or removed, by whichever mount it is reached.

        So each path is covered in a copy that lies out of the way. Mounted on in its own place, a folder
        would answer EXDEV to every move into it or out of it.
        """
        built = []
        for path in paths:
            place = f"{self._spare_folder}/guard-{os.urandom(6).hex()}"
            with suppress(*self._absent):
                _make_mask(place, self._type_of(path))
                for source, user in ((path, self._member), (place, None)):
                    built.append((place, mounts.clone(source, recursive=False, link_itself=True, user=user)))
                    mounts.restrict(built[-1][1], mounts.READ_ONLY | mounts.NO_EXEC | mounts.NO_DEVICES)
        return built

    def _type_of(self, path: str) -> int:
        descriptor = open_as(self._member, path, link_itself=True)
        try:
            return stat.S_IFMT(os.fstat(descriptor).st_mode)
        finally:
            os.close(descriptor)

    def _build(self, layer: Layer) -> int:
        if layer.mask:
            if layer.is_skeleton:
                _build_skeleton(self._plan, layer)
            _make_mask(layer.mask, self._type_of(layer.path))
            mount = mounts.clone(layer.mask, recursive=False)
        elif layer.barrier != "none" and self._type_of(layer.path) == stat.S_IFDIR:
            mount = self._socket_barrier(layer)
        else:
            mount = mounts.clone(layer.path, recursive=True, user=self._member)
        mounts.restrict(mount, layer.attributes)
        return mount

    def _socket_barrier(self, layer: Layer) -> int:
        plain = mounts.clone(layer.path, recursive=False, user=self._member)
        if self._id_map is not None:
            try:
                mounts.restrict(plain, 0, id_map=self._id_map)
                return plain
            except OSError:
                pass
        try:
            overlay = self._overlay(layer.path)
        except OSError as error:
            if layer.barrier == "wanted":
                self.without_barrier.append(layer.path)
                return plain
            raise FumehoodError(
                f"{layer.path} cannot get a socket barrier: its filesystem takes no idmapped mount, "
                f"and an overlay fails with: {error.strerror}",
                "Run `modprobe overlay`, or boot Linux 6.3 or later.",
            ) from None
        os.close(plain)
        return overlay

    def _overlay(self, folder: str) -> int:
        """A socket seen through an overlay is another inode, on which nothing listens."""
        empty = f"{self._spare_folder}/empty"
        if not self._has_empty_layer:
            # A read-only overlay wants two layers, and neither may lie within the other.
            os.makedirs(empty, exist_ok=True)
            mounts.attach(mounts.create("tmpfs", mounts.READ_ONLY), empty)
            self._has_empty_layer = True
        lower = open_as(self._member, folder)
        try:
            noexec = mounts.NO_EXEC if os.fstatvfs(lower).f_flag & os.ST_NOEXEC else 0
            overlay = mounts.create("overlay", noexec, lowerdir=f"/proc/self/fd/{lower}:{empty}")
        finally:
            os.close(lower)
        self.used_overlay = True
        return overlay


def _build_skeleton(plan: MountPlan, layer: Layer) -> None:
    rules = plan.sandbox.rules
    build_skeleton(layer.path, str(layer.mask), rules.kept_readable, rules, plan.owner)


def extend_skeletons(plan: MountPlan, paths: Iterable[str]) -> None:
    """So that each of these has a place to be mounted on."""
    above = {folder for path in paths for folder in ancestors(path)}
    for layer in plan.layers:
        if layer.is_skeleton and layer.path in above:
            _build_skeleton(plan, layer)


def attach_layers(built: Iterable[tuple[Layer, int]], owner: Identity) -> None:
    for layer, mount in built:
        # Removed since it was built. If it comes back, the MountWatcher covers it.
        with suppress(FileNotFoundError):
            try:
                mounts.attach(os.dup(mount), layer.path)
            except PermissionError:
                # Behind a socket barrier, root's capabilities open no closed folder.
                with file_rights_of(owner):
                    mounts.attach(os.dup(mount), layer.path)
        os.close(mount)


def attach_rename_guards(built: Iterable[tuple[str, int]]) -> None:
    for place, mount in built:
        with suppress(FileNotFoundError):
            mounts.attach(mount, place, link_itself=True)


def _make_mask(path: str, file_type: int) -> None:
    """With no permission bits it refuses everyone who has no capability, uid 0 included."""
    if os.path.lexists(path):
        return
    if file_type == stat.S_IFDIR:
        os.mkdir(path, 0)
    else:
        # tar and cp pass over a socket, and would fail on a file that they cannot read.
        os.mknod(path, stat.S_IFSOCK)
