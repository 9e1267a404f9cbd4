"""Works out what the rules mean on this host. Call it with the file rights of the session's owner."""

import os
import pwd
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import real_path
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within
from fumehood.enforce.resolve import git, host_defaults
from fumehood.enforce.resolve.glob_walk import Matches, find_matches
from fumehood.enforce.resolve.host_defaults import private_keys
from fumehood.enforce.resolve.link_targets import links_on, with_link_targets
from fumehood.linux.mount_table import MountTable
from fumehood.policy.combine import HostView, combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import Rank, Rules
from fumehood.policy.sources import host_files

if TYPE_CHECKING:
    from fumehood.enforce.resolve.program_files import ProgramFiles
    from fumehood.policy.shared_files import Sharing

_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_SHORT = 200  # a longer path could be too deep for recursion


class Resolved(NamedTuple):
    rules: Rules
    matches: Matches
    gaps: list[Gap]  # in the rules as they were given


def followed(path: str) -> str:
    """A rule on a path that cannot be resolved would cover something else than it says."""
    if (real := real_path(path)) is None:
        raise FumehoodError(
            f"a link in {path} cannot be followed", "Remove or mend that link, or name where it leads."
        )
    return real


class Resolver(HostView):
    def __init__(self, environment: Mapping[str, str], home: str, uid: int, mounts: MountTable) -> None:
        self.environment = environment
        self._home = home
        self._uid = uid
        self._mounts = mounts
        self._allows: list[str] = []
        self._real_paths: dict[str, str] = {}

    def defaults(self, sources: Sequence[RuleSource], records: Iterable[str], scratch: str) -> Policy:
        """What the default policy means here."""
        files = [host_files.HOST_FOLDER, *(each.file for each in sources if each.file)]
        return Policy(
            shared_memory=self._real(filter(os.path.isdir, ["/dev/shm"])),
            service_sockets=self._real(host_defaults.SERVICE_SOCKETS),
            engine_sockets=self._real(host_defaults.engine_sockets(self.environment, self._home, self._uid)),
            kernel_folders=host_defaults.kernel_folders(self._mounts),
            installation=self._real(host_defaults.installation(sys.argv[0])),
            policy_files=(*self._real(files), *(link for file in files for link in self.links_on(file))),
            records=self._real(records),
            temporary_folders=self._real(host_defaults.temporary_folders(self.environment, self._uid)),
            homes=self._real(host_defaults.homes(self._home, self._uid)),
            scratch=scratch,
            home=followed(self._home),
        )

    def without_resolvers(self, policy: Policy) -> Policy:
        closed = self._real(host_defaults.closed_resolvers(is_limited=policy.limits_network))
        return policy._replace(
            service_sockets=tuple(each for each in policy.service_sockets if each not in closed)
        )

    def resolve(
        self, sources: Sequence[RuleSource], records: Iterable[str], scratch: str, **known: object
    ) -> Resolved:
        """`known` are the fields of the policy that no rule gives, such as `audit`."""
        self._real_paths.clear()
        defaults = self.defaults(sources, records, scratch)._replace(**known, cwd=os.getcwd())
        policy, gaps = combine(sources, self, defaults)
        if policy.private_tmp and policy.allow_sockets:
            spelt = (path for path in self._allows if self.real(path) in policy.allow_sockets)
            policy = policy._replace(socket_links=tuple({link: 0 for at in spelt for link in links_on(at)}))
        rules = Rules(policy := self.without_resolvers(policy))
        matches = find_matches(rules)
        widened, unfollowed = with_link_targets(rules, matches)
        if widened != policy:
            rules = Rules(widened)
        if any(each.locked for each in sources):
            from fumehood.enforce.resolve.host_lock import HostLock

            lock = HostLock(sources, rules.policy, self.environment, self._uid, self._mounts)
            rules, matches, left_out = lock.bind(rules.policy, matches)
            gaps += left_out
        _check_allows(rules)
        for path in self._allows:
            check_links(path, rules)
        if rules.policy.deny_read or rules.policy.deny_write:
            from fumehood.enforce.resolve.git_gaps import git_gaps

            unfollowed = [*unfollowed, *git_gaps(rules, matches.paths, self.environment)]
        return Resolved(rules, matches, [*gaps, *unfollowed])

    def real(self, path: str) -> str:
        """As `os.path.realpath`, but it looks only once at a folder that many paths share."""
        folder, _, name = path.rpartition("/")
        is_plain = name and path[0] == "/" and path[1] != "/" and path == os.path.normpath(path)
        if not is_plain or len(path) > _SHORT:
            return followed(path)
        if path not in self._real_paths:
            place = f"{self.real(folder).rstrip('/') if folder else ''}/{name}"
            self._real_paths[path] = followed(place) if os.path.islink(place) else place
        return self._real_paths[path]

    def _real(self, paths: Iterable[str]) -> tuple[str, ...]:
        """For the default policy's paths. Nothing can be reached through one that cannot be followed."""
        found: dict[str, None] = {}
        for path in paths:
            try:
                found[self.real(path)] = None
            except FumehoodError:
                found[os.path.abspath(path)] = None
        return tuple(found)

    def exists(self, path: str) -> bool:
        return os.path.lexists(path)

    def links_on(self, path: str) -> Iterator[str]:
        return links_on(path)

    def programs_named(self, name: str) -> list[str]:
        folders = (*self.environment.get("PATH", "").split(":"), *_SYSTEM_PATH)
        return [path for folder in folders if os.path.isfile(path := os.path.join(folder, name))]

    @cached_property
    def _program_files(self) -> "ProgramFiles":
        from fumehood.enforce.resolve.program_files import ProgramFiles

        return ProgramFiles()

    def sharing(self, file: str, spelt: Sequence[str]) -> "Sharing":
        return self._program_files.sharing(file, spelt)

    def ssh_keys(self) -> list[str]:
        return private_keys(self._home)

    def git_files(self) -> list[str]:
        from fumehood.enforce.resolve.git_config import named_files

        return named_files(self._home, self.environment)

    def roots(self, named: tuple[str, ...], defaults: Policy) -> tuple[str, ...]:
        roots = named or (() if defaults.attached else (self._default_root(),))
        for root in roots:
            _check_root(root)
        return roots

    def git_folders(self, roots: tuple[str, ...], defaults: Policy) -> tuple[str, ...]:
        return self._real(folder for root in roots for folder in git.outside_folders(root))

    def enclosing_git_folders(self, roots: tuple[str, ...]) -> tuple[str, ...]:
        tops = {top for root in roots if (top := git.top_level(root)) and top != root}
        return self._real(
            each for top in sorted(tops) for each in git.outside_folders(top) or [f"{top}/.git"]
        )

    def note_allow(self, path: str) -> None:
        self._allows.append(path)

    def _default_root(self) -> str:
        here = os.getcwd()
        homes = [self._home]
        with suppress(KeyError):
            homes.append(pwd.getpwuid(self._uid).pw_dir or "/")
        too_wide = self._real(homes)
        for root in (git.top_level(here), here):
            if root and not any(is_within(folder, root) for folder in too_wide):
                return root
        raise FumehoodError(
            f"{here} is too wide to become the workspace unasked",
            "Change to the project's folder, or name the workspace with --root.",
        )


