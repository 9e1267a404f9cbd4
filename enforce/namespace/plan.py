"""Decides which mounts make the session's view of the host obey the rules."""

import glob
import os
import stat
from collections.abc import Mapping
from typing import Literal, NamedTuple

from fumehood.base.gaps import Gap
from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.namespace.sockets import SocketGuards
from fumehood.enforce.resolve.aliases import aliases_of
from fumehood.linux import mounts
from fumehood.policy.model import Scratch
from fumehood.policy.rules import Action, Rule, Rules

LIBRARY_FOLDERS = ("/lib*", "/usr/lib*", "/usr/local/lib*")


SocketBarrier = Literal["none", "wanted", "required"]


class Layer(NamedTuple):
    """One mount over the host's tree."""

    path: str
    attributes: int
    # No socket or FIFO beneath a socket barrier works, whenever it was made.
    barrier: SocketBarrier = "none"
    mask: str | None = None  # shown in place of what is there
    is_skeleton: bool = False  # the mask is a hidden home's, and other layers may lie in it


class MountPlan:
    def __init__(self, sandbox: SandboxContext, rename_guards: Mapping[str, Rule]) -> None:
        self.sandbox = sandbox
        self._rules = sandbox.rules
        self._policy = sandbox.rules.policy
        self._mounts = sandbox.mounts
        self._sockets = SocketGuards(sandbox)
        self._libraries = self._library_folders()
        self.gaps: list[Gap] = [*self._sockets.gaps]
        self.scratch = Scratch(self._policy.scratch or "")
        self.base = Layer("/", self._attributes("/"))
        self._matches = sandbox.matches.paths
        self.owner, self.member, self.id_map = sandbox.owner, sandbox.member, sandbox.id_map
        # Each place that gets a mask, with the path that the rules know it by.
        self.hidden = aliases_of([*self._sockets.masked, *self._denied("write", hides=True)], self._mounts)
        # The same, for those that get a skeleton.
        self.homes = {
            place: path
            for place, path in aliases_of(self._policy.homes * self._policy.hide_home, self._mounts).items()
            if not self._is_kept_readable(place) and not self._rules.allows("read", path)
        }
        self.rename_guards = {**rename_guards, **self._rules.rename_guards} | {
            folder: rule
            for path, rule in self._matches.items()
            for folder in ancestors(path)
            if self._rules.allows("write", folder)
        }
        # Top down: each lies on the ones before it.
        self.layers = self._lay_out()
        # A mount point cannot be renamed, so each of these becomes one.
        self.guard_points = self._choose_guard_points()

    def layer_at(self, path: str) -> Layer:
        """Even where the plan needs none, since it would look as the one beneath it does."""
        return next((each for each in self.layers if each.path == path), Layer(path, self._attributes(path)))

    def _is_kept_readable(self, path: str) -> bool:
        return not self._rules.kept_readable.isdisjoint(lineage(path)) and self._rules.allows("read", path)

    def _skeleton(self, path: str) -> Layer:
        """Under the same name in each plan, so that a grant finds it."""
        mask = f"{self.scratch.masks}/home-{sorted(self.homes).index(path)}"
        attributes = mounts.READ_ONLY | mounts.NO_DEVICES | mounts.NO_EXEC
        return Layer(path, attributes, mask=mask, is_skeleton=True)

    def _library_folders(self) -> set[str]:
        """Under only-exec, code may still be mapped from these."""
        if not self._policy.only_exec:
            return set()
        beside = (f"{glob.escape(parent(parent(program)))}/lib*" for program in self._policy.only_exec)
        found = (folder for pattern in (*LIBRARY_FOLDERS, *beside) for folder in glob.glob(pattern))
        folders = {os.path.realpath(folder) for folder in found if not folder.endswith("libexec")}
        # Without the denies, or making a workspace's lib read-only would let its programs run.
        rules = Rules(self._policy._replace(deny_write=(), deny_read=()))
        return {path for path in folders if os.path.isdir(path) and not rules.allows("write", path)}

    def _attributes(self, path: str) -> int:
        write, run = self._rules.decide("write", path), self._rules.decide("exec", path)
        is_library = not write.allows and not self._libraries.isdisjoint(lineage(path))
        runs = run.allows or (is_library and not run.is_explicit_deny)
        return (
            mounts.READ_ONLY * (not write.allows)
            | mounts.NO_DEVICES * (not write.opens_devices)
            | mounts.NO_EXEC * (not runs)
        )

    def _denied(self, action: Action, *, hides: bool = False) -> list[str]:
        named = [(rule.path, rule) for rule in self._rules.all if not rule.glob and rule.is_explicit_deny]
        return [
            path
            for path, rule in (*named, *self._matches.items())
            if (rule.action, rule.hides) == (action, hides)
        ]

    def _choose_guard_points(self) -> list[str]:
        denied = (*self._denied("write"), *self._denied("write", hides=True))
        links = {
            path for path in denied if os.path.islink(path) and self._rules.allows("write", parent(path))
        }
        covered = {"/", *(layer.path for layer in self.layers), *(each.point for each in self._mounts.mounts)}
        return sorted(filter(self._could_be_moved, {*self.rename_guards, *links} - covered))

    def _could_be_moved(self, path: str) -> bool:
        """Codex's sandbox fails on a rename guard on /tmp, and nobody but root needs one."""
        try:
            holder, entry = os.stat(parent(path)), os.lstat(path)
        except OSError:
            return True
        if holder.st_mode & stat.S_ISVTX:
            return self.owner.uid in (holder.st_uid, entry.st_uid)
        # With an ACL, the group's bits are the most that it grants.
        return holder.st_uid == self.owner.uid or bool(holder.st_mode & (stat.S_IWGRP | stat.S_IWOTH))

    def _lay_out(self) -> list[Layer]:
        rules = [rule for rule in self._rules.all if rule.path.startswith("/") and not rule.glob]
        masked = set(self.hidden)
        # Through a second /proc, an outside process's root leads around every mount.
        masked |= {mount.point for mount in self._mounts.mounts if mount.kind == "proc"}
        denied = aliases_of(self._policy.deny_exec, self._mounts)
        protected = aliases_of(
            set(self._denied("write")).difference(self._policy.kernel_folders), self._mounts
        )
        places = {rule.path for rule in rules if rule.action != "connect" or rule.allows}
        places |= {*self._sockets.barriers, *self._libraries, *masked, *denied, *protected, *self.homes}
        places |= {mount.point for folder in self._sockets.barriers for mount in self._mounts.beneath(folder)}
        # A clone takes on restrictions all the way down, so each lifting of one needs its own layer.
        laid = {"/": self.base}
        for path in sorted(places - {"/"}, key=lambda path: (path.count("/"), path)):
            under = next(laid[folder] for folder in ancestors(path) if folder in laid)
            is_covered = under.mask and not (under.is_skeleton and self._is_kept_readable(path))
            attributes = self._attributes(path)
            if is_covered or _is_replaced(path, attributes, under) or os.path.islink(path):
                continue
            attributes |= mounts.NO_EXEC * (path in denied) | mounts.READ_ONLY * (path in protected)
            layer = Layer(path, attributes, self._socket_barrier(path, under))
            if path in self.homes and path not in masked and os.path.isdir(path):
                laid[path] = self._skeleton(path)
            elif path in masked or path in self.homes:
                laid[path] = Layer(path, mounts.READ_ONLY, mask=f"{self.scratch.masks}/{os.urandom(6).hex()}")
            elif under.is_skeleton or self._differs(layer, under) or is_within(path, "/dev"):
                laid[path] = layer
        return list(laid.values())[1:]

    def _socket_barrier(self, path: str, under: Layer) -> SocketBarrier:
        if self._rules.allows("write", path) or self._rules.allows("connect", path):
            return "none"
        if path in self._sockets.barriers:
            return "required" if self._sockets.barriers[path] else "wanted"
        if under.is_skeleton and not self._sockets.barriers.keys().isdisjoint(ancestors(path)):
            return "wanted"
        if under.barrier == "none":
            return "none"
        return under.barrier if self._mounts.containing(path).kind == "tmpfs" else "wanted"

    def _differs(self, layer: Layer, under: Layer) -> bool:
        if layer.attributes != under.attributes or (layer.barrier == "none") != (under.barrier == "none"):
            return True
        # A barrier covers one mount only.
        return layer.barrier != "none" and self._mounts.containing(layer.path).point == layer.path


def _is_replaced(path: str, attributes: int, under: Layer) -> bool:
    """The session gets a /proc and a /dev of its own. Only what the rules make writable is brought in."""
    is_left_out = is_within(path, "/dev") and under.path == "/" and bool(attributes & mounts.READ_ONLY)
    return is_within(path, "/proc") or is_left_out
