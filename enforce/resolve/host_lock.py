"""Works out what a locked host's policy means by itself, and holds a session's policy to that.

Call it with the file rights of the session's owner.
"""

import os
import pwd
from collections.abc import Mapping, Sequence
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text, real_path
from fumehood.enforce.namespace.sockets import parse_bound_paths
from fumehood.enforce.resolve import program_files  # noqa: F401  (a supervisor cannot import it later)
from fumehood.enforce.resolve.glob_walk import Matches, find_matches
from fumehood.enforce.resolve.link_targets import links_on, with_link_targets
from fumehood.enforce.resolve.resolver import Resolved, Resolver, followed
from fumehood.linux.mount_table import MountTable
from fumehood.policy import lock
from fumehood.policy.combine import combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import Rules
from fumehood.policy.spelling import Anchors, expand, is_bare_name, variable_needed_by

_BINDING_ALLOWS = ("only_exec", "allow_sockets")


def _is_the_hosts_word(spelling: str, anchors: Anchors, *, is_allow: bool) -> bool:
    """Not if it needs a variable of the user's, or is an allow that passes through a symlink of theirs."""
    if variable_needed_by(spelling) not in (None, *anchors.environment):
        return False
    if not is_allow or is_bare_name(spelling := spelling.removeprefix("unix://")):
        return True
    paths = (os.path.join(folder, rest.lstrip("/")) for folder, rest in expand(spelling, anchors))
    try:
        return all(os.lstat(link).st_uid == 0 for path in paths for link in links_on(path))
    except OSError:
        return False


def _running_engines() -> list[str]:
    bound = parse_bound_paths(read_text("/proc/net/unix"))
    return sorted(real_path(path) or path for path in bound if os.path.basename(path) in lock.ENGINE_NAMES)


def _without_users_say(
    source: RuleSource, environment: Mapping[str, str], roots: tuple[str, ...]
) -> RuleSource:
    anchors = Anchors(environment["HOME"], source.folder or "/", environment, roots)
    lists = {field: value for field, value in vars(source).items() if isinstance(value, tuple)}
    kept = {
        field: tuple(
            each
            for each in entries
            if _is_the_hosts_word(str(each), anchors, is_allow=field in _BINDING_ALLOWS)
        )
        for field, entries in lists.items()
    }
    if source.only_exec and not kept["only_exec"]:
        raise FumehoodError(
            f"{source.source}: exec.only depends on users' variables or symlinks, so it cannot be locked",
            "Ask this host's administrator to give the programs' paths.",
        )
    is_known = _is_the_hosts_word(source.docker_socket or "/", anchors, is_allow=True)
    return source._replace(**kept, docker_socket=source.docker_socket if is_known else None)


class HostLock:
    def __init__(
        self,
        sources: Sequence[RuleSource],
        policy: Policy,
        environment: Mapping[str, str],
        uid: int,
        mounts: MountTable,
    ) -> None:
        """Of `policy`, only the roots and the defaults count. Of `sources`, only the host's."""
        of_host = [each for each in sources if each.is_hosts]
        self._files = tuple(each.source for each in of_host)
        home = "/"
        with suppress(KeyError):
            home = pwd.getpwuid(uid).pw_dir or "/"
        plain = {"HOME": home, "PATH": os.defpath, "XDG_RUNTIME_DIR": f"/run/user/{uid}"}

        def resolve(sources: Sequence[RuleSource], environment: Mapping[str, str], home: str) -> Policy:
            resolver = Resolver(environment, home, uid, mounts)
            defaults = resolver.defaults(sources, policy.records, policy.scratch or "")
            roots = RuleSource(roots=policy.roots)
            return combine([*sources, roots], resolver, defaults._replace(cwd=policy.cwd))[0]

        # An allow means what it does whatever the user sets. A deny also covers where their variables lead.
        host = resolve(
            [_without_users_say(each, plain, policy.roots) for each in of_host], plain, followed(home)
        )
        theirs = resolve(of_host, environment, policy.home)
        denies = {
            field: tuple(dict.fromkeys((*getattr(host, field), *getattr(theirs, field))))
            for field in (*lock.DENIES, "deny_exec_names", "engine_sockets")
        }
        denies["engine_sockets"] += tuple(_running_engines())
        locked_by = next(each.source for each in of_host if each.locked)
        host = host._replace(**denies, sources={**theirs.sources, **host.sources}, locked_by=locked_by)
        # A walk of its own, since the client's may have left matches out.
        self._matches = find_matches(Rules(host))
        writable = host._replace(allow_write=(*host.allow_write, *policy.allow_write))
        targets = with_link_targets(Rules(writable), self._matches)[0]
        self._host = targets._replace(allow_write=host.allow_write)

    def bind(self, policy: Policy, matches: Matches) -> Resolved:
        bound, gaps = lock.bind(policy, self._host, self._files)
        rules, own = Rules(bound), self._matches
        # Where two globs match, the one that hides must win.
        names = matches.by_name() | {
            path: rule.name for path, rule in own.paths.items() if rule.hides or path not in matches.paths
        }
        unsearched = dict.fromkeys((*matches.unsearched, *own.unsearched))
        return Resolved(rules, Matches.from_names(names, unsearched, rules), gaps)