def check_links(path: str, rules: Rules) -> None:
    target = followed(path)
    for link in links_on(path):
        rule = rules.decide("write", link)
        if rule.allows and rule.rank != Rank.DEFAULT and not is_within(target, rule.path):
            raise FumehoodError(
                f"an allow leads out of {rule.path} through the link {link}, which a session could have made",
                f"If you mean {target}, name that path.",
            )


def _check_root(root: str) -> None:
    try:
        mode = os.stat(root).st_mode
    except OSError as error:
        raise FumehoodError(
            f"the root {root} cannot be used: {error.strerror}",
            "Give --root a folder of the host that exists and that the session's user can reach.",
        ) from None
    if not stat.S_ISDIR(mode):
        raise FumehoodError(f"the root {root} is not a folder", "For one file, use --allow-write.")


def _check_allows(rules: Rules) -> None:
    for path in (*rules.policy.roots, *rules.policy.allow_write):
        if (rule := rules.decide("write", path)).rank == Rank.OWN:
            raise FumehoodError(
                f"{path} cannot be made writable: it is part of {rule.name} ({rule.path})",
                "Choose another path: no rule can allow this one.",
            )
    for path in host_defaults.HARMLESS_DEVICES:
        if (rule := rules.decide("write", path)).rank == Rank.DENY and is_within(rule.path, "/dev"):
            raise FumehoodError(
                f"{rule.name} cannot hold for {path}, which every session may use",
                "Drop the rule: all but the harmless devices are refused already.",
            )
    for path in (*rules.policy.roots, rules.policy.scratch or "/"):
        if (rule := rules.decide("read", path)).rank == Rank.DENY:
            raise FumehoodError(
                f"{rule.name} would hide {path}, which the session needs, and no allow lifts a deny",
                "Name the files or folders to hide, and none above it.",
            )
