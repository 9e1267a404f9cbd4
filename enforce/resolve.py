"""Works out what a request means on this host. Call it with the file rights of the session's owner."""

import os
import pwd
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within, lineage, parent
from fumehood.enforce import git, host_defaults
from fumehood.enforce.policy.model import Policy, Request
from fumehood.enforce.policy.rules import Rank, Rules
from fumehood.linux.mount_table import MountTable

MAX_RULES = 4096
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


def _real(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


class Resolver:
    def __init__(self, environment: Mapping[str, str], home: str, uid: int, mounts: MountTable) -> None:
        self._environment = environment
        self._home = home
        self._uid = uid
        self._mounts = mounts
        self.gaps: list[Gap] = []

    def resolve(self, request: Request, records: Iterable[str], scratch: str) -> Policy:
        _check_size(request)
        roots = tuple(dict.fromkeys(map(self._root, request.roots))) or (self._default_root(),)
        policy = Policy(
            roots=roots,
            allow_write=_real(map(self._expand, request.allow_write)),
            allow_sockets=self._sockets(request.allow_sockets),
            deny_sockets=self._sockets(request.deny_sockets),
            deny_exec=self._programs(request.deny_exec, "--deny-exec"),
            only_exec=self._programs(request.only_exec, "--only-exec"),
            timeout=request.timeout,
            git_folders=_real(folder for root in roots for folder in git.outside_folders(root)),
            shared_memory=_real(filter(os.path.isdir, ["/dev/shm"])),
            service_sockets=_real(host_defaults.SERVICE_SOCKETS),
            engine_sockets=_real(host_defaults.engine_sockets(self._environment, self._home, self._uid)),
            kernel_folders=host_defaults.kernel_folders(self._mounts),
            installation=_real(host_defaults.installation(sys.argv[0])),
            records=_real(records),
            scratch=scratch,
            home=os.path.realpath(self._home),
        )
        if request.only_exec and not policy.only_exec:
            raise FumehoodError("--only-exec names no program that exists", "Give each a path, or mend PATH.")
        rules = Rules(policy)
        _check_allows(rules)
        for spelling in (*request.roots, *request.allow_write, *request.allow_sockets):
            _check_links(os.path.join(os.getcwd(), self._expand(spelling.removeprefix("unix://"))), rules)
        return policy

    def _expand(self, path: str) -> str:
        """The shell leaves the tilde of --flag=~/x alone."""
        return self._home + path[1:] if is_within(path, "~") else path

    def _root(self, spelling: str) -> str:
        root = os.path.realpath(self._expand(spelling))
        try:
            mode = os.stat(root).st_mode
        except OSError as error:
            raise FumehoodError(
                f"the root {root} cannot be used: {error.strerror}",
                "Give --root a folder that exists and that the session's user can reach.",
            ) from None
        if not stat.S_ISDIR(mode):
            raise FumehoodError(f"the root {root} is not a folder", "For one file, use --allow-write.")
        return root

    def _default_root(self) -> str:
        here = os.getcwd()
        homes = [self._home]
        with suppress(KeyError):
            homes.append(pwd.getpwuid(self._uid).pw_dir or "/")
        too_wide = _real(homes)
        for root in (git.top_level(here), here):
            if root and not any(is_within(folder, root) for folder in too_wide):
                return self._root(root)
        raise FumehoodError(
            f"{here} is too wide to become the workspace unasked",
            "Change to the project's folder, or name the workspace with --root.",
        )

    def _sockets(self, spellings: Iterable[str]) -> tuple[str, ...]:
        names = (self._expand(spelling.removeprefix("unix://")) for spelling in spellings)
        return tuple(
            dict.fromkeys(name if name.startswith("@") else os.path.realpath(name) for name in names)
        )

    def _programs(self, spellings: Iterable[str], flag: str) -> tuple[str, ...]:
        folders = (*self._environment.get("PATH", "").split(":"), *_SYSTEM_PATH)
        programs = []
        for spelling in map(self._expand, spellings):
            if "/" in spelling or spelling in (".", ".."):
                programs.append(spelling)
            elif found := [
                path for folder in folders if os.path.isfile(path := os.path.join(folder, spelling))
            ]:
                programs += found
            else:
                text = f"{flag} {spelling} has no effect: no program of that name is on PATH"
                self.gaps.append(Gap("unknown-program", text))
        return _real(programs)


def _check_size(request: Request) -> None:
    spellings = [spelling for field in request if isinstance(field, tuple) for spelling in field]
    if len(spellings) > MAX_RULES:
        raise FumehoodError(
            f"there are more than {MAX_RULES:,} rules", "Name folders instead of their files."
        )
    if not all(spellings):
        raise FumehoodError("a rule has an empty path", "Check for a shell variable that is not set.")
    if any(len(os.fsencode(spelling)) >= 4096 for spelling in spellings):
        raise FumehoodError("a rule's path has 4,096 bytes or more", "Name a folder above it.")


def _links_on(path: str) -> Iterator[str]:
    """Where each symlink lies that the path passes through."""
    seen, pending = set(), [path]
    while pending:
        for step in lineage(pending.pop().rstrip("/") or "/"):
            link = os.path.join(os.path.realpath(parent(step)), os.path.basename(step))
            if link not in seen and os.path.islink(link):
                seen.add(link)
                pending.append(os.path.join(parent(link), os.readlink(link)))
                yield link


def _check_links(path: str, rules: Rules) -> None:
    target = os.path.realpath(path)
    for link in _links_on(path):
        rule = rules.decide("write", link)
        if rule.allows and rule.rank != Rank.DEFAULT and not is_within(target, rule.path):
            raise FumehoodError(
                f"an allow leads out of {rule.path} through the link {link}, which a session could have made",
                f"If you mean {target}, name that path.",
            )


def _check_allows(rules: Rules) -> None:
    for path in (*rules.policy.roots, *rules.policy.allow_write):
        if not (rule := rules.decide("write", path)).allows:
            raise FumehoodError(
                f"{path} cannot be made writable: it is part of {rule.name} ({rule.path})",
                "Choose another path: no rule can allow this one.",
            )
