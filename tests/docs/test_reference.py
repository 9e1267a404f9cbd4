"""The reference has each command, flag, policy key and gap code that the product has, and no others."""

import ast
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.docs.manual import DOCS, PAGES, REPO, blocks, prose, sections
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native

COMMANDS, RULES, GAPS = (DOCS / f"reference/{name}.md" for name in ("commands", "policy", "gaps"))
NOT_THE_PRODUCT = ("tests", "demo", "benchmarks")
COMMON_FLAGS = {"--help", "--state-dir"}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def help_of(command):
    done = subprocess.run([FUMEHOOD, *command.split(), "--help"], capture_output=True, text=True, check=True)
    return done.stdout


def commands_under(command):
    return [f"{command} {name}".strip() for name in re.findall(r"^  (\w+)  ", help_of(command), re.MULTILINE)]


@pytest.fixture(scope="module")
def flags():
    """Those that each command's help lists."""
    commands = [each for each in (*commands_under(""), *commands_under("policy")) if each != "policy"]
    with ThreadPoolExecutor(2) as pool:
        helps = pool.map(help_of, commands)
    listed = (re.findall(r"^  (-.*?)(?:  |$)", text, re.MULTILINE) for text in helps)
    return {
        name: flags_in(" ".join(each)) - COMMON_FLAGS for name, each in zip(commands, listed, strict=True)
    }


def rule_column(index):
    """Of the tables that give each rule's flag and key."""
    tables = prose(RULES).partition("\n## The rules\n")[2].partition("\n## ")[0]
    return " ".join(line.split("|")[index] for line in tables.splitlines() if line.startswith("|"))


def test_each_command_has_an_entry(flags):
    assert sections(COMMANDS).keys() == flags.keys()


def test_each_flag_is_under_its_command_or_among_the_rules(flags):
    entries, rules = sections(COMMANDS), flags_in(rule_column(1))
    for command, actual in flags.items():
        entry = entries.get(command, "")
        assert actual - flags_in(entry) - (rules if "RULES" in entry else set()) == set(), command


def test_the_reference_names_no_flag_that_is_gone(flags):
    actual = {"--version", *COMMON_FLAGS}.union(*flags.values())
    assert flags_in(prose(COMMANDS)) - actual == set()
    assert flags_in(rule_column(1)) - flags["run"] == set()


def test_each_policy_key_has_a_row():
    """tests/unit holds the published schema to the code."""
    schema = json.loads((DOCS / "policy.schema.json").read_text())
    keys = set()
    for name, value in schema["properties"].items():
        table = schema["$defs"].get(value.get("$ref", "").rpartition("/")[2])
        keys |= {f"{name}.{key}" for key in table["properties"]} if table else {name}
    assert set(re.findall(r"`([\w.]+)", rule_column(2))) == keys

    credentials = prose(DOCS / "reference/network.md").partition("\n## Credentials\n")[2]
    rows = re.findall(r"^\| `(\w+)` ", credentials, re.MULTILINE)
    assert set(rows) == schema["$defs"]["Credential"]["properties"].keys()


def test_each_example_of_a_policy_is_accepted(tmp_path):
    examples = [text for page in PAGES for language, text in blocks(page) if language == "toml"]
    # That one is Codex's own file.
    policies = [text for text in examples if not text.startswith("[mcp_servers")]
    assert policies
    for text in policies:
        # Only the host's own files can say that.
        (tmp_path / "policy.toml").write_text(text.removeprefix("locked = true"))
        line = [FUMEHOOD, "policy", "show", "--policy", "policy.toml"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, text + done.stderr


def source_nodes():
    """Of the modules that speak of gaps."""
    packages = (each.parent for each in REPO.glob("*/__init__.py") if each.parent.name not in NOT_THE_PRODUCT)
    texts = (file.read_text() for package in packages for file in package.rglob("*.py"))
    return [node for text in texts if "gap" in text.lower() for node in ast.walk(ast.parse(text))]


def code_of_gap(node):
    """The expression for the code, if the node makes or adds a gap, or has the fields `code` and `text`."""
    if isinstance(node, ast.Call):
        if node.args[1:] and ast.unparse(node.func).endswith(("Gap", "add_gap")):
            return node.args[-2]
        fields = {each.arg: each.value for each in node.keywords}
    elif isinstance(node, ast.Dict):
        fields = dict(zip((getattr(key, "value", None) for key in node.keys), node.values, strict=True))
    else:
        return None
    return fields.get("code") if "text" in fields else None


def gap_codes():
    """A code is a string, or the name of a constant. Any other expression passes on a gap made elsewhere."""
    nodes, constants = source_nodes(), {}
    for node in nodes:
        for target in node.targets if isinstance(node, ast.Assign) else ():
            names, values = (getattr(each, "elts", [each]) for each in (target, node.value))
            constants |= zip(map(ast.unparse, names), values, strict=False)
    codes = (
        constants.get(code.id) if isinstance(code, ast.Name) and code.id.isupper() else code
        for code in map(code_of_gap, nodes)
    )
    return {code.value for code in codes if isinstance(code, ast.Constant)}


def test_each_gap_code_has_an_entry_with_a_remedy():
    entries = sections(GAPS)
    assert entries.keys() == gap_codes()
    assert [code for code, text in entries.items() if "\n\n**Remedy:** " not in text.strip()] == []
