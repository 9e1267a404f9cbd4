"""Makes what the presets need and a session cannot make. Call it with the file rights of the session's owner.

A folder must exist to be allowed, and on the namespace back end a path must exist to be denied.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fumehood.base.files import real_path, write_all
from fumehood.base.paths import ancestors, is_within
from fumehood.enforce.resolve.state_file import carry_over
from fumehood.policy import globs
from fumehood.policy.model import PRESET, Policy
from fumehood.policy.rules import Rules
from fumehood.policy.sources.preset_files import StateFile, ToMake, read_preset
from fumehood.policy.spelling import Anchors, expand

_PRIVATE_FOLDER, _HOOKS_FOLDER = 0o700, 0o755


def provision(policy: Policy, environment: Mapping[str, str], uid: int) -> list[str]:
    """Returns lines for the user, if there was anything to do. What cannot be made is left to a denial."""
    made = [
        each.path
        for each in _wanted(policy, environment)
        if not os.path.lexists(each.path) and _is_needed(each, environment) and _make(each, uid)
    ]
    if any(read_preset(name).make_git_hooks for name in policy.presets):
        made += [path for path in _git_hooks(policy) if _make(ToMake(path), uid, _HOOKS_FOLDER)]
    shown = ", ".join(
        "~" + each[len(policy.home) :] if is_within(each, policy.home) else each for each in made
    )
    lines = [f"made for the presets: {shown}"] if made else []
    for name in policy.presets:
        if (state := read_preset(name).state_file) and state.folder_variable not in environment:
            lines += _carry(state, policy, uid)
    return lines


def _wanted(policy: Policy, environment: Mapping[str, str]) -> Iterator[ToMake]:
    """With absolute paths: what the presets allow, then what they deny, then what no rule names."""
    allowed = [
        each for each in policy.allow_write if policy.source_of("allow_write", each).startswith(PRESET)
    ]
    denied = [each for each in policy.deny_write if policy.source_of("deny_write", each).startswith(PRESET)]
    as_declared: dict[str, ToMake] = {}
    others = []
    for preset in map(read_preset, policy.presets):
        for each in preset.make:
            for path in _places(each.path, policy, environment):
                if each.path in preset.rules.allow_write:
                    as_declared.setdefault(path if path in allowed else real_path(path) or path, each)
                elif each.path not in preset.rules.deny_write:
                    others.append(each._replace(path=path))
                # A link that was left there must not make this content a file of another name.
                elif (real := real_path(path)) and os.path.basename(real) == os.path.basename(path):
                    as_declared.setdefault(real, each)
    for path in allowed:
        yield as_declared.get(path, ToMake(path))._replace(path=path)
    for path, each in as_declared.items():
        if globs.escape(path) in denied and path not in allowed:
            yield each._replace(path=path)
    yield from others


def _places(spelling: str, policy: Policy, environment: Mapping[str, str]) -> Iterator[str]:
    anchors = Anchors(policy.home, policy.cwd, environment, policy.roots, policy.git_folders)
    return (os.path.join(folder, rest.lstrip("/")) for folder, rest in expand(spelling, anchors))


def _git_hooks(policy: Policy) -> Iterator[str]:
    for folder in (*(f"{root}/.git" for root in policy.roots), *policy.git_folders):
        if os.path.isfile(f"{folder}/HEAD") and not os.path.islink(folder):
            yield f"{folder}/hooks"


def _is_needed(wanted: ToMake, environment: Mapping[str, str]) -> bool:
    folders = environment.get("PATH", "").split(":")
    places = (os.path.join(folder, name) for name in wanted.if_on_path for folder in folders)
    return not wanted.if_on_path or any(map(os.path.isfile, places))


def _make(wanted: ToMake, uid: int, folder_mode: int = _PRIVATE_FOLDER) -> bool:
    """Only in a folder of the owner's, since under --user the home folder is still the caller's."""
    if os.path.lexists(wanted.path):
        return False
    above = list(ancestors(wanted.path))
    absent = [folder for folder in above if not os.path.lexists(folder)]
    with suppress(OSError):
        if os.stat(above[len(absent)]).st_uid != uid:
            return False
        for folder in reversed(absent):
            os.makedirs(folder, _PRIVATE_FOLDER, exist_ok=True)
        if wanted.content is None:
            os.mkdir(wanted.path, folder_mode)
            return True
        descriptor = os.open(wanted.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            write_all(descriptor, wanted.content.encode())
        finally:
            os.close(descriptor)
        return True
    return False


def _carry(state: StateFile, policy: Policy, uid: int) -> list[str]:
    original, folder = os.path.join(policy.home, state.name), policy.env_defaults[state.folder_variable]
    real = real_path(original)
    if not real or not os.path.exists(original) or not Rules(policy).allows("read", real):
        return []
    copy = os.path.join(folder, state.name)
    try:
        if os.stat(folder).st_uid == uid and carry_over(original, copy):
            return [f"carried ~/{state.name} over to {copy}, which {state.used_by} uses in a session"]
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return [f"could not carry ~/{state.name} over to {copy}: {reason}"]
    return []
