"""Files that a program outside the session will one day run or obey. A change to one is flagged.

A folder's own name counts, since a link in its place brings in all that it would hold.
"""

import re
from functools import cache
from typing import TYPE_CHECKING

from fumehood.base.paths import lineage, rebase

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Header, NetChange


def _folder(name: str, *inside: str) -> str:
    """Without `inside`, all that it holds."""
    return rf"{name}(?:/(?:{'|'.join(inside) or '.+'}))?"


# A repository's own folder, or one that it keeps for a worktree or a submodule. No branch's name counts.
_GIT = r"[^/]*\.git/(?:worktrees/[^/]+/)?(?:modules/(?:(?!refs/(?:heads|tags|remotes)/)[^/]+/)+)?"
_OPENCODE_FOLDERS = "(?:agent|command|plugin|skill|tool)s?"

_KINDS = {
    "git hook": (
        rf"{_GIT}hooks(?:/.*(?<!\.sample))?",
        _folder(r"\.(?:husky|githooks|lefthook)"),
        r"\.pre-commit-config\.ya?ml",
        r"\.?lefthook(?:-local)?\.(?:ya?ml|toml|json)",
    ),
    "git config": (
        r"\.git(?:config|modules)?",
        rf"{_GIT}(?:config|config\.worktree|commondir|info/attributes)",
        r"\.config/git/(?:config|attributes)",
    ),
    "agent settings": (
        _folder(
            r"\.claude",
            r"(?:settings[^/]*|launch|scheduled_tasks|\.config)\.json",
            _folder("(?:hooks|commands|agents|skills)"),
            r"plugins/(?:installed_plugins\.json|cache/.+/hooks/.+)",
        ),
        _folder(
            r"\.codex", r"(?:[^/]+\.)?config\.toml", r"hooks\.json", r"\.env", _folder("(?:hooks|rules)")
        ),
        _folder(r"\.cursor", r"(?:mcp|hooks|cli|environment)\.json"),
        _folder(
            r"\.gemini",
            r"(?:settings|trustedFolders|trusted_hooks)\.json",
            r"\.env",
            _folder("(?:agents|commands|extensions|hooks|policies|skills)"),
        ),
        _folder(
            r"\.copilot",
            r"(?:settings|providers|(?:mcp-|lsp-|permissions-)?config)\.json",
            _folder("(?:agents|extensions|hooks|installed-plugins|skills)"),
        ),
        r"\.github/(?:mcp|lsp)\.json",
        _folder(r"\.github/(?:agents|copilot|extensions|hooks|skills)"),
        _folder(r"\.(?:config/)?opencode", r"(?:config|tui)\.jsonc?", _folder(_OPENCODE_FOLDERS)),
        _folder(
            r"\.hermes(?:/profiles/[^/]+)?",
            r"config\.yaml|\.env|active_profile|cron/jobs\.json",
            "(?:hooks|skills)/[^.].*",
            _folder("(?:plugins|scripts)"),
        ),
        _folder(r"\.agents", _folder("(?:plugins|skills)")),
        r"\.(?:claude|mcp)\.json",
        r"\.aider(?:\.conf\.yml|\.model\.settings\.yml|/oauth-keys\.env)",
        r"opencode\.jsonc?",
    ),
    "agent program": (
        r"\.codex/packages/[^/]+/(?:current|releases/[^/]+/bin/[^/]+)",
        r"\.(?:gemini(?:/tmp)?|hermes|opencode|cache/opencode)/bin/.+",
        r"\.(?:cache/)?copilot/pkg/.+",
        r"\.(?:cache/opencode/packages|(?:config/)?opencode/node_modules)/.+\.[cm]?[jt]s",
        _folder(r"\.hermes/(?:hermes-agent|node)"),
    ),
    "editor tasks": (
        _folder(r"\.vscode", r"(?:tasks|settings|launch|mcp)\.json"),
        _folder(r"\.zed", r"(?:tasks|settings|debug)\.json"),
        _folder(r"\.idea", r"(?:workspace|watcherTasks|startup)\.xml", _folder("runConfigurations")),
        _folder(r"\.devcontainer"),
        r"\.devcontainer\.json",
        r"[^/]+\.code-workspace",
        r"\.(?:exrc|nvimrc|vimrc|nvim\.lua|dir-locals\.el)",
    ),
    "shell set-up": (
        r"\.envrc(?:\.local)?",
        r"\.?mise(?:\.local)?\.toml",
        r"\.(?:profile|bashrc|bash_(?:profile|login|logout|aliases)|zshrc|zshenv|zprofile|zlogin)",
        r"\.config/(?:fish/(?:config\.fish|conf\.d/.+)|direnv/.+)",
    ),
    "CI workflow": (
        _folder(r"\.(?:github|gitea|forgejo)", _folder("(?:workflows|actions)")),
        _folder(r"\.(?:circleci|buildkite|woodpecker|gitlab/ci)"),
        r"(?:\.gitlab-ci|\.travis|\.drone|\.woodpecker|\.?azure-pipelines|bitbucket-pipelines)\.ya?ml",
        "Jenkinsfile",
    ),
}
# Most paths have none of these, so they skip the patterns.
_MARKS = ("/.", ".git/", "lefthook", "opencode.", ".code-workspace", "mise.", "-pipelines.", "Jenkinsfile")


def may_run_later(text: str) -> bool:
    """A quick test of a path, or of any text that holds one."""
    for mark in _MARKS:  # noqa: SIM110 - half the time of `any`
        if mark in text:
            return True
    return False


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {kind: re.compile(rf"/(?:{'|'.join(each)})\Z", re.DOTALL) for kind, each in _KINDS.items()}


def runs_later(path: str) -> str | None:
    """The kind of a file or a link, if it is one of these."""
    if not may_run_later(path):
        return None
    # uv puts an empty one in its cache, so that a build finds no repository above.
    if path.endswith("/.git") and re.search(r"/uv/[\w-]+-v\d+/\.git\Z", path):
        return None
    return next((kind for kind, pattern in _patterns().items() if pattern.search(path)), None)


class Flags:
    """Also knows the files that a session's header lists as reached through a symlink."""

    def __init__(self, header: "Header") -> None:
        self._links = {each["path"]: each["link"] for each in header.get("linked", ())}
        self.has_links = bool(self._links)

    def of_path(self, path: str) -> str | None:
        if (kind := runs_later(path)) or not self._links:
            return kind
        linked = (rebase(path, each, self._links[each]) for each in lineage(path) if each in self._links)
        return next(filter(None, map(runs_later, linked)), None)

    def of_change(self, change: "NetChange") -> str | None:
        return None if change["type"] == "folder" else self.of_path(change["path"])

    def of_event(self, event: "Event") -> str | None:
        """Before a session's end: whether this gives such a file other content."""
        match event["kind"]:
            case "write" | "map" | "rename" | "link":
                return self.of_path(event["path"])
            case "create" if event["type"] != "folder":
                return self.of_path(event["path"])
        return None
