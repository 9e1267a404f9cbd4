"""Policy files as people save them, the mistakes they make, and the sources that rules come from."""

import json
import os
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.documents import MAX_BYTES, decode_document, parse_toml
from fumehood.base.errors import FumehoodError
from fumehood.base.units import parse_duration
from fumehood.policy.model import MAX_RULES, Credential, RuleSource
from fumehood.policy.sources import host_files
from fumehood.policy.sources.gather import gather, host_sources
from fumehood.policy.sources.preset_files import PRESET_FOLDER, load_preset, preset_names
from fumehood.policy.sources.schema import json_schema
from fumehood.policy.sources.toml_text import Withheld, policy_toml
from fumehood.policy.sources.validation import validate
from fumehood.policy.table import SECTIONS, keys_of

pytestmark = pytest.mark.native

CREDENTIAL = (
    "[[network.credentials]]\nvariable = 'KEY'\nupstream = 'https://a.test'\nbase_url_variable = 'URL'\n"
)
DOCS = Path(__file__).parents[2] / "docs"
CLEAN = """\
# Für das Büro
[files]
roots = ["."]
deny_read = ["~/Mes clés/", ":roots/**/.env"]
private_tmp = true
[exec]
deny_commands = ["git push"]
ask_commands = "npm publish"
[feedback]
coarse = true
[env]
defaults = { CI = "1" }
[limits]
timeout = "5m"
max_execs = 7
ask_timeout = "2m"
"""
RULES = RuleSource(
    roots=(".",),
    deny_read=("~/Mes clés/", ":roots/**/.env"),
    private_tmp=True,
    env_defaults={"CI": "1"},
    timeout=300,
    max_execs=7,
    deny_commands=("git push",),
    ask_commands=("npm publish",),
    ask_timeout=120,
    coarse_feedback=True,
)


def read(path, **options):
    return gather(RuleSource(), [str(path)], **options).rule_sources[-2]


