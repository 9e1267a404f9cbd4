"""Explains refusals, and tells a mount's refusal from an ordinary failure."""

import errno
import os
import re
import stat
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.files import real_path
from fumehood.base.paths import ancestors, parent
from fumehood.base.text import command_line
from fumehood.observer.live.disk import HostDisk
from fumehood.observer.log.redact import redact
from fumehood.policy import program_names
from fumehood.policy.hints import Disk, Hints, Write
from fumehood.policy.model import COMMAND_LINE, Policy
from fumehood.policy.rules import HIDE_HOME, Action, Rank, Rule, Rules, lifting_hint
from fumehood.policy.tool_habits import is_passing
from fumehood.probes import layout

if TYPE_CHECKING:
    from fumehood.observer.events import Deny
    from fumehood.policy.commands import CommandMatch

_MAX_INTERPRETERS = 5
_COMMAND_WIDTH, _REDACTED_WIDTH = 500, 8192
_DISK = HostDisk()
_GIT_OBJECT = r"/objects/(?:[0-9a-f]{2}|pack|info)/"


class Denial(NamedTuple):
    kind: str
    target: str
    rule: str
    hint: str
    enforced: bool = True

    def event(self, time: str, by: int) -> "Deny":
        return {
            "kind": "deny",
            "time": time,
            "by": by,
            "denied": self.kind,
            "target": self.target,
            "rule": self.rule,
            "hint": self.hint,
            "count": 1,
            "enforced": self.enforced,
        }


def too_many_execs(policy: Policy, program: str) -> Denial:
    rule = f"max-execs {policy.max_execs}"
    hint = lifting_hint(rule, policy.sources.get("max-execs", COMMAND_LINE))
    return Denial("exec", program, rule, hint, enforced=not policy.audit)


def refused_command(match: "CommandMatch", argv: list[str]) -> Denial:
    hint = "it would wait for a person" if match.asks else lifting_hint(match.rule, match.source)
    # Only the start is shown, and redacting megabytes would hold the supervisor up.
    line = "\0".join(argv)
    start = redact(line[:_REDACTED_WIDTH].split("\0"), is_cut=len(line) > _REDACTED_WIDTH)
    return Denial("exec", command_line(start, _COMMAND_WIDTH), match.rule, hint)


def docker_port(target: str) -> Denial:
    return Denial("connect", target, "default: no Docker ports (2375, 2376)", "no rule allows these ports")


def other_protocol(number: int) -> Denial:
    target = {1: "ICMP", 58: "ICMPv6", 132: "SCTP"}.get(number, f"IP protocol {number}")
    return Denial("connect", target, "a limited network has TCP and UDP alone", "no rule allows it")


def device(path: str) -> Denial:
    return Denial("write", path, "default: no devices", "name its path under /dev in --allow-write")


def outside_process(action: int, pid: int) -> Denial:
    verb = {layout.ACTION_SIGNAL: "signal", layout.ACTION_TRACE: "trace", layout.ACTION_ADJUST: "adjust"}[
        action
    ]
    rule = f"default: may not {verb} a process outside the session"
    return Denial("tamper", f"pid {pid}", rule, "no rule can allow this: start that process in the session")


def is_optional_link(flags: int, paths: list[str]) -> bool:
    """A local `git clone` tries to link each object, and copies when told EXDEV. Nothing was withheld."""
    return bool(flags & layout.FLAG_LINK and re.search(_GIT_OBJECT, paths[0]))


def _shedding(rule: Rule, path: str) -> Denial:
    depending = "that glob" if rule.glob else f"the rule for {rule.path}"
    hint = f"it cannot be moved, linked or replaced, since {depending} depends on it"
    return Denial("tamper" if rule.rank == Rank.OWN else "write", path, rule.name, hint)


def write_of(flags: int, paths: list[str], *, has_failed: bool = False) -> Write:
    """What a refused call was to do to the last of its paths. `has_failed` if a mount refused it."""
    is_entry = flags & layout.FLAG_ENTRY
    # An LSM hook gives an open both flags. A failed call has both only if it is no open.
    is_open = flags & layout.FLAG_MAY_CREATE and not (has_failed and is_entry)
    if len(paths) == 2 or flags & layout.FLAG_LINK:
        return "entry"
    if _DISK.mode(paths[0]):
        return "entry" if is_entry and not is_open else "change"
    return "file" if is_open else "folder" if is_entry else "new"


def audited_write_of(flags: int, paths: list[str]) -> Write:
    """The call went through, so what it made is there by now, unless that was a draft."""
    if len(paths) == 2 or is_passing(paths[0]) or not _DISK.mode(paths[0]):
        return "entry"
    return "new" if flags & layout.FLAG_ENTRY else "change"


class OwnersDisk(Disk):
    def has(self, path: str) -> bool:
        return bool(_DISK.mode(path))

    def may_write(self, path: str) -> bool:
        return _DISK.permits(path, os.W_OK)

    def real(self, path: str) -> str:
        return real_path(path) or super().real(path)


