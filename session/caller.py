"""The process that asked for a command, as the command should find it, whatever sudo changed on the way."""

import fcntl
import os
import pwd
import signal
import stat
from collections.abc import Iterable
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.linux.identity import Identity

_SET_BY_SUDO = frozenset({"HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "TERM", "USER", "USERNAME"})
_TERMINAL_FIELD = 4  # in /proc/PID/stat, counted from the one after the name


class Caller(NamedTuple):
    user: Identity
    environment: dict[str, str]  # data for the command; never applied to a process of root's
    umask: int
    descriptors: dict[int, int]  # by the number that the command is to find each under
    ignored_signals: list[int]
    pid: int


def _environment_of(pid: int | str) -> dict[str, str]:
    """As it was at the exec. Python and sudo both edit their own copy."""
    entries = (entry.partition("=") for entry in read_text(f"/proc/{pid}/environ").split("\0"))
    return {name: value for name, has_value, value in entries if name and has_value}


def _status_of(pid: int | str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in read_text(f"/proc/{pid}/status").split("\n"))
    return {name: value.split() for name, _, value in lines}


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _identity_of(status: dict[str, list[str]]) -> Identity:
    uid = int(status["Uid"][0])
    return Identity(_user_name(uid), uid, int(status["Gid"][0]), tuple(map(int, status["Groups"])))


def named_user(name: str) -> Identity:
    try:
        entry = pwd.getpwuid(int(name)) if name.isdecimal() else pwd.getpwnam(name)
    except (KeyError, OverflowError):
        if name.isdecimal() and int(name) < 2**32 - 1:
            return Identity(name, int(name), int(name), ())
        raise FumehoodError(
            f"there is no user {name}", "Give --user a login name or a numeric uid."
        ) from None
    return Identity(
        entry.pw_name, entry.pw_uid, entry.pw_gid, (*os.getgrouplist(entry.pw_name, entry.pw_gid),)
    )


def home_of(user: Identity, environment: dict[str, str]) -> str:
    try:
        return environment.get("HOME") or pwd.getpwuid(user.uid).pw_dir
    except KeyError:
        return "/"


def _inherited_descriptors() -> dict[int, int]:
    """Python opens all its own as close-on-exec."""
    found = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        try:
            if not fcntl.fcntl(number, fcntl.F_GETFD) & fcntl.FD_CLOEXEC:
                found[number] = number
        except OSError:
            continue
    return found


def this_process() -> Caller:
    status = _status_of("self")
    ignored = int(status["SigIgn"][0], 16)
    # Python ignores these two by itself.
    signals = [number for number in range(1, 32) if ignored >> number - 1 & 1]
    return Caller(
        _identity_of(status),
        _environment_of("self"),
        int(status["Umask"][0], 8),
        _inherited_descriptors(),
        [number for number in signals if number not in (signal.SIGPIPE, signal.SIGXFSZ)],
        os.getpid(),
    )


def _is_sudo(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).startswith("sudo")
    except OSError:
        return False


def find_caller() -> Caller:
    """Under `sudo fumehood`, the user who typed that. In a root shell, even one from `sudo -i`, root."""
    own = this_process()
    uid = own.environment.get("SUDO_UID", "")
    if own.user.uid != 0 or not uid.isdecimal():
        return own
    sudo, above = None, os.getppid()
    while _is_sudo(above):
        sudo, above = above, int(_status_of(above)["PPid"][0])
    shell = _status_of(above) if above else None
    is_users_shell = shell is not None and shell["Uid"][0] == uid
    # sudo may also have replaced itself with this process.
    source = sudo or (above if is_users_shell else None)
    if source is None:
        return own
    # What `sudo NAME=VALUE fumehood` set is only here.
    added = {key: value for key, value in own.environment.items() if not key.startswith("SUDO_")}
    environment = {key: added[key] for key in added.keys() - _SET_BY_SUDO} | _environment_of(source)
    user = _identity_of(shell) if shell and is_users_shell else named_user(uid)
    umask = int(_status_of(source)["Umask"][0], 8)
    caller = own._replace(user=user, environment=environment, umask=umask, pid=source)
    claim_sudos_terminal(caller)
    return caller


def claim_sudos_terminal(caller: Caller) -> None:
    """sudo puts a pty of root's before the caller's terminal, which the caller could not open again."""
    fields = read_text(f"/proc/{caller.pid}/stat").rpartition(")")[2].split()
    callers_terminal = int(fields[_TERMINAL_FIELD])
    own_terminal = int(read_text("/proc/self/stat").rpartition(")")[2].split()[_TERMINAL_FIELD])
    for descriptor in filter(os.isatty, (0, 1, 2)):
        status = os.fstat(descriptor)
        if (
            status.st_uid == 0
            and callers_terminal not in (0, own_terminal)
            and status.st_rdev == own_terminal
        ):
            os.fchown(descriptor, caller.user.uid, -1)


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
