"""The process that asked for a command, as the command should find it, whatever sudo changed on the way."""

import os
import pwd
import signal
import stat
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.linux import libc
from fumehood.linux.descriptors import inherited_descriptors
from fumehood.linux.identity import Identity, file_rights_of, named_user, user_name
from fumehood.linux.procfs import environment_of, limits_of, stat_of, status_of
from fumehood.protocol.channel import MAX_DESCRIPTORS

_SET_BY_SUDO = frozenset({"HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "TERM", "USER", "USERNAME"})


class Caller(NamedTuple):
    user: Identity
    environment: dict[str, str]  # data for the command; never applied to a process of root's
    umask: int
    limits: list[tuple[int, int]]  # soft and hard, by the resource's number
    descriptors: dict[int, int]  # by the number that the command is to find each under
    ignored_signals: list[int]
    pid: int

    @classmethod
    def from_json(cls, fields: Mapping[str, object], descriptors: list[int]) -> "Caller":
        """Undoes `_asdict`, in a process that has received the descriptors under other numbers."""
        sent = cls(**fields)  # type: ignore[arg-type]
        return sent._replace(
            user=Identity(*sent.user[:3], tuple(sent.user[3])),
            descriptors=dict(zip(map(int, sent.descriptors), descriptors, strict=True)),
        )


def _identity_of(status: dict[str, list[str]]) -> Identity:
    uid = int(status["Uid"][0])
    return Identity(user_name(uid), uid, int(status["Gid"][0]), tuple(map(int, status["Groups"])))


def home_of(user: Identity, environment: dict[str, str]) -> str:
    try:
        return environment.get("HOME") or pwd.getpwuid(user.uid).pw_dir
    except KeyError:
        return "/"


def rights_of(caller: Caller) -> AbstractContextManager[None]:
    """Root opens a caller's files with their rights. Import nothing meanwhile: they may lack that right."""
    return file_rights_of(caller.user if os.geteuid() != caller.user.uid else None)


def this_process() -> Caller:
    status = status_of("self")
    ignored = int(status["SigIgn"][0], 16)
    # Python ignores these two by itself.
    signals = [number for number in range(1, 32) if ignored >> number - 1 & 1]
    return Caller(
        _identity_of(status),
        environment_of("self"),
        int(status["Umask"][0], 8),
        limits_of(os.getpid()),
        {number: number for number in inherited_descriptors()},
        [number for number in signals if number not in (signal.SIGPIPE, signal.SIGXFSZ)],
        os.getpid(),
    )


def _sudo_arguments(pid: int) -> list[str] | None:
    """None if that process is not sudo."""
    try:
        is_sudo = os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("sudo")
        return read_text(f"/proc/{pid}/cmdline").split("\0") if is_sudo else None
    except OSError:
        return None


def find_caller() -> Caller:
    """Under `sudo fumehood`, the user who typed that. In a root shell, even one from `sudo -i`, root."""
    own = this_process()
    uid = own.environment.get("SUDO_UID", "")
    if own.user.uid != 0 or not uid.isdecimal():
        return own
    sudo, above = None, os.getppid()
    arguments = _sudo_arguments(above)
    # With a pty, sudo is two processes.
    while arguments and _sudo_arguments(above) == arguments:
        sudo, above = above, int(status_of(above)["PPid"][0])
    shell = status_of(above) if above else None
    is_users_shell = shell is not None and shell["Uid"][0] == uid
    # sudo may also have replaced itself with this process.
    source = sudo or (above if is_users_shell else None)
    if source is None:
        return own
    caller = own._replace(
        user=_identity_of(shell) if shell and is_users_shell else named_user(uid),
        environment=_environment_before_sudo(source, arguments or [], own.environment),
        umask=int(status_of(source)["Umask"][0], 8),
        # sudo lifts its own limits, and PAM resets ours.
        limits=(limits_of(above) if is_users_shell else None) or own.limits,
        descriptors=own.descriptors | (_closed_by_sudo(sudo, int(uid)) if sudo else {}),
        pid=above if is_users_shell else source,
    )
    _claim_sudos_terminal(caller)
    return caller


def _environment_before_sudo(source: int, arguments: list[str], after: dict[str, str]) -> dict[str, str]:
    """The caller's own, and on top of it what `sudo NAME=VALUE fumehood` set."""
    assigned = {name: value for name, value in after.items() if f"{name}={value}" in arguments}
    # A script between sudo and Fumehood may have set more, which cannot be told from what PAM added.
    is_direct = arguments and f"{after.get('SUDO_COMMAND')} ".startswith(f"{sys.argv[0]} ")
    others = () if is_direct else after.keys() - _SET_BY_SUDO
    added = {name: after[name] for name in others if not name.startswith("SUDO_")}
    return added | environment_of(source) | assigned


def _closed_by_sudo(sudo: int, uid: int) -> dict[int, int]:
    """sudo closes the extra descriptors for us, but keeps them itself, among its own.

    Its own are root's. So take only the user's pipes and files, and files that anyone could open.
    """
    found = {}
    process = libc.pidfd_open(sudo)
    for number in map(int, os.listdir(f"/proc/{sudo}/fd")):
        with suppress(OSError):
            flags = int(read_text(f"/proc/{sudo}/fdinfo/{number}").partition("flags:")[2].split()[0], 8)
            status = os.stat(f"/proc/{sudo}/fd/{number}")
            is_public = flags & os.O_ACCMODE == os.O_RDONLY and status.st_mode & stat.S_IROTH
            is_data = stat.S_ISFIFO(status.st_mode) or stat.S_ISREG(status.st_mode)
            is_callers = (status.st_uid == uid != 0) or is_public
            if number > 2 and not flags & os.O_CLOEXEC and is_data and is_callers:
                found[number] = libc.pidfd_getfd(process, number)
    os.close(process)
    return found


def _claim_sudos_terminal(caller: Caller) -> None:
    """sudo puts a pty of root's before the caller's terminal, which the caller could not open again."""
    callers_terminal, own_terminal = stat_of(caller.pid).terminal, stat_of("self").terminal
    for descriptor in filter(os.isatty, (0, 1, 2)):
        status = os.fstat(descriptor)
        if (
            status.st_uid == 0
            and callers_terminal not in (0, own_terminal)
            and status.st_rdev == own_terminal
        ):
            os.fchown(descriptor, caller.user.uid, -1)


def check_descriptors(caller: Caller) -> None:
    if len(caller.descriptors) > MAX_DESCRIPTORS:
        raise FumehoodError(
            f"more than {MAX_DESCRIPTORS} open descriptors would pass to the command", "Close the stray ones."
        )


def may_share_terminal(caller: Caller, owner_uid: int, client_pid: int) -> bool:
    """Whether a session that starts from this process can be a job on the client's terminal."""
    terminals = filter(os.isatty, caller.descriptors.values())
    # Only its owner can open a terminal again, as `>/dev/stderr` does.
    owners = {caller.user.uid, *(os.fstat(each).st_uid for each in terminals)}
    return owners == {owner_uid} and os.getsid(client_pid) == os.getsid(0)


def share_pipes(descriptors: Iterable[int], owner_uid: int) -> None:
    """Opening /dev/stderr checks who owns the pipe behind it."""
    for descriptor in descriptors:
        status = os.fstat(descriptor)
        is_pipe = stat.S_ISFIFO(status.st_mode) and os.readlink(f"/proc/self/fd/{descriptor}").startswith(
            "pipe:"
        )
        if is_pipe and status.st_uid != owner_uid:
            os.fchown(descriptor, owner_uid, -1)
            os.fchmod(descriptor, 0o666)


def current_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise FumehoodError("the current folder has been removed", "Change to one that exists.") from None
