"""`policy import`: the agents' read lists become a hidden home and its exceptions."""

import json
import random

import pytest

from fumehood.base.paths import is_within, lineage
from fumehood.policy.importers.draft import Verdict
from fumehood.policy.importers.settings_file import import_text
from tests.unit.imported import HOME, PROJECT, USER, Outcome, claude, profile

pytestmark = pytest.mark.native

WIDER, NARROWER, LEFT_OUT = Verdict
BLOCK = "blockReadsOutsideWorkingDirectories"


def reads(outcome, *paths):
    return [path for path in paths if outcome.may("read", f"{HOME}/{path}")]


@pytest.mark.parametrize(
    ("path", "reaches_outside"),
    [
        *((each, False) for each in ("~", "~/**", "~/*", "~/**/*", f"/{HOME}")),
        ("//home/*", True),
        ("//", True),
    ],
)
def test_a_deny_of_the_home_hides_it(path, reaches_outside):
    for outcome in (
        claude(sandbox={"filesystem": {"denyRead": [path]}}),
        claude(permissions={"deny": [f"Read({path})"]}),
        profile(f'"{path}" = "deny"'),
    ):
        assert (outcome.rule_source.deny_read, len(outcome.rule_source.presets)) == ((), 1)
        assert not reads(outcome, "diary", ".aws/credentials") and outcome.may("read", ".env")
        assert ("Outside the home folder" in outcome.text) == reaches_outside


@pytest.mark.parametrize("path", ["~/.*", "~/*.pem", "~/*/*", "~/docs"])
def test_a_deny_of_a_part_leaves_the_rest(path):
    outcome = claude(sandbox={"filesystem": {"denyRead": [path], "allowRead": ["~/notes"]}})
    assert reads(outcome, "diary") and outcome.rule_source.allow_read == ()
    assert "hide_home" not in outcome.text and outcome.says(LEFT_OUT, "~/notes")


def test_each_exception_gets_a_rule_or_a_note():
    allowed = ["~/notes/**", "../lib", "~/*.md", "~/.ssh/config", "/home", ".", "/opt/a"]
    outcome = claude(sandbox={"filesystem": {"denyRead": ["~", "~/.ssh"], "allowRead": allowed}})
    assert outcome.rule_source.allow_read == ("~/notes", ":roots/../lib")
    assert reads(outcome, "notes/a", "a.md", ".ssh/config") == ["notes/a"]
    named = [[key.split()[1] for key in outcome.keys(each)] for each in Verdict]
    assert named == [["~"], allowed[2:5], allowed[5:]]


@pytest.mark.parametrize(
    ("file", "spared", "verdict"), [(USER, True, None), (PROJECT, False, LEFT_OUT), ("/a.json", True, WIDER)]
)
def test_a_project_cannot_open_what_the_read_block_closes(file, spared, verdict):
    outcome = claude(
        file,
        permissions={BLOCK: True, "additionalDirectories": ["~/lib"], "allow": ["Read(~/diary)"]},
        sandbox={"filesystem": {"allowRead": ["~/notes"], "allowWrite": ["~/out"]}},
    )
    assert reads(outcome, "diary", "lib", "notes", "out") == ["lib", *["notes", "out"] * spared]
    assert [each for each in Verdict if outcome.says(each, "allowRead")] == [verdict] * bool(verdict)
    assert outcome.says(WIDER, BLOCK)


def test_a_read_block_that_is_off_or_holds_the_home_hides_nothing():
    off, wide = (
        claude(permissions={BLOCK: is_on, "additionalDirectories": ["~"]}) for is_on in (False, True)
    )
    assert reads(off, "diary") and off.says(LEFT_OUT, BLOCK)
    assert reads(wide, "diary") and wide.says(WIDER, BLOCK)


def test_nothing_lifts_a_read_rule():
    outcome = claude(
        permissions={"deny": ["Read(//**)"], "allow": ["Edit(~/**)"], "additionalDirectories": ["/home"]},
        sandbox={"filesystem": {"allowRead": ["~"]}},
    )
    assert not reads(outcome, "diary") and not outcome.says(WIDER, "additionalDirectories")
    assert all(outcome.says(NARROWER, key) for key in ("Edit(~/**)", "additionalDirectories", "allowRead"))


