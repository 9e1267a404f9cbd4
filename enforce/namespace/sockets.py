"""Chooses how each of the host's Unix sockets is kept from the session.

A read-only mount does not stop a connect. A barrier on the socket's folder does, also after the server makes
its socket anew. Where the folder must stay usable, the socket is masked, and masked again when replaced.
"""

import os
import stat

from fumehood.base.files import read_text
from fumehood.base.gaps import Gap
from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.host_defaults import named_engines
from fumehood.linux.identity import file_rights_of
from fumehood.policy.model import Scratch

_PATH_COLUMN = 7


def parse_bound_paths(table: str) -> set[str]:
    """The absolute names in /proc/net/unix."""
    rows = (line.split(None, _PATH_COLUMN) for line in table.split("\n")[1:])
    return {row[_PATH_COLUMN] for row in rows if len(row) > _PATH_COLUMN and row[_PATH_COLUMN][0] == "/"}


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.lstat(path).st_mode)
    except OSError:
        return False


class SocketGuards:
    def __init__(self, sandbox: SandboxContext) -> None:
        self._rules = sandbox.rules
        self._mounts = sandbox.mounts
        self.barriers: dict[str, bool] = {}  # true if the session must not start without it
        self.masked: set[str] = set()
        self.gaps: list[Gap] = []

        policy = sandbox.rules.policy
        self._owner = sandbox.owner
        # A barrier hides a folder's groups or later changes, which is too much for these unless asked for.
        self._shared = {"/tmp", "/var/tmp", *lineage(policy.home)}
        named = {os.path.realpath(path) for path in named_engines(sandbox.environment)}
        named |= {
            *filter(None, [policy.docker_socket]),
            *policy.deny_sockets,
            Scratch(policy.scratch or "").decoy_socket,
        }
        for folder in ("/run", "/var/run", sandbox.environment.get("XDG_RUNTIME_DIR") or "/run"):
            self._socket_barrier(os.path.realpath(folder), required=True)
        for path in sorted({*named, *policy.engine_sockets}):
            if path.startswith("/"):
                self._guard_engine(path, is_named=path in named)

        with file_rights_of(sandbox.owner):
            bound = {os.path.realpath(path) for path in parse_bound_paths(read_text("/proc/net/unix"))}
        bound.update(mount.point for mount in self._mounts.mounts if mount.root.endswith((".sock", "socket")))
        # Nothing answers on other sessions' decoys, and a mount for each would make starts slower with each.
        for path in sorted(path for path in bound if not path.endswith(Scratch("").decoy_socket)):
            if self._is_exposed(path) and _is_socket(path):
                is_mounted = self._mounts.containing(path).point == path
                if (
                    is_mounted
                    or parent(path) in self._shared
                    or not self._socket_barrier(parent(path), required=False)
                ):
                    self.masked.add(path)

    def _is_exposed(self, path: str) -> bool:
        if self._rules.allows("connect", path) or path in self.masked:
            return False
        for folder in ancestors(path):
            if folder in self.barriers:
                return self._mounts.containing(path) is not self._mounts.containing(folder)
            if self._rules.allows("write", folder) or self._rules.allows("connect", folder):
                break
        return True

    def _socket_barrier(self, folder: str, *, required: bool) -> bool:
        if folder in ("/", "/dev") or is_within(folder, "/proc") or not os.path.isdir(folder):
            return False
        if self._rules.allows("write", folder) or self._rules.allows("connect", folder):
            return False
        writable = (rule.path for rule in self._rules.all if rule.is_recorded)
        needed = {step for path in writable for step in ancestors(path) if is_within(step, folder)}
        if any(map(self._takes_group_rights, needed if required else {folder, *needed})):
            return False
        for alias in self._mounts.paths_to(self._mounts.locate(folder)):
            self.barriers[alias] = required or self.barriers.get(alias, False)
        return True

    def _takes_group_rights(self, folder: str) -> bool:
        """A barrier takes those away."""
        try:
            status = os.stat(folder)
        except OSError:
            return False
        is_member = status.st_gid in (self._owner.gid, *self._owner.groups)
        return is_member and status.st_uid != self._owner.uid and not status.st_mode & stat.S_IXOTH

    def _guard_engine(self, path: str, *, is_named: bool) -> None:
        if self._rules.allows("connect", path):
            return
        folder = next(folder for folder in (path, *ancestors(path)) if os.path.isdir(folder))
        is_mounted = folder != path and self._mounts.containing(path).point == path
        if (
            not is_mounted
            and (is_named or folder not in self._shared)
            and self._socket_barrier(folder, required=True)
        ):
            return
        # In a denied folder that takes no barrier, each listener is masked by itself.
        if folder != path:
            self.masked.add(path)
        if (is_named or os.path.lexists(path)) and not path.endswith(Scratch("").decoy_socket):
            text = (
                f"{path} cannot get a barrier, since its folder must stay open to the session: a socket that "
                "is made there later can be reached, at least until it is masked"
            )
            self.gaps.append(Gap("socket-in-open-folder", text))
