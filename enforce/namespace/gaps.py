"""What the namespace back end cannot hold or see on this host, or for this session."""

import fcntl
import os
import stat
from collections.abc import Iterator

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.enforce.backend import Setting
from fumehood.linux import landlock


def refuse_impossible(setting: Setting, landlock_abi: int) -> None:
    policy = setting.rules.policy
    if policy.only_exec and landlock_abi < landlock.ABI_REFER:
        raise FumehoodError(
            "--only-exec needs Landlock on the namespace back end, and this kernel has it off",
            "Add landlock to the lsm= boot option, or use --backend bpf-lsm.",
        )
    # Landlock refuses all of the host's abstract sockets, or none.
    unheld = policy.allow_sockets if landlock_abi >= landlock.ABI_SCOPES else policy.deny_sockets
    for name in unheld:
        if name.startswith("@"):
            raise FumehoodError(
                f"the namespace back end cannot hold a rule for the one abstract socket {name}",
                "Use --backend bpf-lsm, or have the server listen on a path.",
            )


def known_gaps(setting: Setting, landlock_abi: int) -> Iterator[Gap]:
    policy = setting.rules.policy
    yield Gap(
        "later-sockets",
        "a Unix socket that another program binds later, or by a relative name, can be reached unless it "
        "lies in a sealed folder such as /run; the record names any such connect",
    )
    if landlock_abi < landlock.ABI_SCOPES:
        yield Gap(
            "abstract-sockets", "the host's abstract Unix sockets can be reached; Linux 6.12 closes this"
        )
    if setting.owner.uid != 0 or landlock_abi < landlock.ABI_REFER:
        yield Gap("fifos", "a FIFO outside the roots and the sealed folders can be written")
    if policy.only_exec:
        yield Gap(
            "library-folders", "the dynamic loader can still run a program that lies in a library folder"
        )
    for path in policy.allow_write:
        if not os.path.exists(path):
            yield Gap(
                "absent-path", f"{path} does not exist, and the session cannot make it: create it first"
            )
    for path in policy.deny_exec:
        if not os.path.exists(path):
            yield Gap("absent-path", f"{path} does not exist; if it appears, it can run until it is masked")
    for path in setting.paths_on_network():
        yield Gap(
            "network-filesystem", f"changes in {path} are confined, but may be misnamed or counted as lost"
        )
    for descriptor in setting.descriptors:
        is_input = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        status = os.fstat(descriptor)
        if is_input and stat.S_ISREG(status.st_mode) and status.st_nlink:
            path = os.readlink(f"/proc/self/fd/{descriptor}")
            if not setting.rules.allows("write", path):
                yield Gap("handed-in-file", f"{path} was handed in open, and can be changed that way")
