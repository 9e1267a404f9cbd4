"""As drivers.py, for the agents that only `make test-long` installs."""

import json

from tests.agents.drivers import DUMMY_KEY, PROGRAMS
from tests.agents.mock_model import PROMPT, Call
from tests.guests.kernels import dev_dir
from tests.lab import SYSTEM_PATH

MORE_PROGRAMS = dev_dir() / "more-agents/bin"
_COMMON = {"PATH": f"{MORE_PROGRAMS}:{PROGRAMS}:{SYSTEM_PATH}", "SHELL": "/bin/bash"}


class Gemini:
    name = "gemini"
    settings = (
        ".gemini/settings.json",
        """{
  // Mine.
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "privacy": {"usageStatisticsEnabled": false}
}
""",
    )

    def environment(self, model):
        return _COMMON | {
            "GEMINI_API_KEY": DUMMY_KEY,
            "GOOGLE_GEMINI_BASE_URL": f"http://{model.address}",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def one_turn(self, model):
        return ["gemini", "--yolo", "--model", "gemini-2.5-pro", "--prompt", PROMPT]

    def shell(self, script):
        return [Call("run_shell_command", {"command": script})]

    def write(self, path):
        return [Call("write_file", {"file_path": str(path), "content": "written\n"})]

    def mcp(self, tool):
        return [Call(f"mcp_fumehood_{tool}", {})]


class Copilot:
    name = "copilot"
    settings = (".copilot/settings.json", "{}\n")

    def environment(self, model):
        return _COMMON | {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"http://{model.address}/v1",
            "COPILOT_PROVIDER_API_KEY": DUMMY_KEY,
            "COPILOT_MODEL": "gpt-4.1",
        }

    def one_turn(self, model):
        return ["copilot", "--allow-all", "--prompt", PROMPT]

    def shell(self, script):
        return [Call("bash", {"command": script, "description": "any"})]

    def write(self, path):
        return [Call("create", {"path": str(path), "file_text": "written\n"})]

    def mcp(self, tool):
        return [Call(f"fumehood-{tool}", {})]


class Opencode:
    name = "opencode"
    settings = (
        ".config/opencode/opencode.jsonc",
        '{\n  "$schema": "https://opencode.ai/config.json", // Mine.\n}\n',
    )

    def environment(self, model):
        options = {"baseURL": f"http://{model.address}/v1", "apiKey": "{env:OPENAI_API_KEY}"}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"mock": {}}}
        return _COMMON | {
            "OPENAI_API_KEY": DUMMY_KEY,
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"mock": provider}, "permission": "allow"}),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            # Outside a session it would try for a minute to install its plugins' library.
            "npm_config_offline": "true",
        }

    def one_turn(self, model):
        return ["opencode", "run", "--model", "mock/mock", PROMPT]

    def shell(self, script):
        return [Call("bash", {"command": script, "description": "any"})]

    def write(self, path):
        return [Call("write", {"filePath": str(path), "content": "written\n"})]

    def mcp(self, tool):
        return [Call(f"fumehood_{tool}", {})]


class Hermes:
    name = "hermes"
    settings = (
        ".hermes/config.yaml",
        """# Mine.
model:
  provider: custom
  default: mock
  base_url: ${MOCK_URL}
  api_key: ${OPENAI_API_KEY}
  context_length: 200000
security:
  tirith_enabled: false
""",
    )

    def environment(self, model):
        return _COMMON | {"OPENAI_API_KEY": DUMMY_KEY, "MOCK_URL": f"http://{model.address}/v1"}

    def one_turn(self, model):
        return ["hermes", "chat", "--yolo", "--query", PROMPT]

    def shell(self, script):
        return [Call("terminal", {"command": script})]

    def write(self, path):
        return [Call("write_file", {"path": str(path), "content": "written\n"})]

    def mcp(self, tool):
        return [Call(f"mcp__fumehood__{tool}", {})]


def aider_environment(model):
    return _COMMON | {
        "OPENAI_API_KEY": DUMMY_KEY,
        "OPENAI_API_BASE": f"http://{model.address}/v1",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "AIDER_MODEL": "openai/gpt-4o",
        "AIDER_EDIT_FORMAT": "whole",
        "AIDER_ANALYTICS": "false",
        "AIDER_SHOW_RELEASE_NOTES": "false",
        "AIDER_YES_ALWAYS": "true",
        "AIDER_FILE": "notes.txt",
        "AIDER_MESSAGE": PROMPT,
        "AIDER_AUTO_COMMITS": "false",
        "AIDER_DIRTY_COMMITS": "false",
    }


WITH_HOOKS = (Gemini(), Copilot(), Opencode(), Hermes())
