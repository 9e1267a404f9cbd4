"""The system calls that no session makes, on either back end. The numbers are x86-64's."""

from errno import EAFNOSUPPORT, ENOSYS, EPERM

from fumehood.linux import libc, seccomp
from fumehood.linux.seccomp import Refusal

# Nobody has judged what later calls can do. KNOWN_CALLS in probes/bpf/calls.h is the same number.
_FIRST_UNKNOWN = 469
_IOCTL, _CLONE, _UNSHARE, _SETNS, _SECCOMP = 16, 56, 272, 308, 317
_SOCKET = 41
EXECVE, EXECVEAT = 59, 322

# ENOSYS wherever programs have an older way to fall back on.
_ALWAYS = (
    Refusal(321, EPERM),  # bpf: uid 0 needs no capability to edit a pinned map or detach a cgroup program
    Refusal(435, ENOSYS),  # clone3: CLONE_INTO_CGROUP leaves the session
    Refusal(304, EPERM),  # open_by_handle_at: opens a file by no path
    Refusal(425, ENOSYS),  # io_uring_setup: its operations pass no tracepoint
    Refusal(426, ENOSYS),  # io_uring_enter
    Refusal(427, ENOSYS),  # io_uring_register
    Refusal(206, ENOSYS),  # io_setup: nor do the writes of the older asynchronous I/O
    Refusal(248, ENOSYS),  # add_key: keyrings belong to the user, not to the session
    Refusal(249, ENOSYS),  # request_key: starts a helper outside the session
    Refusal(250, ENOSYS),  # keyctl
    Refusal(_IOCTL, EPERM, argument=1, equals=0x5412),  # TIOCSTI: types into the caller's shell
    Refusal(_IOCTL, EPERM, argument=1, equals=0x541C),  # TIOCLINUX: pastes into it
)

USER_NAMESPACES = (
    Refusal(_CLONE, EPERM, argument=0, any_bit=libc.CLONE_NEWUSER),
    Refusal(_UNSHARE, EPERM, argument=0, any_bit=libc.CLONE_NEWUSER),
    Refusal(_SETNS, EPERM),
)

MEMORY_FILES = (Refusal(319, ENOSYS),)  # memfd_create


def limit_sockets() -> None:
    """These families reach other hosts, and pass no hook that judges an address."""
    families = (21, 30, 33, 40, 43)  # RDS, TIPC, RxRPC, VSOCK, SMC
    refusals = [Refusal(_SOCKET, EAFNOSUPPORT, argument=0, equals=family) for family in families]
    seccomp.install(refusals, first_unknown=_FIRST_UNKNOWN)


def hold_execs() -> int:
    """Returns the listener. Should its holder die, the session must not make one of its own and answer."""
    listener = seccomp.hold([EXECVE, EXECVEAT])
    takeover = Refusal(_SECCOMP, EPERM, argument=1, any_bit=seccomp.NEW_LISTENER)
    seccomp.install([takeover], first_unknown=_FIRST_UNKNOWN)
    return listener


def install(*more: Refusal) -> None:
    seccomp.install((*_ALWAYS, *more), first_unknown=_FIRST_UNKNOWN)
