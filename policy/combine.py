"""Adds up the rules of all sources to one policy. What it must know of a disk, it asks a HostView."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within
from fumehood.policy import globs, kinds
from fumehood.policy.model import COMMAND_LINE, MAX_RULES, Policy, RuleSource
from fumehood.policy.spelling import Anchors, check_spelling, expand, is_bare_name
from fumehood.policy.table import POLICY_ROWS, ROWS, with_additions

if TYPE_CHECKING:
    from fumehood.policy.shared_files import Sharing

MAX_GLOB_DEPTH = 80
_OTHER_TOOLS_WILDCARDS = r"\?|\[(?!\*\])[^/]+\]|\{[^/]*,[^/]*\}"


class HostView:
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

    def sharing(self, file: str, spelt: Sequence[str]) -> "Sharing":
        """What other names a program's file has. `spelt` are the paths that led to it."""
        from fumehood.policy.shared_files import Sharing

        return Sharing()

    def ssh_keys(self) -> list[str]:
        return []

    def git_files(self) -> list[str]:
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
    def __init__(self, sources: Sequence[RuleSource], host: HostView, defaults: Policy) -> None:
        self._sources = sources
        self._host = host
        self._defaults = defaults
        self._roots: tuple[str, ...] | None = None
        self._git_folders: tuple[str, ...] = ()
        self._origins: dict[str, str] = {}  # by a rule's name, the first source to give it
        self._links: dict[str, str] = {}  # that a deny passes through, each with the deny's source
        # By flag, then by file: the paths that led to it.
        self._programs: dict[str, dict[str, list[str]]] = {"only-exec": {}, "deny-exec": {}}
        # What an entry means on the host, given its spelling, its flag and its source.
        self._resolvers: dict[object, Callable[[str, str, RuleSource], Iterable[str]]] = {
            kinds.PATHS: self._allowed,
            kinds.GLOBS: self._denied,
            kinds.EXISTING_GLOBS: self._denied_if_there,
            kinds.SOCKETS: self._socket,
            kinds.PROGRAMS: self._program,
            kinds.COMMANDS: self._command,
            kinds.HOSTS: self._host_name,
            **dict.fromkeys((kinds.PORTS, kinds.PORT_PAIRS), lambda spelling, flag, source: [spelling]),
        }
        self._hides_home = any(each.hide_home for each in sources)
        self._homes = (defaults.homes or (defaults.home,)) if self._hides_home else ()
        self._links_to_allows: list[str] = []
        self._has_containers = bool(defaults.attached) or any(each.docker_socket for each in sources)
        self._denied_names: dict[str, None] = {}
        self.gaps: list[Gap] = []

    def policy(self) -> Policy:
        # First, since other rules may begin with :roots or :git.
        roots = self._host.roots(self._resolved("roots"), self._defaults)
        git_folders = self._host.git_folders(roots, self._defaults)
        self._roots, self._git_folders = roots, git_folders + self._host.enclosing_git_folders(roots)
        lists = {
            field: roots if field == "roots" else self._resolved(field)
            for field, row in POLICY_ROWS.items()
            if row.kind in self._resolvers
        }
        if any(each.only_exec for each in self._sources) and not lists["only_exec"]:
            raise FumehoodError("--only-exec names no program that exists", "Give each a path, or mend PATH.")
        links = self._writable_links((*roots, *git_folders, *lists["allow_write"]))
        lists["deny_write"] = tuple(dict.fromkeys((*lists["deny_write"], *links)))
        # A hidden folder hides its symlinks too.
        hidden = (link for link in self._links_to_allows for home in self._homes if is_within(link, home))
        lists["allow_read"] = tuple(dict.fromkeys((*lists["allow_read"], *hidden)))
        others = {field: self._combined(field) for field in POLICY_ROWS if field not in lists}
        policy = self._defaults._replace(**lists, **others, **self._exec_names(), homes=self._homes)
        self._check_reads(policy)
        if policy.private_net or policy.publish or policy.host_ports:
            from fumehood.policy.ports import check_ports

            self.gaps += check_ports(policy, [each for each in self._sources if each.source == COMMAND_LINE])
        return policy._replace(
            docker_socket=self._docker_socket(),
            env_defaults={
                name: policy.home + value[1:] if is_within(value, "~") else value
                for name, value in policy.env_defaults.items()
            },
            git_folders=git_folders,
            deny_in_containers=tuple(self._denied_names),
            presets=tuple(each.preset for each in self._sources if each.preset is not None),
            sources={rule: origin for rule, origin in self._origins.items() if origin != COMMAND_LINE},
        )

    def _exec_names(self) -> dict[str, tuple[str, ...]]:
        if not any(self._programs.values()):
            return {"only_exec_names": (), "deny_exec_names": ()}
        from fumehood.policy.shared_files import for_deny_exec, for_only_exec

        only = for_only_exec(self._programs["only-exec"], self._host.sharing)
        deny = for_deny_exec(self._programs["deny-exec"], self._host.sharing)
        self.gaps += (*only.gaps, *deny.gaps)
        return {"only_exec_names": only.names, "deny_exec_names": deny.names}

    def _check_reads(self, policy: Policy) -> None:
        if "/" in policy.homes:
            raise FumehoodError("--hide-home would hide /, which is the home folder", "Set HOME to another.")
        flags = (each for each in self._sources if each.source == COMMAND_LINE)
        if not policy.hide_home and any(each.allow_read for each in flags):
            self.gaps.append(Gap("no-effect", "--allow-read has no effect without --hide-home"))
        if policy.watch_read and policy.reads == "none":
            self.gaps.append(Gap("no-effect", "--watch-read has no effect, since no reads are recorded"))

    def _combined(self, field: str) -> object:
        row = ROWS[field]
        givers = [each for each in self._sources if getattr(each, field) != row.kind.default]
        if not givers:
            return row.kind.default
        value = row.kind.combine([getattr(each, field) for each in givers])
        if field == "keep_env" and any(each.locked for each in self._sources):
            # So that a lock can tell a preset's entry from one that the user asked for.
            self._origins |= {f"{row.word} {name}": each.source for each in givers for name in each.keep_env}
        if isinstance(row.kind, kinds.Limit) or field == "hide_home":
            self._origins[row.word] = next(each.source for each in givers if getattr(each, field) == value)
        return value

    def _resolved(self, field: str) -> tuple[str, ...]:
        # By itself, also_hosts limits nothing.
        if field == "only_hosts" and not self._lists_hosts():
            return self._defaults.only_hosts
        if field == "allow_read" and not self._hides_home:
            return ()
        found: dict[str, None] = {}
        for part in with_additions(field):
            for source in self._sources:
                for spelling in getattr(source, part):
                    found |= dict.fromkeys(self._meanings(spelling, part, ROWS[field].word, source))
                    check_size(len(self._origins))
        return tuple(found)

    def _lists_hosts(self) -> bool:
        sources = self._sources
        asks = any(each.ask_hosts for each in sources) and all(each.network_enabled for each in sources)
        return asks or any(each.only_hosts for each in sources)

    def _meanings(self, spelling: str, field: str, flag: str, source: RuleSource) -> Iterator[str]:
        try:
            check_spelling(spelling)
            for entry in self._resolvers[ROWS[field].kind](spelling, flag, source):
                self._origins.setdefault(f"{flag} {entry}", source.source)
                yield entry
        except FumehoodError as error:
            where = "" if source.source == COMMAND_LINE else f"{source.source}: "
            raise FumehoodError(where + error.cause, error.fix) from None

    def _writable_links(self, writable: Sequence[str]) -> Iterator[str]:
        """They are denied too, or the session could put a file of its own where one was."""
        for link, origin in self._links.items():
            if any(is_within(link, folder) for folder in writable):
                self._origins.setdefault(f"deny-write {globs.escape(link)}", origin)
                yield globs.escape(link)

    def _docker_socket(self) -> str | None:
        """A relative path starts in the folder of the last source to name one."""
        for source in reversed(self._sources):
            if source.docker_socket is not None:
                check_spelling(spelling := source.docker_socket.removeprefix("unix://"))
                if "://" in spelling:
                    raise FumehoodError(f"--docker takes a Unix socket, not {spelling}", "Give its path.")
                return next(iter(self._allowed(spelling, "docker", source)), None)
        return None

    def _host_name(self, spelling: str, flag: str, source: RuleSource) -> Iterable[str]:
        from fumehood.policy.hosts import parse_host

        return [str(parse_host(spelling))]

    def _expand(self, spelling: str, source: RuleSource) -> list[tuple[str, str]]:
        if find := {":ssh-keys": self._host.ssh_keys, ":git-settings": self._host.git_files}.get(spelling):
            return [(path, "") for path in find()]
        home, folder = self._defaults.home, source.folder or self._defaults.cwd
        return expand(spelling, Anchors(home, folder, self._host.environment, self._roots, self._git_folders))

    def _literal(self, spelling: str, flag: str, source: RuleSource) -> Iterator[str]:
        for anchor, rest in self._expand(spelling, source):
            path = posixpath.join(anchor, rest.lstrip("/")) if rest else anchor
            if "*" in rest and not self._host.exists(path):
                raise FumehoodError(
                    f"--{flag} takes no glob, and nothing is named {spelling}",
                    "Name each path, or a folder above them. Globs are for the denies and --watch-read.",
                )
            # A preset names the toolchains that this user lacks too.
            if flag == "allow-read" and source.preset and not self._host.exists(path):
                continue
            if self._hides_home and not flag.startswith("deny"):
                self._links_to_allows += self._host.links_on(path)
            if not flag.startswith("deny") and flag != "only-exec":
                self._host.note_allow(path)
            yield path

    def _allowed(self, spelling: str, flag: str, source: RuleSource) -> Iterable[str]:
        return map(self._host.real, self._literal(spelling, flag, source))

    def _socket(self, spelling: str, flag: str, source: RuleSource) -> Iterable[str]:
        name = spelling.removeprefix("unix://")
        return [name] if name.startswith("@") else self._allowed(name, flag, source)

    def _program(self, spelling: str, flag: str, source: RuleSource) -> Iterator[str]:
        by_name = flag == "deny-exec" and self._has_containers
        if not is_bare_name(spelling):
            found = list(self._literal(spelling, flag, source))
        elif not (found := self._host.programs_named(spelling)):
            effect = "has no effect" + " outside containers" * by_name
            text = f"--{flag} {spelling} {effect}: no program of that name is on PATH"
            self.gaps.append(Gap("unknown-program", text))
        # A file in a root is the same file in a container.
        if by_name and (is_bare_name(spelling) or not any(map(self._is_in_a_root, found))):
            self._denied_names[name := posixpath.basename(spelling.rstrip("/"))] = None
            self._origins.setdefault(f"{flag} {name}", source.source)
        for path in found:
            yield (file := self._host.real(path))
            spelt = posixpath.normpath(posixpath.join(self._defaults.cwd, path))
            self._programs[flag].setdefault(file, []).append(spelt)

    def _is_in_a_root(self, path: str) -> bool:
        return any(is_within(self._host.real(path), root) for root in self._roots or ())

    def _command(self, spelling: str, flag: str, source: RuleSource) -> Iterable[str]:
        from fumehood.policy.commands import normal_form

        return [normal_form(spelling)]

    def _denied(self, spelling: str, flag: str, source: RuleSource) -> Iterator[str]:
        for anchor, rest in self._expand(spelling, source):
            names = [name for name in rest.split("/") if name not in ("", ".")]
            while names[-1:] == ["**"]:
                names.pop()
            cut = next((i for i, name in enumerate(names) if len(globs.segment_of(name)) != 1), len(names))
            _check_wildcards(spelling, names[cut:], depth=anchor.count("/") + len(names))
            spelt = posixpath.join(anchor, *(name.replace("[*]", "*") for name in names[:cut]))
            # People link a history to /dev/null, which no rule can hide.
            if source.preset and self._host.real(spelt) == "/dev/null":
                continue
            for link in self._host.links_on(spelt) if flag.startswith("deny") else ():
                self._links.setdefault(link, source.source)
            is_plain = cut == len(names) and self._host.exists(spelt)
            if not is_plain and (strange := re.search(_OTHER_TOOLS_WILDCARDS, rest)):
                text = f"in --{flag} {spelling}, {strange[0]} is plain text: only * and ** are wildcards"
                self.gaps.append(Gap("literal-glob", text))
            if cut == 0 < len(names) and not source.folder and self._is_below_a_root(anchor, spelling):
                text = f"--{flag} {spelling} starts at {anchor}; for the whole root, begin it with :roots/"
                self.gaps.append(Gap("narrow-glob", text))
            yield posixpath.join(globs.escape(self._host.real(spelt)), *names[cut:])

    def _is_below_a_root(self, anchor: str, spelling: str) -> bool:
        roots = self._roots or ()
        return (
            spelling.startswith("*")
            and anchor not in roots
            and any(is_within(anchor, each) for each in roots)
        )

    def _denied_if_there(self, spelling: str, flag: str, source: RuleSource) -> Iterable[str]:
        patterns = self._denied(spelling, flag, source)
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


def combine(sources: Sequence[RuleSource], host: HostView, defaults: Policy) -> tuple[Policy, list[Gap]]:
    """`defaults` brings the home and current folders, and what the default policy means on the host."""
    check_size(sum(1 for source in sources for _ in source.entries()))
    combination = _Combination(sources, host, defaults)
    return combination.policy(), list(dict.fromkeys(combination.gaps))
