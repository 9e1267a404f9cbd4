"""How each real agent is pointed at the mock model, and what its tools are called."""

import json

from tests.agents.mock_model import PROMPT, Call
from tests.guests.kernels import dev_dir
from tests.lab import SYSTEM_PATH

PROGRAMS = dev_dir() / "agents/bin"
DUMMY_KEY = "dummy-key-of-the-mock-model"
_COMMON = {"PATH": f"{PROGRAMS}:{SYSTEM_PATH}", "SHELL": "/bin/bash"}


class Claude:
    name = "claude"

    def environment(self, model):
        return _COMMON | {
            "ANTHROPIC_BASE_URL": f"http://{model.address}",
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }

    def interactive(self, model, sandbox):
        settings = {"sandbox": {"enabled": sandbox, "failIfUnavailable": True}}
        permissions = ("--allowedTools", "Bash,Read,Edit,Write", "--permission-mode", "default")
        return ["claude", *permissions, "--settings", json.dumps(settings)]

    def one_turn(self, model, sandbox):
        return [*self.interactive(model, sandbox), "-p", PROMPT]

    def shell(self, script):
        return [Call("Bash", {"command": script})]

    def edit(self, path, old, new):
        change = {"file_path": str(path), "old_string": old, "new_string": new}
        return [Call("Read", {"file_path": str(path)}), Call("Edit", change)]

    def mcp(self, tool, **arguments):
        return [Call(f"mcp__fumehood__{tool}", arguments)]


class Codex:
    name = "codex"

    def environment(self, model):
        return _COMMON | {"OPENAI_API_KEY": DUMMY_KEY}

    def settings(self, model, sandbox):
        """As lines of TOML."""
        settings = {
            "model_provider": "mock",
            "model_providers.mock.name": "mock",
            "model_providers.mock.base_url": f"http://{model.address}/v1",
            "model_providers.mock.env_key": "OPENAI_API_KEY",
            "model_providers.mock.wire_api": "responses",
            # Or it would try to fetch their catalogue.
            "features.plugins": False,
            "analytics.enabled": False,
            "check_for_update_on_startup": False,
            "approval_policy": "never",
            "sandbox_mode": "workspace-write" if sandbox else "danger-full-access",
        }
        return [f"{key}={json.dumps(value)}" for key, value in settings.items()]

    def interactive(self, model, sandbox):
        return ["codex", *(f"--config={line}" for line in self.settings(model, sandbox))]

    def one_turn(self, model, sandbox):
        return [*self.interactive(model, sandbox), "exec", PROMPT]

    def shell(self, script):
        return self._through_code("exec_command", {"cmd": script, "yield_time_ms": 30_000})

    def edit(self, path, old, new):
        lines = ("*** Begin Patch", f"*** Update File: {path}", "@@", f"-{old}", f"+{new}", "*** End Patch")
        return self._through_code("apply_patch", "\n".join(lines))

    def mcp(self, tool, **arguments):
        return self._through_code(f"mcp__fumehood__{tool}", arguments)

    def _through_code(self, tool, argument):
        """Its default model has one tool, which runs JavaScript that calls the others."""
        code = f"const result = await tools.{tool}({json.dumps(argument)}); text(result.output ?? result)"
        return [Call("exec", f'// @exec: {{"yield_time_ms": 300000}}\n{code}')]


AGENTS = (Claude(), Codex())