@pytest.mark.parametrize(("project", "allowed"), [(f"{HOME}/app", ()), (f"{HOME}/src/app", (":roots/..",))])
def test_the_folder_above_the_project_may_be_the_home(project, allowed):
    text = json.dumps({"sandbox": {"filesystem": {"denyRead": ["~"], "allowRead": [".."]}}})
    assert Outcome(text, f"{project}/.claude/settings.json").rule_source.allow_read == allowed


def test_a_home_is_known_through_a_symlink_and_is_never_the_whole_host(tmp_path):
    (tmp_path / "disk/u").mkdir(parents=True)
    (tmp_path / "home").symlink_to("disk")
    allowed = [f"{tmp_path}/disk", f"{tmp_path}/disk/u/notes"]
    text = json.dumps({"sandbox": {"filesystem": {"denyRead": ["~"], "allowRead": allowed}}})
    assert import_text(text, PROJECT, {"HOME": f"{tmp_path}/home/u"}).rule_source.allow_read == (allowed[1],)
    assert not import_text(text, PROJECT, {"HOME": "/"}).rule_source.hide_home


@pytest.mark.parametrize(
    ("filesystem", "may_read", "may_write"),
    [
        ('":workspace_roots" = "read"', True, False),
        ('":workspace_roots" = "write"', True, True),
        ('":minimal" = "read"', False, False),
        ('"~/lib" = "write"', True, True),
        ('":root" = "write"', True, True),
        ('":root" = "write"\n"~" = "deny"', False, False),
    ],
)
def test_codexs_other_roots_are_as_open_as_in_codex(filesystem, may_read, may_write):
    outcome = profile(filesystem, 'workspace_roots = { "~/lib" = true, "~/off" = false }')
    assert [outcome.may(each, f"{HOME}/lib/a") for each in ("read", "write")] == [may_read, may_write]
    assert outcome.rule_source.allow_read == ("~/lib",) * (may_read and not may_write)
    assert outcome.says(LEFT_OUT, "~/lib") != may_read and outcome.says(LEFT_OUT, "~/off")
    assert bool(reads(outcome, "off/a")) == (filesystem == '":root" = "write"')


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_the_home_is_read_as_in_the_source_unless_the_deciding_entry_is_named(agent):
    """In both, the most specific entry decides."""
    chance = random.Random(19)
    places = ["/", "/home", HOME, *(f"{HOME}/{each}" for each in ("a", "a/b", "a/b/c", "d"))]
    hidden = 0
    for _ in range(200):
        chosen = chance.sample(places, chance.randint(1, 5))
        entries = {
            each: chance.choice(["read", "deny", "write"][: 2 + (agent == "codex")]) for each in chosen
        }
        spelt = {each: each.replace(HOME, chance.choice(["~", HOME])) for each in chosen}
        if agent == "claude":
            lists = {"denyRead": "deny", "allowRead": "read"}
            filesystem = {name: [spelt[at] for at in chosen if entries[at] == lists[name]] for name in lists}
            outcome, keys = claude(USER, sandbox={"filesystem": filesystem}), spelt
        else:
            outcome = profile("\n".join(f'"{spelt[at]}" = "{entries[at]}"' for at in chosen), head="")
            keys = {at: f'permissions.p.filesystem."{spelt[at]}"' for at in chosen}
        in_source = {"/": "read" if agent == "claude" else "deny"} | entries
        is_hidden = outcome.rule_source.hide_home
        hidden += is_hidden
        assert is_hidden == ("hide_home stands in" in outcome.text)
        assert is_hidden or not outcome.rule_source.allow_read
        for place in places[2:]:
            deciding = next(each for each in lineage(place) if each in in_source)
            may_read = outcome.may("read", f"{place}/file")
            if in_source[deciding] == "deny":
                assert not may_read, entries
            elif not may_read:
                assert keys[deciding] in [key.split()[-1] for key in outcome.keys(NARROWER)], entries
                assert any(is_within(deciding, at.replace("~", HOME)) for at in outcome.rule_source.deny_read)
    assert hidden > 50
