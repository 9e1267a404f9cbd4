"""What the namespace back end cannot hold or see on this host, or for this session."""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import FIFOS_RECORDED, Gap
from fumehood.base.paths import is_within, parent
from fumehood.base.text import named
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.glob_walk import MAX_MATCHES, MAX_NAMES
from fumehood.linux import landlock
from fumehood.policy.rules import Rank

_LISTED = 5
MAX_MASKS = 20_000
_SOCKETS_PAST_MOUNTS = (
    "a Unix socket that another program binds later, by a relative name or in another network namespace, "
    "can be reached unless it lies behind a socket barrier, as in /run; the record names such connects"
)
_SOCKETS_PAST_HOOKS = (
    "a Unix socket that no mount covers can be reached by swapping a symlink during the connect, or if a "
    "container bound it in a folder that the session may write; the record names such connects"
)


def refuse_impossible(sandbox: SandboxContext, landlock_abi: int, *, has_socket_hooks: bool) -> None:
    policy = sandbox.rules.policy
    if policy.only_exec and landlock_abi < landlock.ABI_REFER:
        raise FumehoodError(
            "--only-exec needs Landlock on the namespace back end, and this kernel has it off",
            "Add landlock to the lsm= boot option, or use --backend bpf-lsm.",
        )
    for pattern in policy.deny_read:
        if is_within(pattern, "/proc"):
            raise FumehoodError(
                f"the namespace back end cannot hide {pattern}, since the session has a /proc of its own",
                "Use --backend bpf-lsm, or drop the rule: outside processes are not in view anyway.",
            )
    # To leave some out would let one glob weaken another.
    if (count := len(sandbox.matches.paths)) > MAX_MASKS:
        raise FumehoodError(
            f"the globs match {count:,} paths, and the namespace back end covers at most {MAX_MASKS:,}",
            "Deny folders instead of their files, or use --backend bpf-lsm.",
        )
    # Landlock refuses all of the host's abstract sockets, or none.
    unheld = policy.allow_sockets if landlock_abi >= landlock.ABI_SCOPES else policy.deny_sockets
    for name in () if has_socket_hooks else unheld:
        if name.startswith("@"):
            raise FumehoodError(
                f"the namespace back end cannot hold a rule for the one abstract socket {name}",
                "Use Linux 6.7 or later, or --backend bpf-lsm, or have the server listen on a path.",
            )


def _listed(paths: Iterable[str]) -> str:
    return named(list(dict.fromkeys(paths)), _LISTED)


def _gaps_in_denies(sandbox: SandboxContext) -> Iterator[Gap]:
    rules = sandbox.rules
    denies = [rule for rule in rules.all if rule.action == "write" and rule.rank == Rank.DENY]
    exact = [rule for rule in denies if not rule.glob]
    absent = (each for each in exact if not os.path.lexists(each.path))
    if paths := _listed(
        each.path for each in absent if each.hides or rules.allows("write", parent(each.path))
    ):
        yield Gap("absent-deny", f"not there at the start, so open until seen and covered: {paths}")
    if patterns := _listed(rule.name for rule in denies if rule.glob):
        yield Gap("later-matches", f"only what was there at the start is covered by {patterns}")
    if folders := _listed(sandbox.matches.unsearched):
        limits = f"{MAX_NAMES:,} names or {MAX_MATCHES:,} matches"
        yield Gap("glob-walk-cut", f"the search for a glob stops at {limits}; not wholly covered: {folders}")
    covered = [*(rule.path for rule in exact), *sandbox.matches.paths, *rules.policy.policy_files]
    covered += rules.policy.saved_places
    has_namespaces = sandbox.owner.uid != 0 and not rules.policy.only_exec
    if has_namespaces and any(rules.allows("write", parent(path)) for path in covered):
        yield Gap(
            "nested-namespace",
            "from a mount namespace made for the purpose, a denied path in a writable folder can be removed "
            "or moved aside, though not read; the record names it",
        )


def known_gaps(sandbox: SandboxContext, landlock_abi: int, *, has_socket_hooks: bool) -> Iterator[Gap]:
    policy = sandbox.rules.policy
    yield Gap("later-sockets", _SOCKETS_PAST_HOOKS if has_socket_hooks else _SOCKETS_PAST_MOUNTS)
    if not (has_socket_hooks or landlock_abi >= landlock.ABI_SCOPES or policy.private_net):
        yield Gap(
            "abstract-sockets", "the host's abstract Unix sockets can be reached; Linux 6.7 closes this"
        )
    if sandbox.owner.uid != 0 or landlock_abi < landlock.ABI_REFER:
        yield Gap("fifos", f"a FIFO outside the roots and the socket barriers can be written{FIFOS_RECORDED}")
    if policy.only_exec:
        yield Gap(
            "library-folders", "the dynamic loader can still run a program that lies in a library folder"
        )
    for path in policy.allow_write:
        # A preset names the caches of tools that this user may not have.
        if not os.path.exists(path) and not policy.sources.get(f"allow-write {path}", "").startswith(
            "preset "
        ):
            yield Gap(
                "absent-path", f"{path} does not exist, and the session cannot make it: create it first"
            )
    for path in policy.deny_exec:
        if not os.path.exists(path):
            yield Gap("absent-path", f"{path} does not exist; if it appears, it can run until it is masked")
    yield from _gaps_in_denies(sandbox)
    for path in sandbox.paths_on_network():
        yield Gap(
            "network-filesystem", f"changes in {path} are confined, but may be misnamed or counted as lost"
        )
    for descriptor in sandbox.descriptors:
        is_input = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        status = os.fstat(descriptor)
        if is_input and stat.S_ISREG(status.st_mode) and status.st_nlink:
            path = os.readlink(f"/proc/self/fd/{descriptor}")
            if not sandbox.rules.allows("write", path):
                yield Gap("handed-in-file", f"{path} was handed in open, and can be changed that way")
