"""Adds up the rules of all sources to one policy. What it must know of a disk, it asks a Host."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within
from fumehood.policy import globs
from fumehood.policy.model import COMMAND_LINE, MAX_RULES, Policy, RuleSource
from fumehood.policy.spelling import Anchors, check_spelling, expand, is_bare_name

MAX_GLOB_DEPTH = 80
_OTHER_TOOLS_WILDCARDS = r"\?|\[(?!\*\])[^/]+\]|\{[^/]*,[^/]*\}"


class Host:
    """As it stands, it looks at no disk: each path is what it seems, and is there."""

    environment: Mapping[str, str] = {}

    def real(self, path: str) -> str:
        return posixpath.normpath("/" + path.lstrip("/"))

    def exists(self, path: str) -> bool:
        return True

    def links_on(self, path: str) -> Iterable[str]:
        """Where each symlink lies that the path passes through."""
        return ()

    def programs_named(self, name: str) -> list[str]:
        return []

    def ssh_keys(self) -> list[str]:
        return []

    def roots(self, named: tuple[str, ...], defaults: Policy) -> tuple[str, ...]:
        return named or defaults.roots

    def git_folders(self, roots: tuple[str, ...], defaults: Policy) -> tuple[str, ...]:
        return defaults.git_folders

    def enclosing_git_folders(self, roots: tuple[str, ...]) -> tuple[str, ...]:
        """Of the repositories that roots lie deeper in."""
        return ()

    def note_allow(self, path: str) -> None:
        """Is told each allowed path before its links are resolved."""


def check_size(count: int) -> None:
    if count > MAX_RULES:
        raise FumehoodError(
            f"there are more than {MAX_RULES:,} rules", "Name folders instead of their files."
        )


class _Combination:
    def __init__(self, rule_sources: Sequence[RuleSource], host: Host, defaults: Policy) -> None:
        self._requests = rule_sources
        self._host = host
        self._defaults = defaults
        self._anchors = Anchors(defaults.home, defaults.cwd, host.environment)
        self._sources: dict[str, str] = {}
        self._links: dict[str, str] = {}  # that a deny passes through, each with the deny's source
        self.gaps: list[Gap] = []

    def policy(self) -> Policy:
        rule_sources, defaults = self._requests, self._defaults
        roots = self._host.roots(self._gather("roots", "root", self._allowed), defaults)
        git_folders = self._host.git_folders(roots, defaults)
        self._anchors = self._anchors._replace(
            roots=roots, git_folders=git_folders + self._host.enclosing_git_folders(roots)
        )
        fields: dict[str, Any] = {
            "allow_write": self._gather("allow_write", "allow-write", self._allowed),
            "deny_write": self._gather("deny_write", "deny-write", self._denied)
            + self._gather("deny_write_existing", "deny-write", self._denied_if_there),
            "deny_read": self._gather("deny_read", "deny-read", self._denied),
            "allow_sockets": self._gather("allow_sockets", "allow-socket", self._socket),
            "deny_sockets": self._gather("deny_sockets", "deny-socket", self._socket),
            "deny_exec": self._gather("deny_exec", "deny-exec", self._program),
            "only_exec": self._gather("only_exec", "only-exec", self._program),
            "deny_commands": self._gather("deny_commands", "deny-command", self._command),
            "ask_commands": self._gather("ask_commands", "ask-command", self._command),
        }
        if any(each.only_hosts for each in rule_sources):
            hosts = (
                self._gather(field, "only-host", self._host_name) for field in ("only_hosts", "also_hosts")
            )
            fields["only_hosts"] = tuple(host for part in hosts for host in part)
        if any(each.only_exec for each in rule_sources) and not fields["only_exec"]:
            raise FumehoodError("--only-exec names no program that exists", "Give each a path, or mend PATH.")
        # Else the session could put a file of its own where the link was.
        for link, source in self._links.items():
            if any(is_within(link, folder) for folder in (*roots, *git_folders, *fields["allow_write"])):
                fields["deny_write"] += (globs.escape(link),)
                self._sources.setdefault(f"deny-write {globs.escape(link)}", source)
        fields = {name: tuple(dict.fromkeys(paths)) for name, paths in fields.items()}
        return defaults._replace(
            roots=roots,
            git_folders=git_folders,
            **fields,
            **self._settings(),
            sources={rule: source for rule, source in self._sources.items() if source != COMMAND_LINE},
        )

    def _settings(self) -> dict[str, Any]:
        """Of several limits the strictest holds, so that no source lifts another's."""
        rule_sources, home = self._requests, self._defaults.home
        presets = (
            each.source.removeprefix("preset ") for each in rule_sources if each.source.startswith("preset ")
        )
        return {
            "presets": tuple(presets),
            "private_tmp": any(each.private_tmp for each in rule_sources),
            "scrub_env": any(each.scrub_env for each in rule_sources),
            "keep_env": tuple(dict.fromkeys(name for each in rule_sources for name in each.keep_env)),
            "env_defaults": {
                name: home + value[1:] if is_within(value, "~") else value
                for each in rule_sources
                for name, value in each.env_defaults.items()
            },
            "timeout": self._strictest("timeout"),
            "max_execs": self._strictest("max_execs"),
            "network_enabled": all(each.network_enabled for each in rule_sources),
            "credentials": tuple(
                {
                    each.variable: each for rule_source in rule_sources for each in rule_source.credentials
                }.values()
            ),
            "docker_socket": self._docker_socket(),
            "allow_buildkit": any(each.allow_buildkit for each in rule_sources),
            "ask_timeout": self._strictest("ask_timeout"),
            "coarse_feedback": any(each.coarse_feedback for each in rule_sources),
        }

    def _docker_socket(self) -> str | None:
        """The last source to name one has its way."""
        for rule_source in reversed(self._requests):
            if rule_source.docker_socket is not None:
                check_spelling(spelling := rule_source.docker_socket.removeprefix("unix://"))
                if "://" in spelling:
                    raise FumehoodError(f"--docker takes a Unix socket, not {spelling}", "Give its path.")
                return next(iter(self._allowed(spelling, "docker", rule_source)), None)
        return None

    def _host_name(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        from fumehood.policy.hosts import parse_host

        return [str(parse_host(spelling))]

    def _strictest(self, field: str) -> Any:
        given = [each for each in self._requests if getattr(each, field) is not None]
        if not given:
            return None
        strictest = min(given, key=lambda each: getattr(each, field))
        self._sources[field.replace("_", "-")] = strictest.source
        return getattr(strictest, field)

    def _gather(
        self, field: str, flag: str, resolve: Callable[[str, str, RuleSource], Iterable[str]]
    ) -> tuple[str, ...]:
        found: dict[str, None] = {}
        for rule_source in self._requests:
            for spelling in getattr(rule_source, field):
                try:
                    check_spelling(spelling)
                    for path in resolve(spelling, flag, rule_source):
                        found[path] = None
                        self._sources.setdefault(f"{flag} {path}", rule_source.source)
                except FumehoodError as error:
                    where = "" if rule_source.source == COMMAND_LINE else f"{rule_source.source}: "
                    raise FumehoodError(where + error.cause, error.fix) from None
                check_size(len(self._sources))
        return tuple(found)

    def _expand(self, spelling: str, rule_source: RuleSource) -> list[tuple[str, str]]:
        if spelling == ":ssh-keys":
            return [(key, "") for key in self._host.ssh_keys()]
        return expand(spelling, self._anchors._replace(folder=rule_source.folder or self._defaults.cwd))

    def _literal(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterator[str]:
        for anchor, rest in self._expand(spelling, rule_source):
            path = posixpath.join(anchor, rest.lstrip("/"))
            if "*" in rest and not self._host.exists(path):
                raise FumehoodError(
                    f"--{flag} takes no glob, and nothing is named {spelling}",
                    "Name each path, or a folder above them. Only --deny-write and --deny-read take globs.",
                )
            if not flag.startswith("deny") and flag != "only-exec":
                self._host.note_allow(path)
            yield path

    def _allowed(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        return map(self._host.real, self._literal(spelling, flag, rule_source))

    def _socket(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        name = spelling.removeprefix("unix://")
        return [name] if name.startswith("@") else self._allowed(name, flag, rule_source)

    def _program(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        if not is_bare_name(spelling):
            return self._allowed(spelling, flag, rule_source)
        if not (found := self._host.programs_named(spelling)):
            text = f"--{flag} {spelling} has no effect: no program of that name is on PATH"
            self.gaps.append(Gap("unknown-program", text))
        return map(self._host.real, found)

    def _command(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        from fumehood.policy.commands import normal_form

        return [normal_form(spelling)]

    def _denied(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterator[str]:
        for anchor, rest in self._expand(spelling, rule_source):
            names = [name for name in rest.split("/") if name not in ("", ".")]
            while names[-1:] == ["**"]:
                names.pop()
            cut = next((i for i, name in enumerate(names) if len(globs.segment_of(name)) != 1), len(names))
            _check_wildcards(spelling, names[cut:], depth=anchor.count("/") + len(names))
            spelt = posixpath.join(anchor, *(name.replace("[*]", "*") for name in names[:cut]))
            for link in self._host.links_on(spelt):
                self._links.setdefault(link, rule_source.source)
            is_plain = cut == len(names) and self._host.exists(spelt)
            if not is_plain and (strange := re.search(_OTHER_TOOLS_WILDCARDS, rest)):
                text = f"in --{flag} {spelling}, {strange[0]} is plain text: only * and ** are wildcards"
                self.gaps.append(Gap("literal-glob", text))
            if cut == 0 < len(names) and not rule_source.folder and self._is_below_a_root(anchor, spelling):
                text = f"--{flag} {spelling} starts at {anchor}; for the whole root, begin it with :roots/"
                self.gaps.append(Gap("narrow-glob", text))
            yield posixpath.join(globs.escape(self._host.real(spelt)), *names[cut:])

    def _is_below_a_root(self, anchor: str, spelling: str) -> bool:
        roots = self._anchors.roots or ()
        return (
            spelling.startswith("*")
            and anchor not in roots
            and any(is_within(anchor, each) for each in roots)
        )

    def _denied_if_there(self, spelling: str, flag: str, rule_source: RuleSource) -> Iterable[str]:
        patterns = self._denied(spelling, flag, rule_source)
        return (pattern for pattern in patterns if self._host.exists(globs.split(pattern)[0]))


def _check_wildcards(spelling: str, names: list[str], depth: int) -> None:
    if names and depth > MAX_GLOB_DEPTH:
        raise FumehoodError(f"a glob is more than {MAX_GLOB_DEPTH} folders deep", "Let ** stand for some.")
    if ".." in names:
        raise FumehoodError(f"{spelling} has .. after a wildcard", "Spell the pattern without it.")
    if any("**" in name and name != "**" for name in names):
        raise FumehoodError(
            f"in {spelling}, ** shares a name with other text",
            "Give ** a name of its own, as in **/*.pem, or use one star.",
        )


def combine(rule_sources: Sequence[RuleSource], host: Host, defaults: Policy) -> tuple[Policy, list[Gap]]:
    """`defaults` brings the home and current folders, and what the default policy means on the host."""
    check_size(sum(len(field) for each in rule_sources for field in each if isinstance(field, tuple)))
    combination = _Combination(rule_sources, host, defaults)
    return combination.policy(), list(dict.fromkeys(combination.gaps))
