"""Which changes the receipt flags."""

import pytest

from fumehood.observer.receipt.runs_later import runs_later

EXAMPLES = {
    "git hook": """
        .git/hooks .git/hooks/pre-commit .git/hooks/pre-push.d/check .git/modules/third/lib/hooks/post-merge
        .git/modules/a/modules/b/hooks/update .git/worktrees/tree/modules/lib/hooks/update
        bare.git/hooks/update .husky .husky/pre-commit .githooks/pre-push .pre-commit-config.yaml lefthook.yml
    """,
    "git config": """
        .git sub/.git .git/config .git/config.worktree .git/commondir .git/worktrees/tree/config.worktree
        .git/modules/lib/config .git/info/attributes .gitmodules .gitconfig .config/git/config bare.git/config
    """,
    "agent settings": """
        .claude .claude.json .claude/.claude.json .claude/.config.json .claude/settings.json
        .claude/settings.local.json .claude/hooks .claude/hooks/stop.sh .claude/skills/deploy/SKILL.md
        .claude/commands/ship.md .claude/agents/tester.md .claude/plugins/installed_plugins.json .mcp.json
        .codex .codex/config.toml .codex/work.config.toml .codex/hooks.json .codex/rules/default.rules
        .codex/.env .cursor/mcp.json .gemini/settings.json .aider.conf.yml opencode.json
        .gemini/commands/ship.toml .gemini/extensions/a/gemini-extension.json .gemini/.env
        .agents/skills/a/run.sh .copilot/hooks/a.json .copilot/mcp-config.json .copilot/config.json
        .github/hooks/a.json .github/mcp.json .github/copilot/settings.json .opencode .opencode/plugins/a.js
        .opencode/tool/a.ts .opencode/opencode.jsonc .config/opencode/plugin/a.js .aider/oauth-keys.env
        .hermes/config.yaml .hermes/cron/jobs.json .hermes/plugins/a/__init__.py .hermes/skills/a/SKILL.md
        .hermes/profiles/work/config.yaml
    """,
    "agent program": """
        .codex/packages/daemon/current .codex/packages/daemon/releases/1.0/bin/codex .gemini/tmp/bin/rg
        .cache/copilot/pkg/linux-x64/9.0.0/index.js .opencode/bin/opencode .cache/opencode/bin/rg
        .cache/opencode/packages/a/node_modules/a/index.js .hermes/bin/tirith .hermes/hermes-agent/cli.py
    """,
    "editor tasks": """
        .vscode .vscode/tasks.json .vscode/settings.json .vscode/launch.json .vscode/mcp.json
        app.code-workspace .zed/tasks.json .idea/runConfigurations/run.xml .devcontainer/devcontainer.json
        .devcontainer.json .nvim.lua .dir-locals.el
    """,
    "shell set-up": ".envrc sub/.envrc mise.toml .bashrc .bash_profile .zprofile .config/fish/config.fish",
    "CI workflow": """
        .github .github/workflows .github/workflows/ci.yml .github/actions/build/action.yml .gitlab-ci.yml
        .gitlab/ci/test.yml .forgejo/workflows/ci.yml .circleci/config.yml .buildkite/pipeline.yml
        azure-pipelines.yml bitbucket-pipelines.yml Jenkinsfile
    """,
    None: """
        src/hooks/config hooks/pre-commit config .gitignore .git/index .git/HEAD .git/config.lock
        .git/hooks/pre-commit.sample .git/refs/heads/config .git/refs/heads/hooks/fix
        .git/logs/refs/remotes/origin/config .git/modules/lib/refs/heads/config .git/modules/lib/index
        .claude/projects/app/talk.jsonl .claude/backups/.claude.json.backup.1 .codex/history.jsonl
        .codex/skills/.system/docs/SKILL.md .vscode/extensions.json .github/CODEOWNERS .envrc.example
        my.envrc promise.toml settings.json docs/Jenkinsfile.md .gemini/tmp/app/chats/one.json
        .copilot/logs/a.log .opencode/.gitignore .cache/opencode/models.json .aider.chat.history.md
        .hermes/state.db .hermes/skills/.usage.json .hermes/profiles/work/logs/agent.log
    """,
}


@pytest.mark.parametrize("kind", EXAMPLES)
@pytest.mark.parametrize("root", ["", "/srv/app", "/home/u/.hidden/line\nbreak"])
def test_each_example_is_of_its_kind(kind, root):
    found = {name: runs_later(f"{root}/{name}") for name in EXAMPLES[kind].split()}
    assert found == dict.fromkeys(found, kind)


def test_a_newline_in_a_name_neither_hides_a_hook_nor_makes_one():
    assert runs_later("/app/.git/hooks/a\nb") == "git hook"
    assert runs_later("/app/.envrc\n") is None


def test_a_path_of_nested_repositories_is_read_to_its_end():
    deep = "/.git/modules" * 300
    assert (runs_later(f"{deep}/config"), runs_later(f"{deep}/index")) == ("git config", None)
