"""Finds where the files that run later really lie, if they are symlinks. It needs the owner's file rights."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from fumehood.observer.receipt.runs_later import runs_later
from fumehood.policy.model import Policy

if TYPE_CHECKING:
    from fumehood.observer.events import LinkedFile


# A root may hold a million names, so these are asked for one by one.
_FILES = """.envrc .envrc.local .mcp.json .claude.json .gitconfig .gitlab-ci.yml .pre-commit-config.yaml
    .git/config .bashrc .bash_profile .profile .zshrc .zshenv mise.toml .mise.toml"""
_FOLDERS = """.git/hooks .husky .githooks .claude .claude/hooks .claude/commands .claude/agents .claude/skills
    .codex .cursor .gemini .vscode .devcontainer .github .github/workflows"""
_MOST_IN_A_FOLDER = 200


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
        {"path": os.path.realpath(path), "link": path}
        for path in dict.fromkeys(_candidates(policy))
        if os.path.islink(path) and runs_later(path)
    ]
