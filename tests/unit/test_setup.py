"""`fumehood setup`, on settings such as people have. tests/agents shows that the agents obey them."""

import json
import os
import subprocess
import tomllib

import pytest

from fumehood.cli.agent.setup import json_text
from fumehood.enforce.resolve.state_file import carry_over
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native
THEIR_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint 'é"}]}
LIVED_IN = {
    "claude": {
        ".claude/settings.json": json.dumps(
            {"hooks": {"PreToolUse": [THEIR_HOOK]}, "permissions": {"allow": ["Read"]}}, indent=4
        ),
        ".claude.json": '{"numStartups":3,"cost":1.10,"mcpServers":{"db":{"command":"db"}}}',
    },
    "codex": {
        ".codex/config.toml": "# Mine.\nmodel = \"x\"  # why\n\n[mcp_servers.db]\ncommand = 'db'\n\n"
        '# Looks.\n[tui]\ntheme = "dark"\n# The end.\n',
        ".codex/hooks.json": json.dumps({"hooks": {"PostToolUse": [THEIR_HOOK]}}, indent="\t") + "\n",
    },
    "gemini": {".gemini/settings.json": '\ufeff{\r\n  // Mine.\r\n  "ui": {"theme": "é"} /* why */\r\n}\r\n'},
    "copilot": {".copilot/mcp-config.json": '{\n  "mcpServers": {}\n}\n'},
    "opencode": {".config/opencode/opencode.jsonc": '{\n  "mcp": {\n    "db": {}, // why\n  },\n}\n'},
    "hermes": {
        ".hermes/config.yaml": "# Mine.\nmodel: 'x'  # why\nplugins:\n  enabled:\n  - mine\n\n# Looks.\n"
        "display:\n  skin: null\n  bell: off\n# The end.\n"
    },
}


