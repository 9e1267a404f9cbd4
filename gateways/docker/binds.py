"""Judges one bind mount: whether that path of the host would take a container past the policy."""

import errno
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.base.paths import is_within, parent
from fumehood.gateways.docker.reasons import OUTSIDE_THE_ROOTS, ApprovalReason
from fumehood.policy.rules import NO_ENGINE, Rank, Rule, Rules

_MAX_LINKS = 40
_MAX_STEPS = 256  # the gateway serves nobody else while it follows a path


class Bind(NamedTuple):
    source: str
    is_read_only: bool = False
    use: str = "mounts"  # as an ask words it


class _UnresolvableError(Exception):
    """The engine would not find there what the session does."""


def _resolve(path: str, rules: Rules) -> str:
    """As the kernel will for the engine, which is another process, with other rights."""
    here, links, steps, pending = "/", 0, 0, path.split("/")[::-1]
    while pending:
        if (steps := steps + 1) + len(pending) > _MAX_STEPS:
            raise _UnresolvableError(f"which has over {_MAX_STEPS} parts")
        name = pending.pop()
        if name in ("", ".", ".."):
            here = parent(here) if name == ".." else here
            continue
        here = os.path.join(here, name)
        if any(is_within(here, folder) for folder in rules.policy.kernel_folders):
            raise _UnresolvableError("which leads into the kernel's own folders")
        try:
            target = os.readlink(here)
        except OSError as error:
            if error.errno in (errno.EINVAL, errno.ENOENT):
                continue
            raise _UnresolvableError(f"which cannot be followed ({error.strerror})") from None
        if (links := links + 1) > _MAX_LINKS:
            raise _UnresolvableError("which is a loop of symlinks")
        here = "/" if target.startswith("/") else parent(here)
        pending += target.split("/")[::-1]
    return here


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def overlapping_denies(path: str, rules: Rules, *, is_written: bool) -> Iterator[Rule]:
    """The denies that cover the path, or anything that is or could be beneath it."""
    for action in ("read", "write") if is_written else ("read",):
        if (rule := rules.decide(action, path)).is_explicit_deny:
            yield rule
    for rule in rules.all:
        matters = rule.hides or (is_written and rule.action == "write")
        if matters and rule.is_explicit_deny and not rule.glob and is_within(rule.path, path):
            yield rule
    if not os.path.isfile(path):
        for patterns in rules.globs if is_written else rules.globs[:1]:
            for number, _ in sorted(patterns.along(path).rests()):
                yield patterns.values[number]["write"]


def _closed_socket(path: str, rules: Rules) -> str | None:
    """The rule against a socket at or beneath the path. A read-only mount does not stop a connection."""
    if _is_socket(path) and not (rule := rules.decide("connect", path)).allows:
        return rule.name
    engine = rules.policy.docker_socket
    if engine and is_within(engine, path):
        return NO_ENGINE
    for rule in rules.all:
        is_beneath = rule.action == "connect" and not rule.allows and rule.path and is_within(rule.path, path)
        if is_beneath and (rule.rank == Rank.DENY or os.path.exists(rule.path)):
            return rule.name
    return None


def _judge_resolved(path: str, bind: Bind, rules: Rules) -> ApprovalReason | None:
    # The engine makes a source that is missing.
    is_written = not bind.is_read_only or not os.path.exists(path)
    shown = bind.source if path == bind.source else f"{bind.source} (really {path})"
    mount = f"{bind.use} {shown}{' read-only' * bind.is_read_only}"
    if rules.view.host_path(path) != path:
        return ApprovalReason("private-tmp", f"{mount}, the host's and not the session's private one")
    places = (*rules.policy.roots, *rules.policy.allow_write, *rules.policy.git_folders)
    is_temporary = rules.decide("write", path).rank == Rank.TEMPORARY
    if not is_temporary and not any(is_within(path, place) for place in places):
        return ApprovalReason(OUTSIDE_THE_ROOTS, f"{mount}, outside the roots")
    if rule := next(overlapping_denies(path, rules, is_written=is_written), None):
        return ApprovalReason(rule.name, f"{mount}, over a denied path")
    if name := _closed_socket(path, rules):
        return ApprovalReason(name, f"{mount}, with a socket that is closed to the session")
    return None


def judge_bind(bind: Bind, rules: Rules) -> ApprovalReason | None:
    if not bind.source.startswith("/") or "\0" in bind.source:
        return ApprovalReason(OUTSIDE_THE_ROOTS, f"{bind.use} {bind.source}, which is not an absolute path")
    # The engine drops `name/..` unread from a bind's source, but not from a volume's device.
    for spelling in dict.fromkeys((os.path.normpath(bind.source), bind.source)):
        try:
            if reason := _judge_resolved(_resolve(spelling, rules), bind, rules):
                return reason
        except _UnresolvableError as why:
            return ApprovalReason(OUTSIDE_THE_ROOTS, f"{bind.use} {bind.source}, {why}")
    return None
