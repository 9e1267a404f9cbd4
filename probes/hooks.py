"""Which of the programs fit the running kernel, and how each is attached."""

import errno
import os
import re
import struct
from functools import cache

from fumehood.base.files import read_text
from fumehood.linux import libc, mounts
from fumehood.linux.preemption import kernel_preempts
from fumehood.probes import libbpf

# The programs read a hook's arguments by position, so one that has gained or lost any must not load.
_ARGUMENT_COUNTS = {
    "bprm_check_security": 1,
    "file_fcntl": 3,
    "file_ioctl": 3,
    "file_open": 1,
    "file_permission": 2,
    "inode_create": 3,
    "inode_link": 3,
    "inode_mkdir": 3,
    "inode_mknod": 4,
    "inode_remove_acl": 3,
    "inode_removexattr": 3,
    "inode_rename": 4,
    "inode_rmdir": 2,
    "inode_set_acl": 4,
    "inode_setxattr": 6,
    "inode_symlink": 3,
    "inode_unlink": 2,
    "mmap_file": 4,
    "ptrace_access_check": 2,
    "task_kill": 4,
    "task_setioprio": 2,
    "task_setnice": 2,
    "task_setrlimit": 3,
    "task_setscheduler": 1,
    "unix_may_send": 2,
    "unix_stream_connect": 3,
}
# Where a kernel lacks one of these hooks, the same calls pass another hook that is never optional.
_OPTIONAL_HOOKS = frozenset({"inode_set_acl", "inode_remove_acl"})
# Up to Linux 7.3, what passes these is harmless, or passes a hook above too, or is refused by seccomp.
_UNNEEDED_HOOKS = """
    bprm_committed_creds bprm_committing_creds bprm_creds_for_exec bprm_creds_from_file file_ioctl_compat
    file_lock file_mprotect file_receive file_release file_send_sigiotask file_set_fowner file_truncate
    inode_copy_up inode_copy_up_xattr inode_file_setattr inode_follow_link inode_init_security
    inode_init_security_anon inode_invalidate_secctx inode_killpriv inode_need_killpriv inode_notifysecctx
    inode_permission inode_readlink inode_setintegrity inode_setsecctx inode_setsecurity inode_xattr_skipcap
    mmap_addr mmap_backing_file path_chmod path_chown path_chroot path_link path_mkdir path_mknod
    path_notify path_rename path_rmdir path_symlink path_truncate path_unlink ptrace_traceme task_fix_setgid
    task_fix_setgroups task_fix_setuid task_movememory task_prctl task_prlimit task_setpgid task_to_inode
    unix_find
"""
_GUARDING_HOOK = rb"\0bpf_lsm_((?:inode|path|file|mmap|bprm|unix|task|ptrace)_\w+)(?=\0)"
_ONLY_LOOKS = "_(?:post|get|list|alloc|free)"

# libbpf before 1.3 does not know these sections.
UNIX_ATTACH_TYPES = {"cgroup/connect_unix": 49, "cgroup/sendmsg_unix": 50}
_SOCKET_ADDRESS_PROGRAM = 18

_PERF_TRACEPOINTS = {
    "call_enter_by_perf": "raw_syscalls/sys_enter",
    "call_exit_by_perf": "raw_syscalls/sys_exit",
    "process_exec_by_perf": "sched/sched_process_exec",
    "process_exit_by_perf": "sched/sched_process_exit",
}
_PERF_EVENT = struct.Struct("IIQ24xQ16x")  # of struct perf_event_attr: type, size, config and flags
_TRACEPOINT_EVENT, _DISABLED, _CLOSE_ON_EXEC = 2, 1, 8


class ChangedHookError(OSError):
    def __init__(self, hook: str) -> None:
        super().__init__(
            errno.EINVAL, f"its security hook {hook} is not as this version of Fumehood knows it"
        )


@cache
def _preempts_tracepoints() -> bool:
    """Then a preempted tp_btf program is skipped for all other tasks on its CPU. No BTF type tells."""
    return int(os.uname().release.partition(".")[0]) >= 7 and kernel_preempts()


def _fits_security_hook(name: str, hook: str, kernel: libbpf.KernelTypes) -> bool:
    arguments = kernel.argument_count(f"bpf_lsm_{hook}")
    if arguments is None and hook in _OPTIONAL_HOOKS:
        return False
    if hook == "inode_setattr" and arguments in (2, 3):
        return name.endswith(f"_of_{arguments}")
    if arguments is None or arguments != _ARGUMENT_COUNTS.get(hook):
        raise ChangedHookError(hook)
    return True


def fit_to_kernel(program: libbpf.Program, kernel: libbpf.KernelTypes) -> bool:
    """False if it is to be left out."""
    kind, _, hook = program.section.partition("/")
    if kind == "lsm":
        return _fits_security_hook(program.name, hook, kernel)
    if program.section in UNIX_ATTACH_TYPES:
        program.set_type(_SOCKET_ADDRESS_PROGRAM, UNIX_ATTACH_TYPES[program.section])
        return kernel.argument_count("bpf_sock_addr_set_sun_path") is not None
    if kind == "tracepoint" or f"{program.name}_by_perf" in _PERF_TRACEPOINTS:
        return (kind == "tracepoint") == _preempts_tracepoints()
    return True


def unknown_security_hooks(btf: bytes) -> list[str]:
    """Of files, programs, sockets and tasks. A kernel may move an operation from a known hook to one."""
    names = {name.decode() for name in re.findall(_GUARDING_HOOK, btf)}
    known = {*_ARGUMENT_COUNTS, "inode_setattr", *_UNNEEDED_HOOKS.split()}
    return sorted(name for name in names - known if not re.search(_ONLY_LOOKS, name))


def _open_perf_event(tracepoint: str) -> int:
    """It stays disabled and counts nothing. A program on it runs all the same, and on every CPU."""
    tracing = mounts.create("tracefs", mounts.READ_ONLY)
    try:
        number = int(read_text(f"/proc/self/fd/{tracing}/events/{tracepoint}/id"))
    finally:
        os.close(tracing)
    event = bytearray(_PERF_EVENT.pack(_TRACEPOINT_EVENT, _PERF_EVENT.size, number, _DISABLED))
    cpu = min(os.sched_getaffinity(0))
    return libc.syscall("perf_event_open", event, -1, cpu, -1, _CLOSE_ON_EXEC, subject=tracepoint)


def attach(name: str, program: int) -> int:
    """For as long as the returned link lives."""
    if name not in _PERF_TRACEPOINTS:
        return libbpf.attach_hook(program)
    event = _open_perf_event(_PERF_TRACEPOINTS[name])
    try:
        return libbpf.attach_to_perf_event(program, event)
    finally:
        os.close(event)