def refusal(path, **options):
    with pytest.raises(FumehoodError) as caught:
        read(path, **options)
    assert str(path) in caught.value.cause
    assert caught.value.lines().count("\n") == 2
    return caught.value.lines()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "my policy.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(saved, encoding, newline):
    path = saved(CLEAN.replace("\n", newline).replace('["."]', '"."').encode(encoding))
    assert read(path) == RULES._replace(source=str(path), file=str(path), folder=str(path.parent))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("[files]\ndeny_raed = []", ["'files.deny_raed'", "Did you mean 'deny_read'?"]),
        ("[files]\nallowWrite = []", ["Did you mean 'allow_write'?"]),
        ("[files]\ndeny-write = []", ["Did you mean 'deny_write'?"]),
        ("[file]\nroots = []", ["[file]", "Did you mean [files]?"]),
        ("deny_read = []", ["'deny_read'", "under [files]"]),
        ("[limits]\nprivate_tmp = true", ["'limits.private_tmp'", "under [files]"]),
        ("[files]\npresets = ['dev']", ["'files.presets'", "at the top"]),
        ("preset = 'dev'", ["Did you mean 'presets'?"]),
        ("[files]\ndeny_exec = []", ["'deny'", "under [exec]"]),
        ("[exec]\ndenny = []", ["Did you mean 'deny'?\n"]),
        ("[sockets]\nzzz = 1", ["takes allow, deny"]),
        ("[network]\nonly_hosts = 'a.test/path'", ["network.only_hosts", "is no host"]),
        ("[network]\nonly_host = 'a.test'", ["Did you mean 'only_hosts'?"]),
        ("[network.credentials]\nvariable = 'A'", ["[[network.credentials]]"]),
        ("[[network.credentials]]\nvariable = 'A'", ["credential 1 has no 'upstream'"]),
        (CREDENTIAL + "heder = 'a'", ["Did you mean 'header'?"]),
        (CREDENTIAL + "header = 1", ["'header' of credential 1"]),
        (CREDENTIAL + "header = 'Host'", ["no header that can carry"]),
        (CREDENTIAL.replace("https", "http"), ["unencrypted"]),
        (CREDENTIAL.replace("//", "//me:secret@"), ["has a user"]),
        (CREDENTIAL.replace("'KEY", "'$KEY"), ["with no $"]),
        (CREDENTIAL * 2, ["share a variable"]),
        ("[docker]\nsocket = ['x']", ["'docker.socket' must be one path"]),
        ("[exec]\ndeny_commands = ['a | b']", ["'exec.deny_commands'", "`a | b`", "a rule of its own"]),
        ("[exec]\nask_commands = [['git', 'push']]", ["must hold strings", '["npm publish"]']),
        ("[exec]\nask_command = 'git push'", ["Did you mean 'ask_commands'?"]),
        ("[limits]\nask_timeout = 'soon'", ["not a duration"]),
        ("coarse_feedback = true", ["'coarse'", "under [feedback]"]),
        ("notify = 'x'", ["no policy file can set a notify command"]),
        ("[notify]\ncommand = 'x'", ["no policy file can set a notify command"]),
        ("[asks]\nnotify_command = 'x'", ["no policy file can set a notify command"]),
        ("[limits]\nask-notify = 'x'", ["no policy file can set a notify command"]),
        ("presets = 'secret'", ["no preset 'secret'", "Did you mean 'secrets'?"]),
        ("presets = '../presets/dev'", ["no preset", "--policy"]),
        ("[[files]]\nroots = []", ["must be a section"]),
        ("[files]\nroots = [1]", ["'files.roots' must hold strings"]),
        ("[files]\nroots = ['']", ["empty entry"]),
        ('[files]\nroots = ["a\\u0000"]', ["NUL"]),
        (f"[files]\nroots = '{'a' * 5000}'", ["4,096 characters"]),
        ("[files]\nprivate_tmp = 'no'", ["true or false", "private_tmp = true"]),
        ("[env]\ndefaults = { A = 1 }", ["strings", '{"CI" = "1"}']),
        ("[env]\nkeep = 'A=b'", ["'='"]),
        ("[limits]\ntimeout = '5 years'", ["not a duration", '"30m"']),
        ("[limits]\ntimeout = nan", ["not a duration"]),
        ("[limits]\ntimeout = true", ["not a duration"]),
        ("[limits]\ntimeout = '0s'", ["more than 0"]),
        ("[limits]\nmax_execs = 1.5", ["whole number"]),
        ("[limits]\ntimeout = 5m", ["line 2", "timeout = 5m"]),
        ("[files]\nroots = [\u201c.\u201d]", ["straight quotes"]),
        ("[files]\n[files]", ["once"]),
        (CLEAN.encode("cp1252"), ["not UTF-8", "line 1", "Save it as UTF-8"]),
        (CLEAN.encode("utf-16")[:-1], ["not UTF-16"]),
        (b"[files]\n\0", ["line 2", "NUL"]),
        ("a = " + "[" * 100_000, ["nested too deeply"]),
        ("a." * 400_000 + "a = 1", ["nested too deeply"]),
        ("a = " + "9" * 100_000, ["not valid TOML"]),
        ("#" * (MAX_BYTES + 1), ["1 MiB"]),
        (f"[files]\ndeny_read = {['a'] * (MAX_RULES + 1)}", ["4,096 rules"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_named_with_its_fix(saved, content, words):
    message = refusal(saved(content))
    assert [word for word in words if word not in message] == [], message


def test_a_file_at_the_limits_is_read(saved):
    text = f"[files]\ndeny_read = {['a.b'] * MAX_RULES}\n"
    assert len(read(saved(text.ljust(MAX_BYTES, "#"))).deny_read) == MAX_RULES


def test_only_an_ordinary_file_is_opened(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert "named pipe" in refusal(tmp_path / "fifo")
    assert "a folder" in refusal(tmp_path)
    assert "a device" in refusal("/dev/zero")
    assert "No such file" in refusal(tmp_path / "missing")
    assert read("/dev/null") == RuleSource(source="/dev/null")


@pytest.mark.parametrize(("name", "number"), [("/dev/stdin", 0), ("/dev/fd/63", 63)])
def test_a_pipe_is_the_callers(name, number):
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        file.write(CLEAN.encode())
    assert read(name, descriptors={number: reader}) == RULES._replace(source=name)
    assert "nothing came" in refusal(name, descriptors={number: reader})
    assert "not open" in refusal(f"/dev/fd/{reader}", descriptors={})
    os.close(reader)


def test_a_file_is_opened_with_the_given_rights_and_named_as_spelt(saved, tmp_path, monkeypatch):
    @contextmanager
    def rights():
        (tmp_path / "link").symlink_to(saved(CLEAN))
        yield
        (tmp_path / "link").unlink()

    monkeypatch.chdir(tmp_path)
    assert read("./link", rights=rights).file == str(tmp_path / "link")


def sources(*arguments):
    gathered = gather(*arguments)
    return [request.source for request in gathered.rule_sources[:-1]], gathered.implied_preset


def test_presets_come_once_and_only_an_agent_without_rules_implies_one(saved):
    path = str(saved("presets = ['dev', 'claude']"))
    names, implied = sources(RuleSource(presets=("claude",)), [path, path], ["codex"])
    assert len(names) == len(set(names)) and {"preset dev", "preset claude"} <= set(names)
    assert (names[-1], implied) == (path, None)
    assert sources(RuleSource(), [], ["/opt/bin/codex"])[1] == "codex"
    assert "preset codex" in sources(RuleSource(), [], ["codex"])[0]
    assert sources(RuleSource(), [], ["dev"]) == ([], None)
    assert sources(RuleSource(), ["/dev/null"], ["claude"]) == (["/dev/null"], None)


@pytest.mark.privileged
def test_the_hosts_policy_counts_only_while_root_alone_can_change_it(saved, tmp_path, monkeypatch):
    path = saved("presets = 'secrets'").rename(tmp_path / "policy.toml")
    monkeypatch.setattr(host_files, "HOST_FOLDER", str(tmp_path))

    def refused():
        with pytest.raises(FumehoodError) as caught:
            host_sources()
        return caught.value.cause

    path.chmod(0o644)
    found = gather(RuleSource(), [], ["claude"], of_host=host_sources())
    assert (found.rule_sources[0].file, found.implied_preset) == (str(path), "claude")
    assert "preset secrets" in [request.source for request in found.rule_sources]
    for each, bad, good in ((path, 0o646, 0o644), (tmp_path, 0o775, 0o755)):
        each.chmod(bad)
        assert refused().endswith(f"through {each}")
        each.chmod(good)
    os.chown(path, 1, 0)
    assert "other than root" in refused()
    os.chown(path, 0, 0)
    path.write_text("oops")
    assert "not valid TOML" in refused()
    path.unlink()
    assert host_sources() == []
    path.symlink_to("gone")
    assert "cannot read" in refused()


def test_a_run_imports_only_what_its_rules_need():
    script = """
import sys
from fumehood.policy.sources.gather import RuleSource, gather
for command in (["make"], ["claude"]):
    gather(RuleSource(), [], command)
    print("tomllib" in sys.modules, "pydantic" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines() == ["False False", "True False"]


@pytest.mark.parametrize("name", preset_names())
def test_each_preset_is_a_valid_policy(name):
    copy = read(Path(PRESET_FOLDER, f"{name}.toml"))
    assert copy._replace(source=f"preset {name}", file=None, folder=None) == load_preset(name)


def test_the_published_schema_is_current_and_has_each_key():
    schema = json.loads((DOCS / "policy.schema.json").read_text())
    assert schema == json_schema(), "run: fumehood policy schema > docs/policy.schema.json"
    keys = {name.lower(): set(table["properties"]) for name, table in schema["$defs"].items()}
    assert keys.pop("credential") == set(Credential._fields)
    assert keys == {section: set(keys_of(section)) for section in SECTIONS}


def test_the_manuals_examples_are_valid(saved):
    examples = (DOCS / "guides/write-a-policy.md").read_text().split("```toml\n")[1:]
    assert examples
    for example in examples:
        assert read(saved(example.partition("```")[0])).allow_write


entries = st.lists(st.text(min_size=1).filter(lambda text: text.strip() and "\0" not in text), max_size=4)
rule_sources = st.builds(
    lambda **fields: RuleSource(**fields),
    **dict.fromkeys(("presets", "roots", "deny_write_existing", "only_exec"), entries.map(tuple)),
    private_tmp=st.booleans(),
    env_defaults=st.dictionaries(st.text('A_. é\n"', min_size=1).filter(str.strip), st.text("x\x1b'\\\n")),
    timeout=st.none() | st.floats(1e-9, 1e8),
    max_execs=st.none() | st.integers(1, 10**8),
)
any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from('\n\r\x1b\x7f\udce9"#]'))


@given(rule_sources, st.lists(any_text), st.lists(st.builds(Withheld, st.just("roots"), any_text, any_text)))
def test_written_rules_read_back_the_same(request_, comments, withheld):
    text = policy_toml(request_, comments, withheld)
    assert text.replace("\n", "").isprintable()
    document = parse_toml(decode_document(text.encode(), "p", "policy"), "p")
    validate(document, "p")
    assert RuleSource().with_document(document) == request_


def test_a_name_that_toml_cannot_hold_is_commented_out():
    text = policy_toml(RuleSource(deny_read=("/caf\udce9", "/b")))
    assert tomllib.loads(text) == {"files": {"deny_read": ["/b"]}}
    assert '# "/caf\\xe9",  # TOML holds only UTF-8' in text


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 9),
    st.binary(max_size=4) | st.sampled_from([b"[", b"1", b"{}"]),
)
def test_damage_gives_rules_or_an_explanation(start, length, patch):
    content = CLEAN.encode()[:start] + patch + CLEAN.encode()[start + length :]
    with suppress(FumehoodError):
        document = parse_toml(decode_document(content, "p", "policy"), "p")
        validate(document, "p")
        assert RuleSource().with_document(document).source == RuleSource().source


@given(st.integers(0, 10**6), st.sampled_from([("", 1), ("s", 1), ("M", 60), ("h", 3600), ("d", 86400)]))
def test_durations(number, unit):
    assert parse_duration(f" {number}{unit[0]}") == number * unit[1]
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(f"-{number}{unit[0]}")
