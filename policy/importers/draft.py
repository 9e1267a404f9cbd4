"""A policy in the making, with a notice for each way in which it differs from the settings it comes from."""

import os
import re
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from typing import Literal, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import is_within
from fumehood.base.text import printable
from fumehood.policy import globs
from fumehood.policy.importers.paths import ROOTS, Place, join
from fumehood.policy.model import MAX_RULES, RuleSource

# The rest of MAX_RULES is left for the presets.
_MAX_RULES = MAX_RULES - 256
NO_EXCEPTIONS = "A deny has no exceptions: any in the policy that covers these holds for them too."
NO_DENIED_HOSTS = "A policy cannot deny a host or a tool's use of it: it can only list all that are allowed."
_NO_PATTERNS = "Left out: an allow takes a plain path, not a pattern."
_HOLDS_HOME = "Left out: no allow may hold all of a hidden home folder. Name folders within it or beside it."
_MAX_PATH_BYTES, _MAX_DEPTH = 4000, 64
_UNSPELLABLE = re.compile("[\0-\x1f\ud800-\udfff]")
# With any of these hidden, a session does not start or runs nothing. The last stands for its $TMPDIR.
_NEEDED_TO_START = ("/bin/sh", "/lib/x", "/lib64/x", "/usr/bin/sh", "/usr/lib/x", "/tmp/fumehood-0")
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")
_OFTEN_NEEDED = ("/etc/hosts", "/etc/passwd", "/etc/ssl", "/run", "~/.local/bin", "~/.local/share", "~/.nvm")
_NO_PROJECT = "/no/known/project"
_ANY_NAMES = ("\1", ".\2")  # no deny spells these, so only a bare wildcard covers both

Deny = Literal["deny_read", "deny_write", "deny_write_existing"]


class Verdict(Enum):
    WIDER = "WIDER than the source"
    NARROWER = "Narrower than the source"
    LEFT_OUT = "Not carried over"


class Notice(NamedTuple):
    verdict: Verdict
    reason: str
    keys: tuple[str, ...]


class Imported(NamedTuple):
    rule_source: RuleSource
    origin: str
    notices: tuple[Notice, ...]

    def report(self) -> Iterator[str]:
        yield printable(f"Imported from {self.origin}.")
        for verdict in Verdict:
            notices = [notice for notice in self.notices if notice.verdict is verdict]
            if notices:
                yield from ("", f"{verdict.value}:")
            for notice in notices:
                yield from textwrap.wrap(notice.reason, 100, initial_indent="- ", subsequent_indent="  ")
                yield from (f"    {printable(key)}" for key in notice.keys)


class Folders(NamedTuple):
    home: str
    state: str | None = None  # the agent's own, if a variable moves it
    project: str | None = None  # the likely root of the sessions to come


