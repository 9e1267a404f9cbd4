"""The back end that denies with BPF LSM programs. The rules live in the probes, so little is left here."""

import os
from contextlib import suppress
from functools import partial

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import lineage
from fumehood.base.text import named
from fumehood.enforce import syscall_filter
from fumehood.enforce.backend import GRANT_FAILED, Backend, SandboxContext
from fumehood.enforce.host import pins_of
from fumehood.enforce.private_folders import (
    copy_socket_links,
    mount_private_folders,
    show_through,
    shown_sockets,
)
from fumehood.linux import mounts
from fumehood.linux.forks import succeeds_in_a_fork
from fumehood.linux.inotify import Arrivals
from fumehood.policy.rules import Action


class BpfLsm(Backend):
    name = "bpf-lsm"

    def __init__(self, sandbox: SandboxContext) -> None:
        super().__init__(sandbox)
        self.check_grant(sandbox, [])
        if hooks := pins_of(self.name).unknown_hooks():
            text = "this kernel has security hooks that Fumehood does not know, and may let through what only"
            self.gaps.append(Gap("unknown-hooks", f"{text} they judge: {named(hooks, 5)}"))
        self._arrivals: Arrivals | None = None
        self._watch_sockets(sandbox)

    def _watch_sockets(self, sandbox: SandboxContext) -> None:
        """Those in a private folder are mounts, which go on leading to the old socket after a restart."""
        self._latest, self._sockets = sandbox, shown_sockets(sandbox)
        if self._sockets:
            # Unwatched, more is refused and nothing more is allowed.
            with suppress(OSError):
                self._arrivals = self._arrivals or Arrivals()
                self._arrivals.watch_for(self._sockets)

    def _show(self, path: str, init_pid: int) -> bool:
        return succeeds_in_a_fork(partial(show_through, self._latest, path, init_pid))

    def check_grant(self, widened: SandboxContext, granted: list[tuple[Action, str]]) -> None:
        if paths := widened.paths_on_network():
            raise FumehoodError(
                f"bpf-lsm cannot hold a rule for {paths[0]}, which is on a network filesystem",
                "Use --backend namespace, or work on a local filesystem.",
            )

    def apply_grant(
        self, widened: SandboxContext, granted: list[tuple[Action, str]], init_pid: int
    ) -> list[Gap]:
        super().apply_grant(widened, granted, init_pid)
        self._watch_sockets(widened)
        copy_socket_links(widened)
        return [
            Gap(GRANT_FAILED, f"{path} could not be mounted, so it is still out of sight")
            for _, path in granted
            if path in self._sockets and not self._show(path, init_pid)
        ]

    def prepare_init(self) -> list[Gap]:
        if self.sandbox.rules.policy.private_tmp:
            mounts.enter_following_namespace()
            mount_private_folders(self.sandbox)
        return []

    def confine_init(self) -> None:
        syscall_filter.install()

    def stop_watching_mounts(self) -> None:
        if self._arrivals:
            self._arrivals.stop()

    def mount_watch_descriptor(self) -> int | None:
        return self._arrivals.fileno() if self._arrivals else None

    def repair_mounts(self, init_pid: int) -> list[Gap]:
        if self._arrivals:
            arrived = self._arrivals.read()
            for path in self._sockets:
                if arrived is None or not arrived.isdisjoint(lineage(path)):
                    self._arrivals.watch_for([path])
                    if os.path.exists(path):
                        self._show(path, init_pid)
        return []
