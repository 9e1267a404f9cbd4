"""Finds what a session leaves in $TMPDIR and its private /tmp that a person may miss once they are removed.

No probe records writes there, so this goes by names, once the session's processes have ended.
It needs the file rights of the session's owner.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.policy.model import Policy, Scratch
from fumehood.policy.views import stand_ins

if TYPE_CHECKING:
    from fumehood.observer.events import DiscardedEntry

_MAX_NAMES, _MAX_DEPTH = 20_000, 12
_MAX_ENTRIES, _FEW = 100, 3
# At the top, the names under which agents and tools keep their scratch files.
_TOOLS_FOLDERS = r"claude(-\d+)?|(pytest-of-|hsperfdata_|jest_|torchinductor_).*|.*cache([-_].*)?"
_TOOLS_FILES = r"(claude|codex|gemini)-[\w-]+|cc\w{6}\.(s|res|le|ld)|gemini-client-error-.*"
_ANYWHERE = r"\..*|__pycache__|node_modules|.*\.(lock|pid|tmp|pyc|o)"
# Names from mktemp and its kin, or after a tool. Most of what lies there is scratch, so only documents count.
_LIKELY_SCRATCH = (
    r"(tmp\.\w{10}|tmp\w{8}|tmp-\d+-\w+)(\..*)?|go-(build|link)-?\d+|(rustc|cargo-install)\w{6}"
    r"|(claude|codex|gemini|copilot|opencode|aider|hermes|pip|uv|npm|yarn|pnpm|bun|deno|tsx|vitest"
    r"|playwright|puppeteer|vscode)([-_][\w-]*)?"
)
_DOCUMENTS = (
    *(".md", ".pdf", ".html", ".csv", ".xlsx", ".docx", ".pptx", ".ipynb"),
    *(".png", ".jpg", ".svg", ".patch", ".diff", ".zip", ".tar.gz"),
)


class _Walk:
    def __init__(self) -> None:
        self._names_left = _MAX_NAMES

    def names(self, folder: int) -> list[str]:
        names = []
        with suppress(OSError), os.scandir(folder) as entries:
            while self._names_left and (entry := next(entries, None)):
                self._names_left -= 1
                names.append(entry.name)
        return sorted(name for name in names if not re.fullmatch(_ANYWHERE, name, re.DOTALL))

    def files(self, folder: int, name: str, depth: int = 0) -> Iterator[tuple[str, int]]:
        """At or beneath a name, each with its size."""
        with suppress(OSError):
            status = os.lstat(name, dir_fd=folder)
            is_file = stat.S_ISREG(status.st_mode)
            if not depth and re.fullmatch(_TOOLS_FILES if is_file else _TOOLS_FOLDERS, name):
                return
            if is_file and status.st_size:
                yield name, status.st_size
            elif stat.S_ISDIR(status.st_mode) and depth < _MAX_DEPTH:
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                try:
                    for each in self.names(inner):
                        for path, size in self.files(inner, each, depth + 1):
                            yield f"{name}/{path}", size
                finally:
                    os.close(inner)


def _entries(place: str, folder: int) -> Iterator[DiscardedEntry]:
    walk = _Walk()
    for name in walk.names(folder):
        files = list(walk.files(folder, name))
        if re.fullmatch(_LIKELY_SCRATCH, name):
            files = [(path, size) for path, size in files if path.lower().endswith(_DOCUMENTS)]
        if len(files) > _FEW:
            size = sum(size for _, size in files)
            yield {"path": f"{place}/{name}", "type": "folder", "files": len(files), "bytes": size}
        else:
            for path, size in files:
                yield {"path": f"{place}/{path}", "type": "file", "files": 1, "bytes": size}


def find_discarded(policy: Policy) -> Iterator[DiscardedEntry]:
    temporary = Scratch(policy.scratch or "").temporary
    for place, on_host in (("/tmp", stand_ins(policy).get("/tmp")), (temporary, temporary)):
        entries: list[DiscardedEntry] = []
        with suppress(OSError):
            folder = os.open(on_host or "", os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                entries += _entries(place, folder)
            finally:
                os.close(folder)
        # Single files first: they are the likeliest to have been meant for someone.
        entries.sort(key=lambda entry: entry["type"] != "file")
        yield from entries[:_MAX_ENTRIES]
        if rest := entries[_MAX_ENTRIES:]:
            files, size = sum(each["files"] for each in rest), sum(each["bytes"] for each in rest)
            yield {"path": place, "type": "folder", "files": files, "bytes": size}
