"""Who is asking root. Through the service, only the kernel's word counts."""

import os
import socket
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text, write_text
from fumehood.linux import libc
from fumehood.linux.identity import Identity, named_user, user_name
from fumehood.linux.procfs import cgroup_of, limits_of, status_of
from fumehood.linux.signals import wait_for
from fumehood.protocol.membership import not_a_member
from fumehood.protocol.peers import credentials_of, is_a_sessions, peer_of

SERVICE_ACCOUNT, STAND_IN_ACCOUNT = "fumehood", "nobody"
_NOBODY = Identity(STAND_IN_ACCOUNT, 65534, 65534, ())
_NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup", "time")


def service_account() -> Identity:
    for name in (SERVICE_ACCOUNT, STAND_IN_ACCOUNT):
        with suppress(FumehoodError):
            if (account := named_user(name)).uid != 0:
                return account._replace(groups=())
    return _NOBODY


class Member(NamedTuple):
    """What a command would inherit from its caller, and a child of the service does not."""

    cgroup: str
    nice: int
    cpus: set[int]
    settings: dict[str, str]  # files in /proc/PID

    def pass_on(self) -> None:
        """To this process, while it is root."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, self.nice)
        with suppress(OSError):
            os.sched_setaffinity(0, self.cpus)
        for name, value in self.settings.items():
            with suppress(OSError):
                write_text(f"/proc/self/{name}", value)


class Requester(NamedTuple):
    caller: Identity
    owner: Identity  # of the session
    pid: int
    limits: list[tuple[int, int]]
    member: Member | None = None  # None if root is asking, who is believed


def _read_if_there(path: str) -> str | None:
    with suppress(OSError):
        return read_text(path).strip("\0\n")
    return None


def _place(path: str) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        status = os.stat(path)
        return status.st_dev, status.st_ino
    return None


def _confinement(pid: int, status: dict[str, list[str]]) -> str | None:
    """What holds the caller and would not hold a child of the service."""
    own = status_of("self")
    if is_a_sessions(cgroup_of(pid)):
        return "runs in a session"
    for kind in _NAMESPACES:
        if _place(f"/proc/{pid}/ns/{kind}") != _place(f"/proc/self/ns/{kind}"):
            return f"is in another {kind} namespace than the service"
    # A chroot into a bind mount of / has the same inode.
    if _place(f"/proc/{pid}/root") != _place("/") or os.readlink(f"/proc/{pid}/root") != "/":
        return "is in a chroot"
    # Landlock shows nowhere in /proc, but nobody but root can use it without this.
    if status["NoNewPrivs"] != ["0"]:
        return "has no_new_privs set, as sandboxes have"
    if int(status.get("Seccomp_filters", "0")[0]) > int(own.get("Seccomp_filters", "0")[0]):
        return "is under a seccomp filter"
    if int(own["CapBnd"][0], 16) & ~int(status["CapBnd"][0], 16):
        return "has a narrowed capability bounding set"
    label = _read_if_there(f"/proc/{pid}/attr/current")
    if label != _read_if_there("/proc/self/attr/current") and not _is_unconfined(label or ""):
        return f"is confined by a security module ({label})"
    return None


def _is_unconfined(label: str) -> bool:
    """As AppArmor and SELinux spell it."""
    return label == "unconfined" or label.endswith(" (unconfined)") or ":unconfined_t:" in label


def _identity_at(connection: socket.socket, status: dict[str, list[str]]) -> Identity | None:
    """None unless the process still is what it was when it connected."""
    _, uid, gid = credentials_of(connection)
    if {*status["Uid"]} != {str(uid)} or {*status["Gid"]} != {str(gid)}:
        return None
    return Identity(user_name(uid), uid, gid, tuple(map(int, status["Groups"])))


class Peer:
    """The process at the far end of a connection to the service. Raises FumehoodError if it is not served."""

    def __init__(self, connection: socket.socket, group: int, group_name: str) -> None:
        gone = FumehoodError("the service cannot tell who is calling", "Run `fumehood` directly.")
        try:
            pid, _ = peer_of(connection) or (0, 0)
            self._process = libc.pidfd_open(pid)
            status = status_of(pid)
            user, confinement = _identity_at(connection, status), _confinement(pid, status)
            settings = {name: _read_if_there(f"/proc/{pid}/{name}") for name in ("oom_score_adj", "loginuid")}
            member = Member(
                cgroup_of(pid),
                os.getpriority(os.PRIO_PROCESS, pid),
                os.sched_getaffinity(pid),
                {name: value for name, value in settings.items() if value},
            )
        except OSError:
            raise gone from None
        if confinement:
            raise FumehoodError(
                f"the service starts nothing for a process that {confinement}, since that would lead out",
                "Run it from an ordinary shell of the host.",
            )
        if user is None or user.uid == 0 or not (limits := limits_of(pid)):
            raise gone
        if group not in (user.gid, *user.groups):
            raise not_a_member(user.name, group_name)
        self.requester = Requester(user, user, pid, limits, member)
        self._sender = pid

    def delegate_to(self, planner: int) -> None:
        """A child of this process, which has the caller's ids."""
        self._sender = planner

    def is_sender(self, pid: int | None) -> bool:
        """While it lives, no other process has had its pid since it was examined."""
        return pid == self._sender and not wait_for([self._process], 0)
