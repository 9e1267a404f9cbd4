"""Files that a program outside the session will one day run or obey. A change to one is flagged."""

import re

_KINDS = {
    "git hook": r"\.git/(?:.+/)?hooks(?:/.*(?<!\.sample))?|\.husky/.+|\.pre-commit-config\.yaml",
    "git config": r"\.git|\.git/(?:.+/)?(?:config|config\.worktree|commondir)|\.gitconfig|\.gitmodules",
    "agent settings": r"\.claude/(?:settings[^/]*\.json|hooks/.+)|\.(?:claude|mcp)\.json"
    r"|\.codex/config\.toml",
    "editor tasks": r"\.vscode/(?:tasks|settings|launch|mcp)\.json|\.devcontainer/.+",
    "shell set-up": r"\.envrc|\.bashrc|\.bash_profile|\.profile|\.zshrc|\.zshenv",
    "CI workflow": r"\.github/workflows/.+|\.gitlab-ci\.yml|\.circleci/config\.yml",
}
_PATTERNS = {kind: re.compile(rf"/(?:{pattern})\Z", re.DOTALL) for kind, pattern in _KINDS.items()}


def runs_later(path: str) -> str | None:
    if "/." not in path:
        return None
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(path)), None)
