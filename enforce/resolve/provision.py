"""Makes what the presets need and a session cannot make. Call it with the file rights of the session's owner.

A folder must exist to be allowed, and on the namespace back end a path must exist to be denied.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import write_all
from fumehood.base.paths import ancestors, is_within
from fumehood.policy import globs
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.policy.spelling import Anchors, expand


class _Need(NamedTuple):
    path: str
    content: bytes | None = None  # None for a folder


# The tool that each path of the dev preset serves, by the path's last name. Without it the path is not made.
_TOOLS = {
    ".npm": ("npm",),
    "yarn": ("yarn",),
    "pip": ("pip", "pip3", "python3"),
    "uv": ("uv",),
    "go-build": ("go",),
    "telemetry": ("go",),
    "pkg": ("go",),
    "registry": ("cargo",),
    "git": ("cargo",),
    ".package-cache": ("cargo",),
    ".package-cache-mutate": ("cargo",),
    "dconf": ("gsettings",),
}
_EMPTY_FILES = (".package-cache", ".package-cache-mutate", "ignore")
_AGENTS = frozenset(("claude", "codex"))
# Else it tries at each start to add a launcher to the desktop, which no session may do.
_CLAUDE_SETTINGS = b'{\n  "disableDeepLinkRegistration": "disable"\n}\n'


def provision(policy: Policy, environment: Mapping[str, str], uid: int) -> list[str]:
    """Returns lines for the user, if there was anything to do. What cannot be made is left to a denial."""
    made = [need.path for need in _needs(policy, environment) if _make(need, uid)]
    shown = ", ".join(
        "~" + each[len(policy.home) :] if is_within(each, policy.home) else each for each in made
    )
    lines = [f"made for the presets: {shown}"] if made else []
    if "claude" in policy.presets and "CLAUDE_CONFIG_DIR" not in environment:
        lines += _carry_claude_state(policy, uid)
    return lines


def _needs(policy: Policy, environment: Mapping[str, str]) -> Iterator[_Need]:
    def of_presets(flag: str, paths: tuple[str, ...]) -> Iterator[str]:
        return (path for path in paths if policy.sources.get(f"{flag} {path}", "").startswith("preset "))

    for path in of_presets("allow-write", policy.allow_write):
        name = os.path.basename(path)
        if not os.path.lexists(path) and (name not in _TOOLS or _has_any(_TOOLS[name], environment)):
            yield _Need(path, b"" if name in _EMPTY_FILES else None)
    for pattern in of_presets("deny-write", policy.deny_write):
        if pattern.endswith("/settings.json"):
            yield _Need(globs.split(pattern)[0], _CLAUDE_SETTINGS)
    if "claude" in policy.presets:
        # Its sandbox makes this folder only to close it.
        anchors = Anchors(policy.home, policy.cwd, environment)
        ((folder, rest),) = expand("${XDG_CONFIG_HOME:-~/.config}/anthropic", anchors)
        yield _Need(os.path.join(folder, rest.lstrip("/")))
    if not _AGENTS.isdisjoint(policy.presets):
        for folder in (*(f"{root}/.git" for root in policy.roots), *policy.git_folders):
            if os.path.isfile(f"{folder}/HEAD") and not os.path.islink(folder):
                yield _Need(f"{folder}/hooks")


def _has_any(programs: tuple[str, ...], environment: Mapping[str, str]) -> bool:
    folders = environment.get("PATH", "").split(":")
    return any(os.path.isfile(os.path.join(folder, name)) for name in programs for folder in folders)


def _make(need: _Need, uid: int) -> bool:
    """Only in a folder of the owner's, since under --user the home folder is still the caller's."""
    if os.path.lexists(need.path):
        return False
    above = list(ancestors(need.path))
    absent = [folder for folder in above if not os.path.lexists(folder)]
    with suppress(OSError):
        if os.stat(above[len(absent)]).st_uid != uid:
            return False
        for folder in reversed(absent):
            os.makedirs(folder, 0o700, exist_ok=True)
        if need.content is None:
            os.mkdir(need.path, 0o755 if need.path.endswith("/hooks") else 0o700)
            return True
        descriptor = os.open(need.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            write_all(descriptor, need.content)
        finally:
            os.close(descriptor)
        return True
    return False


def _carry_claude_state(policy: Policy, uid: int) -> list[str]:
    from fumehood.enforce.resolve.claude_state import STATE_FILE, carry_over

    original, folder = os.path.join(policy.home, STATE_FILE), policy.env_defaults["CLAUDE_CONFIG_DIR"]
    if not os.path.exists(original) or not Rules(policy).allows("read", os.path.realpath(original)):
        return []
    copy = os.path.join(folder, STATE_FILE)
    try:
        if os.stat(folder).st_uid == uid and carry_over(original, folder):
            return [f"carried ~/{STATE_FILE} over to {copy}, which Claude Code uses in a session"]
    except (OSError, ValueError, RecursionError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return [f"could not carry ~/{STATE_FILE} over to {copy}: {reason}"]
    return []
