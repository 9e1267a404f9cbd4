"""A policy in the making, with a notice for each way in which it differs from the settings it comes from."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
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
_MAX_PATH_BYTES, _MAX_DEPTH = 4000, 64
_UNSPELLABLE = re.compile("[\0-\x1f\ud800-\udfff]")
_NEEDED_TO_RUN = ("/usr/bin", "/usr/lib", "/etc/hosts", "/etc/ssl", "/dev/null", "/proc/self", "/run", "/tmp")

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


class Draft:
    def __init__(self, agent: str, home: str) -> None:
        """`agent` names both the preset and the state folder."""
        self.agent, self.home = agent, home
        self.scrub_env = False
        self._presets = {agent: None}
        self._state = f"{home.rstrip('/')}/.{agent}"
        self._rules: dict[str, dict[str, None]] = {}
        self._notices: dict[tuple[Verdict, str], dict[str, None]] = {}
        self.wider(
            f"The preset {agent} lets the agent run. It opens to every command in the session: writes to "
            f"~/.{agent}, package caches and a private /tmp; the SSH agent; and the agent's own API key. "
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

    def allow_write(self, path: str | None, key: str) -> None:
        """`path` is None for a glob."""
        if path is None or "*" in path or not _can_be_spelt(path):
            self.narrower("Left out: an allow takes a plain path, not a pattern.", key)
        elif path == "/" or is_within(path, "/proc") or is_within(path, "/sys"):
            self.narrower("Left out: a session never writes to the whole host, /proc or /sys.", key)
        elif path == "/tmp":
            self.narrower("The session has a /tmp of its own instead of the host's.", key)
        elif not is_within(path, ROOTS) or is_within(path, f"{ROOTS}/.."):
            self.add("allow_write", path)

    def deny(self, field: Deny, place: Place, key: str) -> None:
        if not _can_be_spelt(f"{place.folder}/{place.pattern}"):
            self.wider("Left out: this path is too long, or holds a control character.", key)
            return
        patterns, is_exact = place.globs()
        if not is_exact:
            self.narrower("A policy's globs have only * and **, so these deny somewhat more.", key)
        if place.has_alternatives():
            self.wider("Braces are read as alternatives, so a name that holds them is not denied.", key)
        for glob in patterns:
            self._deny_glob(field, glob, key)

    def socket(self, field: Literal["allow_sockets", "deny_sockets"], path: str, key: str) -> None:
        if path.startswith(("/", "~/")) and "*" not in path and _can_be_spelt(path):
            self.add(field, path)
        else:
            note = self.narrower if field == "allow_sockets" else self.wider
            note("Left out: a socket rule takes a plain, absolute path.", key)

    def filter_environment(self, key: str) -> None:
        self.scrub_env = True
        self.wider("env.scrub stands in for these, but drops only variables named like secrets.", key)
        self.narrower("env.scrub drops every variable named like a secret. List exceptions in env.keep.")

    def absolute(self, path: str) -> str:
        return join(self.home, path[1:]) if is_within(path, "~") else path

    def denied_by(self, *fields: Deny) -> Callable[[str], bool]:
        """Tells whether the denies so far cover a path."""
        covered = _matcher(self.absolute(glob) for field in fields for glob in self._rules.get(field, ()))
        return lambda path: covered(self.absolute(path))

    def finish(self, origin: str) -> Imported:
        lists = {field: tuple(values) for field, values in self._rules.items()}
        self.narrower(
            "The policy binds the agent itself and all that it starts, and no approval lifts a rule. Writes "
            "outside the root and the host's Unix sockets are refused unless it allows them."
        )
        rules = RuleSource(presets=tuple(self._presets), scrub_env=self.scrub_env)._replace(**lists)
        notices = (Notice(*kind, tuple(keys)) for kind, keys in self._notices.items())
        return Imported(rules, origin, tuple(notices))

    def _deny_glob(self, field: Deny, glob: str, key: str) -> None:
        absolute = self.absolute(glob)
        covered = _matcher([absolute])
        if field == "deny_write" and glob == ROOTS:
            self.add(field, f"{ROOTS}/")
        elif re.fullmatch(rf"{ROOTS}(/\.\.)*", glob) or covered(self._state):
            self.wider(
                "Left out: this deny covers the root or the agent's own state, and no allow could make an "
                "exception. Deny the folders that matter instead.",
                key,
            )
            if glob == ROOTS:
                self.add("deny_write", f"{ROOTS}/")
            elif field == "deny_read" and covered(self.home):
                self._presets["secrets"] = None
                self.narrower("The preset secrets stands in for these. It also hides .env in the root.", key)
        else:
            self.add(field, glob)
            if field == "deny_read" and (
                is_within(absolute, self._state) or any(map(covered, _NEEDED_TO_RUN))
            ):
                self.narrower("The agent itself may need to read these. Drop the deny if it fails.", key)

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


def _can_be_spelt(path: str) -> bool:
    return not _UNSPELLABLE.search(path) and not is_too_long(path)
