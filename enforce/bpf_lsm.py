"""The back end that denies with BPF LSM programs. The rules live in the probes, so little is left here."""

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.enforce import syscall_filter
from fumehood.enforce.backend import Backend, SandboxContext
from fumehood.enforce.private_folders import mount_private_folders
from fumehood.linux import mounts
from fumehood.policy.rules import Action


class BpfLsm(Backend):
    name = "bpf-lsm"

    def __init__(self, sandbox: SandboxContext) -> None:
        super().__init__(sandbox)
        self.check_grant(sandbox, [])

    def check_grant(self, widened: SandboxContext, granted: list[tuple[Action, str]]) -> None:
        if paths := widened.paths_on_network():
            raise FumehoodError(
                f"bpf-lsm cannot hold a rule for {paths[0]}, which is on a network filesystem",
                "Use --backend namespace, or work on a local filesystem.",
            )

    def prepare_init(self) -> list[Gap]:
        if self.sandbox.rules.policy.private_tmp:
            mounts.enter_following_namespace()
            mount_private_folders(self.sandbox)
        return []

    def confine_init(self) -> None:
        syscall_filter.install()
