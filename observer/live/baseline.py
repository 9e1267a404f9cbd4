"""What is noted at the start about the few files that matter most. It needs the owner's file rights."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from fumehood.base.files import real_path
from fumehood.observer.live.core_dumps import core_pattern
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.policy.model import Policy

if TYPE_CHECKING:
    from fumehood.observer.events import LinkedFile, NetChange


# A root may hold a million names, so these are asked for one by one.
_FILES = """.envrc .envrc.local .mcp.json .claude.json .gitconfig .gitlab-ci.yml .pre-commit-config.yaml
    .git/config .bashrc .bash_profile .profile .zshrc .zshenv mise.toml .mise.toml"""
_FOLDERS = """.git/hooks .husky .githooks .claude .claude/hooks .claude/commands .claude/agents .claude/skills
    .codex .cursor .gemini .vscode .devcontainer .github .github/workflows
    .agents .copilot .hermes .opencode"""
# Tools save these whole, even if nothing in them changes.
_SETTINGS = """.git/config.worktree .gitmodules .claude/settings.json .claude/settings.local.json
    .codex/config.toml .vscode/settings.json"""
_MOST_IN_A_FOLDER = 200
_MOST_BYTES = 256 << 10


def _candidates(policy: Policy) -> Iterator[str]:
    tops = [top.rstrip("/") for top in (*policy.roots, policy.home)]
    yield from (f"{top}/{name}" for top in tops for name in _FILES.split())
    folders = [f"{top}/{name}" for top in tops for name in _FOLDERS.split()]
    for folder in (*folders, *(f"{each}/hooks" for each in policy.git_folders)):
        with suppress(OSError), os.scandir(folder) as entries:
            yield folder
            yield from (entry.path for entry in islice(entries, _MOST_IN_A_FOLDER) if entry.is_symlink())


def linked_later(policy: Policy) -> list[LinkedFile]:
    """Each target, with the name by which programs outside reach it."""
    return [
        {"path": real_path(path) or path, "link": path}
        for path in dict.fromkeys(_candidates(policy))
        if os.path.islink(path) and runs_later(path)
    ]


def _state_of(path: str) -> tuple[int, bytes] | None:
    """The mode and the content of a small file."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
                return status.st_mode, file.read(_MOST_BYTES + 1)
    return None


class Baseline:
    """Stands in for a snapshot, so that a file which was saved unchanged raises no flag."""

    def __init__(self, policy: Policy) -> None:
        paths = [
            f"{root.rstrip('/')}/{name}" for root in policy.roots for name in f"{_FILES} {_SETTINGS}".split()
        ]
        paths += (f"{folder}/config" for folder in policy.git_folders)
        self._states = {path: state for path in paths if (state := _state_of(path))}
        cores = [
            os.path.join(folder, name) for folder in (*policy.roots, policy.cwd) if (name := core_pattern())
        ]
        self._existed = {path: os.path.lexists(path) for path in cores if "%" not in path}

    def existed(self, path: str) -> bool | None:
        return self._existed.get(path)

    def is_unchanged(self, change: NetChange) -> bool:
        before = self._states.get(change["path"])
        return change["change"] == "modified" and before is not None and before == _state_of(change["path"])