class Draft:
    """Takes the denies of reads before any allow, since what an allow becomes depends on a hidden home."""

    def __init__(self, agent: str, folders: Folders) -> None:
        """`agent` names both the preset and the usual state folder."""
        self.agent, self.home = agent, folders.home
        self.scrub_env = self.hides_home = False
        self.needed_programs: set[str] = set()
        self._project = folders.project or _NO_PROJECT
        self._allow_keys: dict[str, str] = {}
        self._state = folders.state or join(self.home, f".{agent}")
        self._rules: dict[str, dict[str, None]] = {}
        self._notices: dict[tuple[Verdict, str], dict[str, None]] = {}
        self.wider(
            f"The preset {agent} lets the agent run. It opens to every command in the session: writes to "
            f"~/.{agent}, package caches and a private /tmp; the SSH agent; and the agent's own API key. "
            "It also locks git's hooks and some of the agent's settings. "
            f"See `fumehood policy show --preset {agent}`."
        )
        self.wider(
            "Paths in the project are taken from the root, which is the git top level. If the agent "
            "starts in a folder below that, name the folder with --root."
        )

    @property
    def lists_hosts(self) -> bool:
        return "only_hosts" in self._rules

    def wider(self, reason: str, *keys: str) -> None:
        self._note(Verdict.WIDER, reason, keys)

    def narrower(self, reason: str, *keys: str) -> None:
        self._note(Verdict.NARROWER, reason, keys)

    def left_out(self, reason: str, *keys: str) -> None:
        self._note(Verdict.LEFT_OUT, reason, keys)

    def unknown(self, keys: Iterable[str], may_restrict: bool) -> None:
        for key in keys:
            if may_restrict:
                self.wider("A policy has no rule for these, so it lacks whatever they restrict.", key)
            else:
                self.left_out("A policy has no rule for these.", key)

    def add(self, field: str, value: str) -> None:
        self._rules.setdefault(field, {})[value] = None
        check_rule_count(sum(map(len, self._rules.values())))

    def allow_write(self, path: str | None, key: str) -> bool:
        """`path` is None for a glob. False if it got no rule, which a notice then says."""
        if path is None or not _is_plain(path):
            self.narrower(_NO_PATTERNS, key)
        elif path == "/" or is_within(path, "/proc") or is_within(path, "/sys"):
            self.narrower("Left out: a session never writes to the whole host, /proc or /sys.", key)
        elif path == "/tmp":
            self.narrower("The session has a /tmp of its own instead of the host's.", key)
        elif self.hides_home and self.holds_home(path):
            self.narrower(_HOLDS_HOME, key)
        elif not _is_in_root(path):
            self.add("allow_write", path)
            self._allow_keys[key] = path
            return True
        else:
            self.left_out("These need no rule: the root is writable, save for what is denied.", key)
        return False

    def allow_reads(self, entries: Iterable[tuple[str | None, str]]) -> list[str]:
        """Takes paths, or None for globs, with their keys. Returns the keys of those that nothing hides."""
        is_denied, needless = self.denied_by("deny_read"), []
        for path, key in entries:
            if not self.hides_home and "deny_read" not in self._rules:
                needless.append(key)
            elif path is None or not _is_plain(path):
                self.narrower(_NO_PATTERNS, key)
            elif is_denied(path):
                self.narrower(NO_EXCEPTIONS, key)
            elif self.hides_home and self.holds_home(path):
                self.narrower(_HOLDS_HOME, key)
            elif self.hides_home and self._may_lie_in_home(path):
                self.add("allow_read", path)
            else:
                needless.append(key)
        return needless

    def hide_home(self, key: str, folder: str = "/", exceptions: Collection[str] = ()) -> bool:
        """For a deny of `folder`. False if a more specific one of `exceptions` opens all of the home."""
        is_above = not is_within(folder, self.home)
        beneath = (path for path in map(self._in_project, exceptions) if path != folder)
        is_opened = is_above and any(is_within(path, folder) and self.holds_home(path) for path in beneath)
        if is_opened or self.home == "/":
            return False
        self.hides_home = True
        self.wider(
            "hide_home stands in for these. It spares the root, whatever may be written, and what the preset "
            f"names: all of ~/.{self.agent}, with its sign-in and history; the settings of git, SSH and the "
            "shell, with any token in them; toolchains and package caches. Some names can still be listed.",
            key,
        )
        self.narrower(
            "hide_home binds the agent itself, its hooks and its MCP servers too. If one of them needs more "
            "of the home folder, add that to allow_read."
        )
        if is_above:
            self.wider("Outside the home folder, these hide nothing. Deny the folders that matter.", key)
        return True

    def holds_home(self, path: str) -> bool:
        if self._project == _NO_PROJECT and _is_above_root(path):
            return True  # for all that is known
        path = self._in_project(path)
        if not path.startswith("/") or not _is_plain(path):
            return False
        return is_within(self.home, path) or is_within(os.path.realpath(self.home), os.path.realpath(path))

    def deny(self, field: Deny, place: Place, key: str, exceptions: Collection[str] = ()) -> None:
        """`exceptions` are paths that the source lets be read in spite of a less specific deny."""
        if not _can_be_spelt(f"{place.folder}/{place.pattern}"):
            self.wider("Left out: this path is too long, or holds a control character.", key)
            return
        patterns, is_exact = place.globs()
        if not is_exact:
            self.narrower("A policy's globs have only * and **, so these deny somewhat more.", key)
        # Codex has alternatives too, but only in a glob.
        if place.has_alternatives() and (self.agent == "claude" or "*" not in place.pattern):
            self.narrower("To the agent, braces are part of a name. The policy denies each choice.", key)
            self.wider("Braces are read as alternatives, so a name that holds them is not denied.", key)
        for glob in patterns:
            self._deny_glob(field, glob, key, exceptions)

    def socket(self, field: Literal["allow_sockets", "deny_sockets"], path: str, key: str) -> bool:
        """False if it was left out, which a notice then says."""
        if path.startswith(("/", "~/")) and "*" not in path and _can_be_spelt(path):
            self.add(field, path)
            return True
        note = self.narrower if field == "allow_sockets" else self.wider
        note("Left out: a socket rule takes a plain, absolute path.", key)
        return False

    def filter_environment(self, key: str) -> None:
        self.scrub_env = True
        self.wider("env.scrub stands in for these, but drops only variables named like secrets.", key)
        self.narrower(
            "env.scrub drops every variable named like a secret, from the agent itself too. List exceptions "
            "in env.keep, such as the key of another model provider."
        )

    def absolute(self, path: str) -> str:
        return join(self.home, path[1:]) if is_within(path, "~") else path

    def denied_by(self, *fields: Deny) -> Callable[[str], bool]:
        """Tells whether the denies so far cover a path."""
        covered = _matcher(self.absolute(glob) for field in fields for glob in self._rules.get(field, ()))
        return lambda path: covered(self.absolute(path))

    def finish(self, origin: str) -> Imported:
        is_denied = self.denied_by("deny_read", "deny_write")
        for key, path in self._allow_keys.items():
            if is_denied(path):
                self.narrower(NO_EXCEPTIONS, key)
        lists = {field: tuple(values) for field, values in self._rules.items()}
        self.narrower(
            "The policy binds the agent itself and all that it starts, and no approval lifts a rule. Writes "
            "outside the root and the host's Unix sockets are refused unless it allows them."
        )
        rules = RuleSource(presets=(self.agent,), scrub_env=self.scrub_env, hide_home=self.hides_home)
        notices = (Notice(*kind, tuple(keys)) for kind, keys in self._notices.items())
        return Imported(rules._replace(**lists), origin, tuple(notices))

    def _in_project(self, path: str) -> str:
        if is_within(path, f"{ROOTS}/.."):
            return join(self._project, path.removeprefix(ROOTS))
        return self.absolute(path)

    def _may_lie_in_home(self, path: str) -> bool:
        """A path beside the root does so for some projects."""
        if is_within(path, ROOTS):
            return not _is_in_root(path)
        path = self.absolute(path)
        return is_within(path, self.home) or is_within(os.path.realpath(path), os.path.realpath(self.home))

    def _deny_glob(self, field: Deny, glob: str, key: str, exceptions: Collection[str]) -> None:
        """Leaves out a deny under which no session would start."""
        absolute = self.absolute(glob)
        if is_within(glob, f"{ROOTS}/.."):
            absolute = join(globs.escape(self._project), glob.removeprefix(ROOTS))
        covered, hides = _matcher([absolute]), field == "deny_read"
        # `~/*` hides as much as `~` does.
        hides_home = hides and all(covered(join(self.home, name)) for name in _ANY_NAMES)
        if hides_home and self.hide_home(key, absolute, () if "*" in absolute else exceptions):
            return
        if glob == ROOTS:
            self.add("deny_write", f"{ROOTS}/")
            if hides:
                self.wider("A session's root cannot be hidden, so the policy only makes it read-only.", key)
        elif _is_above_root(glob) or covered(self._state):
            self.wider(
                "Left out: this deny covers the root or the agent's own state, and no allow could make an "
                "exception. Deny the folders that matter instead.",
                key,
            )
        elif hides and covered(self._project):
            where = "" if self._project == _NO_PROJECT else f" ({self._project})"
            self.wider(
                "Left out: this deny would hide the project, and no allow could make an exception. Deny the "
                "folders beside it instead. For a project that lies elsewhere, import again from there.",
                key + where,
            )
        elif is_within(absolute, "/proc"):
            self.wider(
                "Left out: the namespace back end starts no session with a rule in /proc. On bpf-lsm, add "
                "the files that matter by hand.",
                key,
            )
        elif any(map(covered, (*_DEVICES, *(_NEEDED_TO_START if hides else ())))):
            self.wider(
                "Left out: no command could run under this deny, since a policy binds every program. Deny "
                "the files that matter instead.",
                key,
            )
        else:
            self.add(field, glob)
            needed = map(self.absolute, _OFTEN_NEEDED if hides else ())
            if (hides and is_within(absolute, self._state)) or any(map(covered, needed)):
                self.narrower("The agent itself may need to read these. Drop the deny if it fails.", key)
            if field != "deny_write_existing" and covered(f"{ROOTS}/.git/x"):
                self.narrower("These bind git too, which then cannot work on the repository as usual.", key)

    def _note(self, verdict: Verdict, reason: str, keys: Iterable[str]) -> None:
        self._notices.setdefault((verdict, reason), {}).update(dict.fromkeys(keys))


def check_rule_count(count: int) -> None:
    if count > _MAX_RULES:
        raise FumehoodError(
            f"the settings come to more than {_MAX_RULES:,} rules",
            "Name folders instead of their files.",
        )


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """All is put beneath one folder, so that `/` and `:roots` match like any other path."""
    matching = globs.GlobSet((*globs.split(f"/all/{pattern}"), True) for pattern in patterns)
    return lambda path: bool(matching.match(f"/all/{path}"))


def is_too_long(path: str) -> bool:
    return len(path.encode(errors="replace")) > _MAX_PATH_BYTES or path.count("/") > _MAX_DEPTH


def _is_in_root(path: str) -> bool:
    return is_within(path, ROOTS) and not is_within(path, f"{ROOTS}/..")


def _is_above_root(path: str) -> bool:
    return bool(re.fullmatch(rf"{ROOTS}(/\.\.)+", path))


def _is_plain(path: str) -> bool:
    return "*" not in path and _can_be_spelt(path)


def _can_be_spelt(path: str) -> bool:
    return not _UNSPELLABLE.search(path) and not is_too_long(path)
