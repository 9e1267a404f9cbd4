"""Finds where the presets' secrets lie on this host. Call it with the file rights of the session's owner."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import islice

from fumehood.base.files import real_path
from fumehood.enforce.resolve.host_defaults import homes, private_keys
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.policy import globs
from fumehood.policy.model import Policy
from fumehood.policy.secrets import SECRET_PRESETS, WATCHED, Secrets
from fumehood.policy.sources.preset_files import read_preset
from fumehood.policy.spelling import Anchors, expand

_SSH_KEYS = ":ssh-keys"
_MOST_NAMES = 1_000  # that are searched for symlinks, in each folder


@cache
def secret_spellings() -> tuple[str, ...]:
    return tuple(each for name in SECRET_PRESETS for each in read_preset(name).rules.deny_read)


def _views(policy: Policy, environment: Mapping[str, str], uid: int) -> Iterator[Anchors]:
    """A variable that moves a secret leaves another in the usual place, and so does another HOME."""
    yield Anchors(policy.home, policy.cwd, environment, policy.roots)
    is_moved = any(name.endswith("_HOME") for name in environment)
    for home in (*homes(policy.home, uid), *policy.attached_homes):
        if is_moved or home != policy.home:
            yield Anchors(home, policy.cwd, {}, ())


def _places(spelling: str, anchors: Anchors) -> Iterator[tuple[str, str]]:
    """Each as a path, and the part from the first wildcard on."""
    if spelling == _SSH_KEYS:
        yield from ((key, "") for key in private_keys(anchors.home))
        return
    for anchor, rest in expand(spelling, anchors):
        plain = rest[: rest.index("*")].rpartition("/")[0] if "*" in rest else rest
        # $KUBECONFIG is a list.
        for each in (anchor, *anchor.split(":")) if ":" in anchor else (anchor,):
            if each.startswith("/"):
                yield f"{each}/{plain.strip('/')}".rstrip("/") or "/", rest[len(plain) :].lstrip("/")


def _linked_files(folder: str, secrets: Secrets) -> Iterator[tuple[str, str]]:
    """A secret may be a symlink to a file of any name, as dotfiles managers make."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_NAMES):
            origin = secrets.origin(entry.path) if entry.is_symlink() else None
            if origin and (target := real_path(entry.path)) and os.path.isfile(target):
                yield globs.escape(target), origin


def find_secrets(policy: Policy, resolver: Resolver, uid: int) -> Secrets:
    places = {
        place: spelling
        for anchors in _views(policy, resolver.environment, uid)
        for spelling in secret_spellings()
        for place in _places(spelling, anchors)
    }
    patterns = dict.fromkeys(policy.watch_read, WATCHED)
    folders = [*policy.roots, policy.cwd, *(each for each in policy.watch_read if "*" not in each)]
    for (path, wild), spelling in places.items():
        # Most are not there, and the test for that is the cheapest.
        if os.access(path, os.F_OK, effective_ids=True, follow_symlinks=False):
            folders.append(real := real_path(path) or path)
        else:
            folder, _, name = path.rpartition("/")
            real = f"{resolver.real(folder or '/').rstrip('/')}/{name}"
        patterns[f"{globs.escape(real)}/{wild}" if wild else globs.escape(real)] = spelling
    secrets = Secrets(patterns)
    linked = dict(each for folder in dict.fromkeys(folders) for each in _linked_files(folder, secrets))
    return Secrets(linked | patterns) if linked else secrets
