"""Each command's help ends on examples that its parser takes, and each has a man page."""

import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from fumehood.cli.help import EXAMPLES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.syntax import all_commands, subcommands, syntax_of
from fumehood.policy.sources.schema import PolicyFile
from fumehood.policy.table import ROWS
from tests.docs.manual import REPO
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native
COMMANDS = list(all_commands())


def output(*argv):
    done = subprocess.run(argv, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def parse(line):
    """Returns the command. What the shell does with its output is no part of it."""
    words = shlex.split(re.split(r" [<>|] |\)$", line[line.index("fumehood") :])[0])[1:]
    command = ""
    while subcommands(command):
        command = f"{command} {words.pop(0)}".strip()
    syntax = syntax_of(command)
    # The same parser, but for the stop.
    syntax.__class__ = Parser
    if vars(syntax).get("takes_command"):
        Invocation([command, *words]).parse_with_command(syntax)
    else:
        syntax.parse_intermixed_args(words)
    return command


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_examples_that_parse(command):
    assert EXAMPLES.get(command), "add one in cli/help.py"
    for line in EXAMPLES[command].values():
        assert parse(line).startswith(command)


@pytest.mark.parametrize("command", ["", "run", "policy", "policy check", "asks"])
def test_the_help_ends_on_them(command):
    printed = output(FUMEHOOD, *command.split(), "--help").splitlines()
    assert printed[1 - 2 * len(EXAMPLES[command]) :: 2] == [f"  {x}" for x in EXAMPLES[command].values()]


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("man")
    output(sys.executable, "-I", REPO / "scripts/generate_man_pages.py", folder)
    return {page.name: page for page in folder.glob("man?/*")}


def rendered(page):
    """With lines so long that none is broken."""
    return re.sub(".\b", "", output("mandoc", "-Tutf8", "-Owidth=900", page))


def test_the_man_pages_are_sound_and_lead_to_each_other(pages):
    assert output("mandoc", "-Tlint", "-Wwarning", *pages.values()) == ""
    assert output("groff", "-man", "-Tutf8", "-ww", "-z", *pages.values()) == ""
    sources = "".join(page.read_text() for page in pages.values()).replace("\\-", "-")
    assert set(map(".".join, re.findall(r"\\fB([\w-]+)\\fR\((\d)\)", sources))) == pages.keys()


def test_a_commands_page_has_its_flags_and_examples_as_they_are_typed(pages):
    for command in COMMANDS:
        text = rendered(pages[f"{'-'.join(['fumehood', *command.split()])}.1"])
        wanted = [*EXAMPLES[command].values(), *subcommands(command)]
        if not subcommands(command):
            wanted += [
                "DESCRIPTION",
                *(x for each in syntax_of(command).arguments for x in each.option_strings),
            ]
        assert [each for each in wanted if each not in text] == [], command
        assert "](" not in text
    assert all(word in rendered(pages["fumehood.1"]) for word in ("FUMEHOOD_STATE_DIR", "125", "RECORD"))


def test_the_policy_page_is_a_policy_with_every_key(pages):
    lines = re.findall(r"^ {3}\[\w+\]$|^ {5,7}\w+ = .*$", rendered(pages["fumehood-policy.5"]), re.MULTILINE)
    PolicyFile.model_validate(tomllib.loads("\n".join(lines)))
    assert sum(" = " in line for line in lines) == len(ROWS)
