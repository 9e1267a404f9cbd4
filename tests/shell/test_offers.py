"""What a Tab is offered, whatever the shell."""

import os
import random

import pytest

from fumehood.cli.completion.line import complete
from fumehood.cli.syntax import all_commands, subcommands, syntax_of
from fumehood.policy.sources.preset_files import preset_names
from tests.shell.records import HOSTILE, store_summary

pytestmark = pytest.mark.native


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("FUMEHOOD_STATE_DIR", str(tmp_path / "state"))
    store_summary(tmp_path / "state", "aaaa01", "api", os.getuid())
    store_summary(tmp_path / "the other", "bbbb01", "web", os.getuid())
    return tmp_path / "state"


def offered(line):
    adds, *words = complete(f"fumehood {line}").text().splitlines()
    return adds, {word.partition("\t")[0] for word in words}


def test_every_command_flag_and_choice():
    for command in all_commands():
        if following := subcommands(command):
            assert offered(f"{command} ") == ("nothing", following.keys())
            continue
        syntax = syntax_of(command)
        flags = {flag: each for each in syntax.arguments for flag in each.option_strings if flag[1] == "-"}
        assert offered(f"{command} --")[1] - {"--"} == flags.keys()
        for flag, action in flags.items():
            if action.choices:
                assert offered(f"{command} {flag} ") == ("nothing", set(action.choices))


OWN, OTHER = {"last", "here", "api", "aaaa01"}, {"last", "here", "web", "bbbb01"}


@pytest.mark.parametrize(
    ("line", "adds", "words"),
    [
        ("run --preset ", "nothing", set(preset_names())),
        ("policy show --preset=d", "nothing", set(preset_names())),
        ("run --name --root --root ", "folders", set()),
        ("run --name ", "nothing", set()),
        ("run --deny-exec ", "programs", set()),
        ("run --root . -- git --preset=", "command", set()),
        ("exec api -- ", "command", set()),
        ("export last -o ", "files", set()),
        ("policy check --preset dev ", "nothing", {"write", "read", "exec", "connect"}),
        ("policy check write --json ", "files", set()),
        ("undo api a b ", "files", set()),
        ("undo api -- -", "files", set()),
        ("show --json ", "files", OWN),
        ("rm ", "nothing", OWN),
        ("stop ", "nothing", {"last", "here"}),
        ("rm --state-dir ~/the\\ other ", "nothing", OTHER),
        ('--state-dir="$HOME/the other" rm \'', "nothing", OTHER),
        ("policy --state-dir ~/'the other' learn ", "files", OTHER),
        ("--state-dir ", "folders", set()),
        ("show --state-dir /etc/passwd ", "files", set()),
        ("frobnicate ", "nothing", set()),
    ],
)
def test_values(line, adds, words):
    assert offered(line) == (adds, words)


def test_a_list_offers_only_what_its_parser_takes():
    (action,) = (each for each in syntax_of("run").arguments if each.dest == "fail_on")
    first, second = offered("run --fail-on ")[1], offered("run --fail-on denied,")[1]
    assert first >= {"denied", "incomplete", "leftovers"}
    assert {tuple(action.type(each)) for each in second} == {("denied", each) for each in first - {"denied"}}


def test_only_plain_words_are_offered_and_only_the_latest_ids(state):
    for number, name in enumerate((HOSTILE, "a b", "two\nlines", "a\tb", "a:b", "--force", "*", "\udcff")):
        store_summary(state, f"cccc{number}", name, os.getuid(), ["\x1b[2J\n\tsurprise"])
    assert offered("rm ")[1] == OWN | {f"cccc{number}" for number in range(8)}
    assert "\x1b" not in complete("fumehood rm ").text()
    for number in range(30):
        store_summary(state, f"dddd{number}", None, os.getuid(), second=1 + number)
    assert offered("rm ")[1] == {"last", "here", "api", *(f"dddd{number}" for number in range(10, 30))}
    assert "aaaa01" in offered("rm a")[1]


def test_no_line_makes_it_fail():
    chance = random.Random(18)
    pieces = ["--", "--state-dir", "--listen", "refuse", *"-='\"\\\n\udcff", *" " * 8]
    for command in [*all_commands()] * 10:
        line = f"{command} {''.join(chance.choices(pieces, k=chance.randrange(8)))}"
        assert offered(line)[0] in ("nothing", "files", "folders", "programs", "command"), line