class Home:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
        return path

    def files(self):
        paths = filter(os.path.isfile, self.folder.rglob("*"))
        return {
            str(path.relative_to(self.folder)): path.read_bytes().decode(errors="surrogateescape")
            for path in paths
        }

    def setup(self, *arguments, status=0, program=FUMEHOOD, **variables):
        environment = {"HOME": str(self.folder), **variables}
        done = subprocess.run([program, "setup", *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == status and "internal error" not in done.stderr, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return Home(tmp_path / "home")


@pytest.mark.parametrize("agent", LIVED_IN)
def test_a_repeat_changes_nothing_and_removal_gives_back_each_byte(home, agent):
    paths = [home.write(name, text) for name, text in LIVED_IN[agent].items()]
    for path in paths:
        path.chmod(0o640)
    home.setup(agent)
    installed = home.files()
    assert all(installed[name] != text for name, text in LIVED_IN[agent].items())
    assert "already" in home.setup(agent) and home.files() == installed
    home.setup(agent, "--remove")
    assert home.files() == LIVED_IN[agent] and {path.stat().st_mode & 0o777 for path in paths} == {0o640}


@pytest.mark.parametrize(
    ("agent", "name", "later"),
    [
        ("codex", ".codex/config.toml", '# Since.\n[projects."/a"]\ntrust_level = "trusted"\n'),
        ("hermes", ".hermes/config.yaml", "# Since.\nagent:\n  max_turns: 9\n"),
    ],
)
def test_what_was_written_below_it_since_outlasts_removal(home, agent, name, later):
    home.setup(agent)
    home.write(name, f"{home.files()[name]}\n{later}")
    home.setup(agent, "--remove")
    assert home.files()[name].lstrip() == later


def test_a_dry_run_and_a_needless_removal_make_nothing(home):
    assert "config.toml: would put in" in home.setup("codex", "--dry-run")
    assert "not set up" in home.setup("claude", "--remove") and not any(home.folder.iterdir())


@pytest.mark.parametrize(
    ("agent", "variable", "name"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("codex", "CODEX_HOME", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("copilot", "COPILOT_HOME", "hooks/fumehood.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/plugins/fumehood.js"),
        ("hermes", "HERMES_HOME", "config.yaml"),
    ],
)
def test_an_agents_variable_moves_all_of_it(home, agent, variable, name):
    home.setup(agent, **{variable: str(home.folder / "moved")})
    assert os.listdir(home.folder) == ["moved"] and FUMEHOOD in home.files()[f"moved/{name}"]


def test_a_link_into_dotfiles_stays_a_link(home):
    target, link = home.write("dotfiles/gemini.json", "{}\n"), home.folder / ".gemini/settings.json"
    link.parent.mkdir()
    link.symlink_to("../dotfiles/gemini.json")
    assert str(target) in home.setup("gemini")
    assert link.is_symlink() and "AfterTool" in json.loads(target.read_text())["hooks"]


@pytest.mark.parametrize(
    ("agent", "name", "text", "cause"),
    [
        ("claude", ".claude.json", '{"cut', "not valid JSON"),
        ("claude", ".claude/settings.json", '{"hooks": []}', "`hooks` that is not a table"),
        ("gemini", ".gemini/settings.json", '{"a": "\udcff"}', "not UTF-8"),
        ("codex", ".codex/config.toml", '[mcp_servers.fumehood]\ncommand = "mine"', "runs something else"),
        ("opencode", ".config/opencode/plugins/fumehood.js", "mine", "not written by Fumehood"),
        ("hermes", ".hermes/config.yaml", "a: [\n", "not valid YAML"),
        ("hermes", ".hermes/config.yaml", "a: &x [b]\nplugins: {enabled: *x}\n", "would lose"),
    ],
)
def test_what_cannot_be_edited_is_refused_before_any_file_changes(home, agent, name, text, cause):
    home.write(name, text)
    assert cause in home.setup(agent, status=2) and home.files() == {name: text}


@pytest.mark.parametrize("cause", ["read-only", "another name", "broken link"])
def test_a_file_that_saving_would_harm_is_refused(home, cause):
    path = home.write(".claude.json", "{}")
    if cause == "read-only":
        path.chmod(0o444)
    elif cause == "another name":
        os.link(path, home.folder / "twin")
    else:
        (home.folder / ".claude").symlink_to("gone")
    before = home.files()
    assert cause in home.setup("claude", status=2) and home.files() == before


def test_a_moved_installation_is_followed_and_cannot_block_a_call_once_gone(home, tmp_path):
    ours = {"type": "command", "command": "fumehood hook gemini", "timeout": 9}
    theirs = THEIR_HOOK["hooks"][0]
    path = home.write(
        ".gemini/settings.json", json.dumps({"hooks": {"AfterTool": [{"hooks": [ours, theirs]}]}})
    )
    (moved := tmp_path / "it's $here/fumehood").parent.mkdir()
    moved.symlink_to(FUMEHOOD)
    home.setup("gemini", program=moved)
    settings = json_text.parse(path.read_text())
    ((mended, kept),) = (group["hooks"] for group in settings["hooks"]["AfterTool"])
    assert (mended["timeout"], kept, settings["mcpServers"]["fumehood"]["command"]) == (9, theirs, str(moved))
    hook = {"args": mended["command"], "shell": True, "input": b"{}", "capture_output": True, "check": True}
    assert not subprocess.run(**hook).stderr
    moved.unlink()
    assert b"not found" in subprocess.run(**hook).stderr
    home.setup("gemini", "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"AfterTool": [{"hooks": [theirs]}]}}


def test_codex_trusts_only_this_hook_and_the_users_own_keep_their_numbers(home):
    path = home.write(".codex/hooks.json", json.dumps({"hooks": {"PostToolUse": [THEIR_HOOK]}}))
    home.setup("codex")
    trusted = tomllib.loads(home.files()[".codex/config.toml"])["hooks"]["state"]
    assert [key for key in trusted if "post_tool_use" in key] == [f"{path}:post_tool_use:1:0"]
    path.write_text(json_text.put(path.read_text(), ["hooks", "PostToolUse", 2], THEIR_HOOK))
    home.setup("codex", "--remove")
    assert json.loads(path.read_text()) == {"hooks": {"PostToolUse": [THEIR_HOOK, {"hooks": []}, THEIR_HOOK]}}
    assert home.files()[".codex/config.toml"] == ""


def test_codex_gets_the_hook_where_its_others_are(home):
    text = '[[hooks.PreToolUse]]\n[[hooks.PreToolUse.hooks]]\ntype = "command"\ncommand = "lint"\n'
    path = home.write(".codex/config.toml", text)
    home.setup("codex")
    assert len(tomllib.loads(path.read_text())["hooks"]["PreToolUse"]) == 2
    home.setup("codex", "--remove")
    assert home.files() == {".codex/config.toml": text}


def test_claudes_server_comes_and_goes_in_the_sessions_copy_and_spares_their_own(home):
    original, copy = (
        home.folder / ".claude.json",
        home.write(".claude/.claude.json", '{"mcpServers": {"db": {}}}'),
    )
    for flags, servers in (((), {"db", "fumehood"}), (("--remove",), {"db"})):
        home.setup("claude", *flags)
        carry_over(str(original), str(copy))
        assert json.loads(copy.read_text())["mcpServers"].keys() == servers


def test_hermes_is_set_up_in_its_active_profile(home):
    home.write(".hermes/active_profile", "work\n")
    home.setup("hermes")
    home.write(".hermes/profiles/work/plugins/fumehood/__pycache__/a.pyc", "")
    assert "fumehood" in home.files()[".hermes/profiles/work/config.yaml"]
    home.setup("hermes", "--remove")
    assert home.files() == {".hermes/active_profile": "work\n", ".hermes/profiles/work/config.yaml": ""}
