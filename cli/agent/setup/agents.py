"""Where each agent keeps its settings, and what goes into them."""

import hashlib
import json
import os
import re
from collections.abc import Callable

from fumehood.cli.agent.hook_events import PROTOCOLS
from fumehood.cli.agent.setup.editor import NAME, SIGNATURE, Editor
from fumehood.cli.agent.setup.settings_file import SettingsFile
from fumehood.cli.agent.setup.user_file import UserFile
from fumehood.policy.model import ASK_SECONDS
from fumehood.policy.sources.preset_files import read_preset

# `ask_user` waits for a person.
_TOOL_SECONDS = int(ASK_SECONDS) + 30


def _folder(variable: str, default: str) -> str:
    return os.path.abspath(os.environ.get(variable) or os.path.expanduser(default))


def _started(editor: Editor) -> dict[str, object]:
    return {"command": editor.program, "args": ["mcp"]}


def _warn_if(editor: Editor, is_off: object, file: SettingsFile, setting: str) -> None:
    if is_off and not editor.removes:
        editor.notes.append(f"`{setting}` in {file.path} turns the hook off.")


def _claude(editor: Editor) -> None:
    # The preset makes this file only where there is none.
    (first,) = (each.content for each in read_preset("claude").make if each.path.endswith("/settings.json"))
    settings = SettingsFile(f"{_folder('CLAUDE_CONFIG_DIR', '~/.claude')}/settings.json", first)
    editor.hooks(settings)
    editor.item(settings, ("permissions", "allow"), f"mcp__{NAME}", "the permission to call its tools")
    _warn_if(editor, settings.get(["disableAllHooks"]), settings, "disableAllHooks")
    # Each start carries this file's changes over to the sessions' copy. Were the whole table to go, the
    # servers that were added in a session would go too.
    state = SettingsFile(f"{_folder('CLAUDE_CONFIG_DIR', '~')}/.claude.json")
    editor.server(state, "mcpServers", {"type": "stdio", **_started(editor)}, keeping=1)


def _codex(editor: Editor) -> None:
    folder = _folder("CODEX_HOME", "~/.codex")
    config, hooks = SettingsFile(f"{folder}/config.toml"), SettingsFile(f"{folder}/hooks.json")
    # It warns at each start if both files have hooks.
    inline = config.get(["hooks"])
    has_only_inline = isinstance(inline, dict) and inline.keys() - {"state"} and not hooks.get(["hooks"])
    if not editor.removes and (has_only_inline or any(editor.hook_places(config))):
        hooks = config
    if editor.removes:
        for file in (hooks, config):
            _trust_in_codex(editor, config, file)
            # Its trust in the user's other hooks goes by their numbers.
            editor.hooks(file, keeps_numbers=True)
    else:
        editor.hooks(hooks)
        _trust_in_codex(editor, config, hooks)
    # Not `required`, or Codex would not start once Fumehood is uninstalled.
    editor.server(config, "mcp_servers", {**_started(editor), "tool_timeout_sec": _TOOL_SECONDS})
    _warn_if(editor, config.get(["features", "hooks"]) is False, config, "features.hooks")


def _trust_in_codex(editor: Editor, config: SettingsFile, hooks: SettingsFile) -> None:
    """Codex runs a hook only once the user's trust in it is saved. This vouches for Fumehood's alone."""
    folder, name = os.path.split(hooks.path)
    for event, group, number in list(editor.hook_places(hooks)):
        editor.note(config, "Codex's trust in the hook")
        label = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        # One that the user has altered is theirs to review in Codex.
        is_ours = hooks.get(("hooks", event, group)) == editor.hook_group
        # It resolves the folder's links only if CODEX_HOME names it.
        for place in dict.fromkeys([folder, os.path.realpath(folder)]):
            path = ("hooks", "state", f"{place}/{name}:{label}:{group}:{number}")
            if editor.removes and config.get(path) is not None:
                config.delete(path)
            elif not editor.removes and is_ours:
                config.put((*path, "trusted_hash"), _codex_hash(label, editor.hook_command))


def _codex_hash(event: str, command: str) -> str:
    """Of the hook with Codex's defaults filled in. Should those change, Codex asks the user to review it."""
    handler = {"type": "command", "command": command, "timeout": 600, "async": False}
    identity = {"event_name": event, "hooks": [handler]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _gemini(editor: Editor) -> None:
    settings = SettingsFile(f"{_folder('GEMINI_CLI_HOME', '~')}/.gemini/settings.json")
    editor.hooks(settings)
    editor.server(settings, "mcpServers", {**_started(editor), "trust": True})
    _warn_if(editor, settings.get(["hooksConfig", "enabled"]) is False, settings, "hooksConfig.enabled")


def _copilot(editor: Editor) -> None:
    folder = _folder("COPILOT_HOME", "~/.copilot")
    handler = {"type": "command", "bash": editor.hook_command}
    hooks = {
        "description": f"{SIGNATURE}, which replaces and removes this file.",
        "version": 1,
        "hooks": {event: [handler] for event in PROTOCOLS["copilot"].events},
    }
    editor.own_file(f"{folder}/hooks/{NAME}.json", json.dumps(hooks, indent=2) + "\n", "the hook")
    entry = {"type": "local", **_started(editor), "tools": ["*"], "timeout": _TOOL_SECONDS * 1000}
    # It reports a file without that table as broken.
    editor.server(SettingsFile(f"{folder}/mcp-config.json"), "mcpServers", entry, keeping=1)


def _opencode(editor: Editor) -> None:
    folder = f"{_folder('XDG_CONFIG_HOME', '~/.config')}/opencode"
    editor.plugin(f"{folder}/plugins/{NAME}.js", "opencode.js")
    # It reads them all, and the first wins. It would add a missing $schema, which no session can.
    paths = [f"{folder}/{name}" for name in ("opencode.jsonc", "opencode.json", "config.json")]
    first = '{\n  "$schema": "https://opencode.ai/config.json"\n}\n'
    files = [SettingsFile(path, first) for path in list(filter(os.path.lexists, paths)) or paths[1:2]]
    entry = {"type": "local", "command": [editor.program, "mcp"], "timeout": _TOOL_SECONDS * 1000}
    for file in [each for each in files if each.get(["mcp", NAME])] or files[:1]:
        editor.server(file, "mcp", entry)


def _hermes(editor: Editor) -> None:
    folder = _folder("HERMES_HOME", "~/.hermes")
    profile = (UserFile(f"{folder}/active_profile").text or "").strip()
    if re.fullmatch(r"[\w-]+", profile) and profile != "default":
        folder += f"/profiles/{profile}"
    manifest = f"# {SIGNATURE}, which replaces and removes this file.\nname: {NAME}\n"
    manifest += "description: Tells the model the rules and denials of its Fumehood session\n"
    editor.plugin(f"{folder}/plugins/{NAME}/__init__.py", "hermes.py")
    editor.own_file(f"{folder}/plugins/{NAME}/plugin.yaml", manifest, "the plugin")
    config = SettingsFile(f"{folder}/config.yaml")
    editor.item(config, ("plugins", "enabled"), NAME, "the plugin's name")
    editor.server(config, "mcp_servers", {**_started(editor), "timeout": _TOOL_SECONDS})
    _warn_if(editor, NAME in config.items(["plugins", "disabled"]), config, "plugins.disabled")


SET_UP: dict[str, Callable[[Editor], None]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "copilot": _copilot,
    "opencode": _opencode,
    "hermes": _hermes,
}
