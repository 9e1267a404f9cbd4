"""Holds the table of rules, the typed fields, the parser, the schema and the presets together."""

import json
import shlex
import typing
from pathlib import Path

import pytest

from fumehood.base.documents import parse_toml
from fumehood.cli.invocation import Parser
from fumehood.cli.rule_flags import add_rule_flags, rules_in_flags
from fumehood.enforce.resolve.provision import provision
from fumehood.observer.learn.recorded_rules import own_rules
from fumehood.policy import kinds
from fumehood.policy.combine import HostView, combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.sources import gather, preset_files
from fumehood.policy.sources.preset_files import preset_names, read_preset
from fumehood.policy.sources.schema import json_schema
from fumehood.policy.sources.toml_text import policy_toml
from fumehood.policy.sources.validation import validate
from fumehood.policy.table import POLICY_ROWS, ROWS

pytestmark = pytest.mark.native


class HostWithEachProgram(HostView):
    def programs_named(self, name):
        return [f"/usr/bin/{name}"]


def from_file(document):
    validate(document, "policy.toml")
    return RuleSource().with_document(document)


def example_of(field):
    row = ROWS[field]
    table = {row.name: row.example}
    return from_file({row.section: table} if row.section else table)


def combined(*sources):
    return combine(sources, HostWithEachProgram(), Policy(roots=("/srv",), home="/home/a", cwd="/srv"))[0]


def through_json(value):
    return type(value).from_json(json.loads(json.dumps(value.to_json())))


@pytest.mark.parametrize("field", ROWS)
def test_a_rule_is_a_typed_field_that_its_key_sets_and_that_is_written_back(field):
    source = example_of(field)
    value, hint = getattr(source, field), typing.get_type_hints(RuleSource)[field]
    assert list(source.to_json()) == [field]
    assert isinstance(value, hint if type(None) in typing.get_args(hint) else typing.get_origin(hint) or hint)
    assert through_json(source) == source
    assert from_file(parse_toml(policy_toml(source), "policy.toml")) == source


@pytest.mark.parametrize("field", [field for field, row in ROWS.items() if row.flag])
def test_a_flag_means_what_its_key_does(field):
    row, parser = ROWS[field], Parser("run", "run")
    add_rule_flags(parser)
    values = row.example if isinstance(row.example, list) else [row.example]
    words = [word for each in values for word in (row.flag, str(each))] if row.metavar else [row.flag]
    assert rules_in_flags(parser.parse_args(words)) == example_of(field), shlex.join(words)
    assert row.help and f"  {row.flag} {row.metavar}".rstrip() in parser.format_help()


@pytest.mark.parametrize("field", POLICY_ROWS)
def test_a_rule_reaches_the_policy_its_record_and_a_learnt_policy(field):
    needed = RuleSource(hide_home=field == "allow_read", private_net=field in ("publish", "host_ports"))
    policy = combined(needed, example_of(field), RuleSource())
    assert getattr(policy, field) != ROWS[field].kind.default
    assert ROWS[field].key in dict(policy.settings())
    assert through_json(policy) == policy
    assert getattr(combined(own_rules(policy, [])), field) == getattr(policy, field)


def test_the_schema_describes_each_rule():
    schema = json_schema()
    for row in ROWS.values():
        entry = (schema["$defs"][row.section.title()] if row.section else schema)["properties"][row.name]
        assert (entry["description"], entry["examples"]) == (row.about, [row.example])


@pytest.mark.parametrize("field", [field for field, row in ROWS.items() if isinstance(row.kind, kinds.Limit)])
def test_the_smallest_limit_holds_and_names_its_source(field):
    policy = combined(*(RuleSource(source=f"{limit}.toml", **{field: limit}) for limit in (5, 2, 9)))
    assert (getattr(policy, field), policy.source_of(field)) == (2, "2.toml")


@pytest.mark.parametrize("rules", [RuleSource(), Policy()], ids=["source", "policy"])
def test_rules_are_frozen_and_have_no_other_fields(rules):
    with pytest.raises(AttributeError):
        rules.max_execs = 1
    with pytest.raises(TypeError):
        rules._replace(max_exec=1)


@pytest.mark.parametrize(
    "stored",
    [[], {"later_rule": 1}, {"roots": "/a"}, {"max_execs": "1"}, {"source": None}, {"credentials": [{}]}],
)
def test_stored_rules_of_another_shape_are_refused(stored):
    with pytest.raises(ValueError, match="damaged"):
        RuleSource.from_json(stored)


@pytest.mark.parametrize("name", preset_names())
def test_what_a_preset_declares_fits_its_rules(name):
    preset = read_preset(name)
    assert all(each.path in preset.rules.allow_write for each in preset.make if each.if_on_path)
    assert all(isinstance(each.if_on_path, list | tuple) for each in preset.make)
    assert not preset.state_file or preset.state_file.folder_variable in preset.rules.env_defaults


def test_an_agents_preset_is_one_file(tmp_path, monkeypatch):
    for module in (gather, preset_files):
        monkeypatch.setattr(module, "PRESET_FOLDER", str(tmp_path))
    (tmp_path / "unread.toml").write_text("no TOML")
    (tmp_path / "newcomer.toml").write_text("""
        files.allow_write = ["~/.new", "~/.cache/absent"]
        files.deny_write = ["~/.new/settings.json", "~/.new/linked.json"]
        env.defaults.NEW_HOME = "~/.new"
        [built_in]
        implied = true
        state_file = { name = ".new.json", folder_variable = "NEW_HOME", used_by = "Newcomer" }
        make = [
            { path = "~/.cache/absent", if_on_path = ["absent"] },
            { path = "~/.new/settings.json", content = "{}" },
            { path = "~/.new/linked.json", content = "{}" },
            { path = "~/.other" },
        ]
    """)
    home = tmp_path / "home"
    (home / ".new").mkdir(parents=True)
    (home / ".new/linked.json").symlink_to(home / ".profile")
    (home / ".new.json").write_text('{"account": 1}')
    host = HostView()
    host.real = lambda path: str(Path(path).resolve())
    sources, implied = gather.gather(RuleSource(), [], ["/opt/newcomer"])
    lines = provision(combine(sources, host, Policy(home=str(home)))[0], {}, home.stat().st_uid)
    assert implied == "newcomer" and lines == [
        "made for the presets: ~/.new/settings.json, ~/.other",
        f"carried ~/.new.json over to {home}/.new/.new.json, which Newcomer uses in a session",
    ]
    assert (home / ".new/settings.json").read_text() == "{}" and (home / ".other").is_dir()
