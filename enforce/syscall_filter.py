"""The system calls that no session makes, on either back end."""

from errno import EAFNOSUPPORT, ENOSYS, EPERM

from fumehood.linux import libc, seccomp
from fumehood.linux.seccomp import Refusal

# ENOSYS wherever programs have an older way to fall back on.
_ALWAYS = (
    Refusal("bpf", EPERM),  # uid 0 needs no capability to edit a pinned map or detach a cgroup program
    Refusal("clone3", ENOSYS),  # CLONE_INTO_CGROUP leaves the session
    Refusal("open_by_handle_at", EPERM),  # opens a file by no path
    Refusal("io_uring_setup", ENOSYS),  # its operations pass no tracepoint
    Refusal("io_uring_enter", ENOSYS),
    Refusal("io_uring_register", ENOSYS),
    Refusal("io_setup", ENOSYS),  # nor do the writes of the older asynchronous I/O
    Refusal("add_key", ENOSYS),  # keyrings belong to the user, not to the session
    Refusal("request_key", ENOSYS),  # starts a helper outside the session
    Refusal("keyctl", ENOSYS),
    Refusal("ioctl", EPERM, argument=1, equals=0x5412),  # TIOCSTI: types into the caller's shell
    Refusal("ioctl", EPERM, argument=1, equals=0x541C),  # TIOCLINUX: pastes into it
)

USER_NAMESPACES = (
    Refusal("clone", EPERM, argument=0, any_bit=libc.CLONE_NEWUSER),
    Refusal("unshare", EPERM, argument=0, any_bit=libc.CLONE_NEWUSER),
    Refusal("setns", EPERM),
)

MEMORY_FILES = (Refusal("memfd_create", ENOSYS),)


def limit_sockets() -> None:
    """These families reach other hosts, and pass no hook that judges an address."""
    families = (21, 30, 33, 40, 43)  # RDS, TIPC, RxRPC, VSOCK, SMC
    refusals = [Refusal("socket", EAFNOSUPPORT, argument=0, equals=family) for family in families]
    seccomp.install(refusals)


def hold_execs() -> int:
    """Returns the listener. Should its holder die, the session must not make one of its own and answer."""
    listener = seccomp.hold(["execve", "execveat"])
    takeover = Refusal("seccomp", EPERM, argument=1, any_bit=seccomp.NEW_LISTENER)
    seccomp.install([takeover])
    return listener


def install(*more: Refusal) -> None:
    seccomp.install((*_ALWAYS, *more))
