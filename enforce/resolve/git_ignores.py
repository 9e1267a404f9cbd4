"""Which hidden files git would stumble over, since it neither tracks nor ignores them. It runs no git.

Call it with the file rights of the session's owner.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from fumehood.base.files import real_path
from fumehood.base.paths import ancestors, is_within, parent
from fumehood.enforce.resolve import git, git_config
from fumehood.policy.rules import Rank, Rules

SETTINGS_VARIABLE = "GIT_CONFIG_PARAMETERS"  # what `git -c` hands to its children


class Exclusion(NamedTuple):
    top: str  # of the repository
    git_folder: str
    paths: list[str]
    users_own: str  # the patterns of the user's core.excludesFile, which ours takes the place of
    obstacle: str | None = None  # why git cannot be told to pass over `paths`


def denied_paths(rules: Rules, matches: Iterable[str], *, hidden: bool) -> dict[str, list[str]]:
    """Those in the roots that are there now, by their repository's top folder."""
    named = (rule.path for rule in rules.all if rule.rank == Rank.DENY and not rule.glob)
    top_level = cache(git.top_level)
    found: dict[str, list[str]] = {}
    for path in sorted({*named, *matches}):
        if "/.git/" in f"{path}/" or not any(is_within(path, root) for root in rules.policy.roots):
            continue
        rule = rules.decide("read" if hidden else "write", path)
        is_meant = rule.rank == Rank.DENY and rule.hides == hidden and os.path.lexists(path)
        if is_meant and (top := top_level(parent(path))):
            found.setdefault(top, []).append(path)
    return found


def exclusions(rules: Rules, matches: Iterable[str], environment: Mapping[str, str]) -> Iterator[Exclusion]:
    files = _GitFiles(rules, environment)
    for top, hidden in denied_paths(rules, matches, hidden=True).items():
        if not (folder := git.git_folder(top)):
            continue
        common, tracked = git.common_folder(folder), git.tracked(top, hidden)
        users_own, obstacle = files.users_patterns(f"{common}/config")
        if SETTINGS_VARIABLE in environment:
            obstacle = f"{SETTINGS_VARIABLE} is set"
        passed_over: list[str] = []
        shown: list[str] = []
        excludes = files.read(f"{common}/info/exclude")
        for path in hidden:
            if path not in tracked and not files.is_ignored(path, top, excludes, users_own):
                # Ours is the weakest list, so one of the repository's can take a name back.
                (shown if files.is_ignored(path, top, excludes) is False else passed_over).append(path)
        if passed_over:
            yield Exclusion(top, folder, passed_over, users_own, obstacle)
        if shown:
            yield Exclusion(top, folder, shown, users_own, "a line with ! keeps it from being ignored")


class ReadableFiles:
    """What is read may be copied into the session, so any file that the session may not read is empty."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self.read = cache(self._read)

    def _read(self, path: str) -> str:
        real, policy = real_path(path), self._rules.policy
        if not real or not self._rules.allows("read", real) or not os.path.isfile(real):
            return ""
        if any(is_within(real, folder) for folder in policy.kernel_folders):
            return ""
        flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW | os.O_NOCTTY
        with suppress(OSError), open(os.open(real, flags), "rb") as file:
            # Another session may have put a link on the way meanwhile.
            if os.readlink(f"/proc/self/fd/{file.fileno()}") == real:
                return os.fsdecode(file.read(git_config.MAX_FILE)).replace("\0", "").removeprefix("\ufeff")
        return ""


class _GitFiles(ReadableFiles):
    def __init__(self, rules: Rules, environment: Mapping[str, str]) -> None:
        super().__init__(rules)
        self._environment = environment

    def _excludes_files(self, config: str) -> list[git_config.Setting]:
        found = git_config.settings(config, self._rules.policy.home, self.read)
        return [each for each in found if each.key == "core.excludesfile"]

    def users_patterns(self, repository_config: str) -> tuple[str, str | None]:
        """Or else why they are unknown. No path is taken from a config that a session can write."""
        given, home = self._environment.get, self._rules.policy.home
        folder = given("XDG_CONFIG_HOME") or f"{home}/.config"
        system = [] if given("GIT_CONFIG_NOSYSTEM") else [given("GIT_CONFIG_SYSTEM") or "/etc/gitconfig"]
        configs = (*system, *git_config.users_configs(home, self._environment))
        values = [each for config in configs for each in self._excludes_files(config)]
        _, path, is_conditional = values[-1] if values else ("", f"{folder}/git/ignore", False)
        if self._excludes_files(repository_config):
            return "", "the repository sets core.excludesFile"
        if is_conditional or (path and not path.startswith("/")):
            return "", "your core.excludesFile differs from one repository to the next"
        return self.read(path), None

    def is_ignored(self, path: str, top: str, *weaker: str) -> bool | None:
        """By the .gitignore files, and then by the `weaker` lists. None if no line speaks of it."""
        folders = [each for each in ancestors(path) if is_within(each, top)]
        verdict = None
        for depth, step in enumerate([*reversed(folders[:-1]), path], 1):
            lists = [(each, self.read(f"{each}/.gitignore")) for each in folders[-depth:]]
            lists += ((top, text) for text in weaker)
            is_folder = step != path or os.path.isdir(path)
            verdicts = (_verdict(text, os.path.relpath(step, start), is_folder) for start, text in lists)
            if verdict := next((each for each in verdicts if each is not None), None):
                break
        return verdict


def _verdict(patterns: str, path: str, is_folder: bool) -> bool | None:
    """Of the last line that matches."""
    names = path.split("/")
    for line in reversed(patterns.splitlines()):
        pattern = line.rstrip(" ").removeprefix("!")
        if not pattern or line.startswith("#") or (pattern.endswith("/") and not is_folder):
            continue
        parts = pattern.removesuffix("/").split("/")
        if _matches(parts[parts[0] == "" :], names) if parts[1:] else _matches(parts, names[-1:]):
            return not line.startswith("!")
    return None


def _matches(parts: list[str], names: list[str]) -> bool:
    reached = {0}  # how many names the parts so far may have taken
    for number, part in enumerate(parts, 1):
        if part == "**":
            least = min(reached, default=len(names) + 1) + (number == len(parts))
            reached = set(range(least, len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _is_named(names[at], part)}
    return len(names) in reached


def _is_named(name: str, pattern: str) -> bool:
    # Most lines fail here, and are spared the making of a regular expression.
    if not re.search(r"[][?\\]", pattern):
        pieces = pattern.split("*")
        if not pieces[1:] or not all(piece in name for piece in pieces):
            return name == pattern
    escaped = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], pattern)
    return fnmatchcase(name, escaped.replace("[^", "[!"))