class Denials:
    """Looks at the disk, so it needs the file rights of the session's owner."""

    def __init__(self, rules: Rules, rename_guards: Mapping[str, Rule], hints: Hints | None) -> None:
        """`rename_guards` are those that the back end has beside the policy's own."""
        self._rules, self._rename_guards, self._hints = rules, rename_guards, hints

    def by_rule(self, rule: Rule, path: str, write: Write = "change", by: int = 0) -> Denial:
        kind = "tamper" if rule.action == "write" and rule.rank == Rank.OWN else rule.action
        # In a container a program is denied by a name, which may be that of a link to it.
        if rule.action == "exec" and rule.path.startswith("@"):
            path = program_names.target(path, path, rule.path[1:])
        return Denial(kind, path, rule.name, self._hints.of(rule, path, write, by) if self._hints else "")

    def of_rename_guard(self, path: str) -> Denial | None:
        denies = (self._rules.decide(action, path) for action in ("exec", "connect"))
        rule = (
            self._rules.rename_guards.get(path)
            or self._rename_guards.get(path)
            or next((rule for rule in denies if rule.is_explicit_deny), None)
        )
        if self._hints and rule and rule.allows and path in self._rules.policy.allow_write:
            hint = f"it is allowed alone, so it cannot be moved or replaced; {self._hints.of_replacing(path)}"
            return Denial("write", path, rule.name, hint)
        return _shedding(rule, path) if rule else None

    def of_shedding(self, paths: list[str]) -> Denial | None:
        """A rename or a symlink that a probe refused, since it would have led around a rule."""
        for denial in filter(None, map(self.of_rename_guard, paths)):
            return denial
        if len(paths) == 2 and (rule := self._rules.judge_move(*paths)):
            hint = "the glob would match other files in the folder's new place; mv copies them one by one"
            return Denial("write", paths[0], rule.name, hint)
        return next((_shedding(rule, path) for path in paths if (rule := self._rules.judge_link(path))), None)

    def of_failure(
        self, action: Action, error: int, flags: int, paths: list[str], by: int = 0
    ) -> Denial | None:
        """`paths` holds the call's source first, if it has two."""
        if action == "exec":
            return self._of_failed_exec(paths[0])
        if action == "read" and (rule := self._rules.decide("read", paths[0])).name == HIDE_HOME:
            return self._of_hidden_home(rule, paths[0], flags, by) if error == errno.EACCES else None
        if flags & layout.FLAG_LOOK:
            return None
        may_be_new = flags & layout.FLAG_MAY_CREATE or paths[0].startswith("@")
        # An editor removes its draft as soon as the save has failed. Only a source that is there gets these.
        had_source = len(paths) == 2 and error in (errno.EBUSY, errno.EXDEV)
        if not may_be_new and not had_source and not _DISK.mode(paths[0]):
            return None
        # Git removes each folder that it may have emptied. One that is not empty would have stayed anyway.
        is_removal = error == errno.EBUSY and len(paths) == 1
        if is_removal and self._rules.allows("write", paths[0]) and _DISK.names(paths[0]):
            return None
        write = write_of(flags, paths, has_failed=True)
        for path in paths:
            rule = self._rules.decide(action, path)
            if not rule.allows and self._is_ours(action, error, flags, path):
                return self.by_rule(rule, path, write, by)
            if error in (errno.EBUSY, errno.EXDEV) and (denial := self.of_rename_guard(path)):
                return denial
            # The name is allowed, but it lies in a folder on a read-only mount.
            if error == errno.EROFS and not (above := self._rules.decide("write", parent(path))).allows:
                return self.by_rule(above, path, write, by)
            if error == errno.EBUSY and stat.S_ISSOCK(_DISK.mode(path)):
                return self.by_rule(self._rules.decide("connect", path), path)
        return None

    def _of_hidden_home(self, rule: Rule, path: str, flags: int, by: int) -> Denial | None:
        """Deep in the skeleton an absent file is refused too, which a tool may not survive."""
        if _DISK.mode(path):
            is_ours = _DISK.permits(path, os.R_OK) and path not in self._rules.listable
        else:
            # A search of PATH looks at many that are not there.
            present = next(filter(_DISK.mode, ancestors(path)), "/")
            is_ours = not flags & layout.FLAG_LOOK and _DISK.permits(present, os.X_OK)
        return self.by_rule(rule, path, by=by) if is_ours else None

    def _is_ours(self, action: Action, error: int, flags: int, path: str) -> bool:
        if path.startswith("@"):
            return error == errno.EPERM
        # Nothing can be seen beneath a mask, so any refusal there is the mask's.
        if self._rules.decide(action, path).hides:
            return True
        if action == "connect":
            if error == errno.ECONNREFUSED and self._rules.allows("write", path):
                return False
            return _DISK.permits(path, os.W_OK) and stat.S_ISSOCK(_DISK.mode(path))
        if error != errno.EACCES:
            return error in (errno.EROFS, errno.EXDEV, errno.EBUSY)
        # Masks, socket barriers and Landlock answer as the file's own permissions do.
        if action == "read":
            return _DISK.permits(path, os.R_OK)
        return _DISK.permits(
            parent(path) if flags & layout.FLAG_ENTRY or not _DISK.mode(path) else path, os.W_OK
        )

    def _of_failed_exec(self, program: str) -> Denial | None:
        for _ in range(_MAX_INTERPRETERS):
            mode = _DISK.mode(program)
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) or not _DISK.permits(program, os.X_OK):
                return None
            for rule in (self._rules.decide("exec", program), self._rules.decide("read", program)):
                if not rule.allows:
                    return self.by_rule(rule, program)
            program = _interpreter(program)
        return None


def _interpreter(script: str) -> str:
    try:
        descriptor = os.open(script, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY)
        with open(descriptor, "rb", buffering=0) as file:
            line = (file.read(256) or b"").partition(b"\n")[0].replace(b"\0", b" ")
    except OSError:
        return ""
    words = line[2:].split() if line.startswith(b"#!") else []
    return (real_path(os.fsdecode(words[0])) or "") if words else ""
