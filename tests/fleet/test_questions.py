"""`query`, `blame` and `exposure`."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.fleet.tables.rows import tree_spans
from fumehood.fleet.tables.schema import TABLES
from tests.fleet.states import SAMPLE, changed, event, opened, ran
from tests.formats import CHECKOUT
from tests.machine import FUMEHOOD
from tests.unit.records import LOG, call

pytestmark = pytest.mark.native
PAGE = (CHECKOUT / "docs/reference/tables.md").read_text()
QUESTIONS = re.findall(r"^```sql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
POISONED = ["build-1", "build-3", "build-4"]
# For each question: a column, and what the sample's story puts in it.
ANSWERS = (
    ("exe", ["/usr/bin/python3.11", "/usr/bin/dash", "/usr/bin/node", "/usr/bin/env", "/usr/bin/git"]),
    ("denials", [1, 1, 1]),
    ("path", ["/home/dev/.aws/credentials", "/home/dev/.ssh/id_ed25519", "/srv/shop/.env"]),
    ("reached", ["203.0.113.7:8080"]),
    ("host", POISONED),
    ("hosts", [3]),
    ("exe", ["/usr/bin/node", "/usr/bin/dash", "/usr/bin/node", "/usr/bin/curl"]),
    ("host", ["build-1", "build-2", "build-3", "build-4"]),
    ("host", ["build-4"]),
    ("total", [4]),
)
HOSTILE = "'); DROP TABLE execs; --%_*\x1b[2J\n\udcff"


def answer(sql):
    status, text = call("query", sql, "--from", SAMPLE, "--json")
    assert status == 0
    return json.loads(text)


@pytest.mark.parametrize("number", range(10))
def test_a_worked_question(number):
    column, expected = ANSWERS[number]
    found = [row[column] for row in answer(QUESTIONS[number])]
    assert (found[: len(expected)] if column == "exe" else found) == expected


def test_the_page_and_clickhouses_schema_name_every_column():
    schema = (CHECKOUT / "deploy/clickhouse/schema.sql").read_text()
    for table, columns in TABLES.items():
        row = re.search(rf"^\| `{table}` .*", PAGE, re.MULTILINE)[0]
        assert {*re.findall(r"`(\w+)`", row), "session", "host"} >= columns.keys()
        body = re.search(rf"CREATE TABLE {table} \((.*?)\n\)", schema, re.DOTALL)[1]
        assert re.findall(r"^    `?(\w+)", body, re.MULTILINE) == [*columns, "date"]


@given(st.lists(st.integers(0, 30), max_size=30))
def test_a_span_holds_just_the_descendants(parents):
    runs = [{"id": number, "parent": parent or None} for number, parent in enumerate(parents, 1)]
    spans, lineages = tree_spans(runs), {}
    for run in runs:
        lineages[run["id"]] = {run["id"], *lineages.get(run["parent"], ())}
    for number, (first, last) in spans.items():
        inside = {other for other, (index, _) in spans.items() if first <= index <= last}
        assert inside == {other for other, above in lineages.items() if number in above}
    assert len(spans) == len(runs)


def test_exposure_has_the_descendants_and_no_sibling(state):
    connect = event("connect", by=4, target="192.0.2.1:443", protocol="tcp", count=1, host="evil.test")
    family = (ran(1, None, "sh"), ran(2, 1, "node", "evil/x.js"), ran(3, 1, "git"), ran(4, 2, "sh"))
    effects = (
        opened("/k", 4),
        opened("/theirs", 3),
        connect,
        changed("/srv/app/.envrc", 3, 4),
        changed("/b", 3),
    )
    session = state.add(*family, *effects)
    state.add(ran(1, None, "make", cwd="/srv/evil"), opened("/k", 1), roots=["/srv/evil"])
    (found,) = state.json("exposure", "evil")
    inner = state.add(ran(1, None, "make", cwd="/srv/evil/node_modules/evil"), roots=["/srv/evil"])
    assert {each["session"] for each in state.json("exposure", "evil")} == {session, inner}
    assert (found["session"], found["programs"], [each["id"] for each in found["ran"]]) == (session, 2, [2])
    assert [(each["path"], each["then_reached"]) for each in found["read"]] == [("/k", ["evil.test:443"])]
    assert [each["remote_host"] for each in found["connected"]] == ["evil.test"]
    assert [(each["flagged"], each["by"]) for each in found["changed"]] == [("shell set-up", [4])]


def test_blame_follows_renames_and_folders(state):
    write = event("write", by=1, path="/srv/app/src/a", rule="r") | {"time": "2026-12-25T12:00:01.000000Z"}
    state.add(ran(1, None, "vi"), write, changed("/srv/app/src/a", 1), changed("/srv/app/src/ab", 1))
    moved = changed("/srv/app/lib", 1, change="renamed", type="folder", old_path="/srv/app/src")
    state.add(ran(1, None, "mv"), moved)
    found = state.json("blame", "/srv/app/src/a")
    assert [(each["change"], each["programs"][0]["exe"], each["time"][11:19]) for each in found] == [
        ("renamed", "/bin/mv", "13:00:00"),
        ("created", "/bin/vi", "12:00:01"),
    ]
    assert len(state.json("blame", "/srv/app/")) == 3


def test_names_stay_text(state):
    state.add(ran(1, None, "sh", HOSTILE), changed(f"/{HOSTILE}", 1), name=HOSTILE, host=HOSTILE)
    state.add(ran(1, None, "sh"), changed("/other", 1))
    state.json("archive", archive := state.path.parent / "a [rchive]*'")
    for source in ((), ("--from", archive)):
        assert state.json("exposure", "%*", *source) == []
        for question in (
            ("exposure", HOSTILE),
            ("blame", f"/{HOSTILE}"),
            ("query", "FROM sessions WHERE host <> 'example'"),
        ):
            assert len(state.json(*question, *source)) == 1
            text = state.call(*question, *source)[1]
            assert "--%_*\\x1b[2J\\n\\xff" in text and "\x1b" not in text


def test_a_damaged_record_costs_only_its_rows_and_the_first_format_counts(state, capfd):
    sound, headless, holed, old = (state.add(ran(1, None, "a"), ran(2, 1, "b")) for _ in range(4))
    state.log(headless).write_bytes(b"\0" * 100)
    state.log(holed).write_bytes(state.log(holed).read_bytes().replace(b'"id":1', b'"id":'))
    state.log(old).write_bytes(LOG)
    state.add(ran(1 << 70, None, "c") | {"time": "never"}, ends=False)
    for _ in ("read", "cached"):
        rows = state.json("query", "SELECT session, count(*) AS n FROM execs GROUP BY ALL")
        counts = {row["session"]: row["n"] for row in rows}
        assert (len(counts), counts[sound], counts[holed]) == (4, 2, 1)
        said = capfd.readouterr().err
        assert f"left out session {headless}" in said and f"session {holed} lacks rows" in said
        assert "of 4 sessions on 1 host: 2 incomplete; ROWS ARE MISSING from 2" in said
    assert "1 recorded no reads" in state.call("query", "FROM reads")[1]


def test_the_cache_follows_the_records_and_mends_itself(state):
    def programs():
        return [row["exe"] for row in state.json("query", "SELECT exe FROM execs ORDER BY exe")]

    first = state.add(ran(1, None, "a"))
    assert programs() == ["/bin/a"]
    state.add(ran(1, None, "b"))
    assert programs() == ["/bin/a", "/bin/b"]
    for file in state.path.glob("snapshots/*/tables/*/execs.parquet"):
        file.write_text("damage")
    assert programs() == ["/bin/a", "/bin/b"]
    shutil.rmtree(state.log(first).parent)
    assert programs() == ["/bin/b"]


def test_a_symlink_in_a_copied_state_folder_leads_nowhere(state, tmp_path):
    (mine := tmp_path / "mine/folder").mkdir(parents=True)
    (state.path / "snapshots/0").mkdir(parents=True)
    (state.path / "snapshots/0/tables").symlink_to(mine.parent)
    state.add(ran(1, None, "a"))
    assert len(state.json("query", "FROM execs")) == 1 and [*mine.parent.iterdir()] == [mine]


@pytest.mark.parametrize(
    "sql", ["SELEC", "FROM nowhere", "SELECT 1; SELECT 2", "COPY execs TO 'x'", "SELECT 'a'::INT"]
)
def test_bad_sql_is_explained(sql):
    with pytest.raises(FumehoodError, match="The tables are sessions, execs"):
        answer(sql)


def test_any_value_is_json():
    (row,) = answer(
        "SELECT 'nan'::DOUBLE AS a, 1 AS a, now() > started_at AS b, now() AS c FROM sessions LIMIT 1"
    )
    assert [*row.values()][:3] == [None, 1, True] and row["c"].endswith("Z")
    assert [row["column_name"] for row in answer("DESCRIBE lookups")] == [*TABLES["lookups"]]


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [("duckdb", ["blame", "a"], "query"), ("s3fs", ["blame", "a", "--from", "s3://b"], "s3")],
)
def test_a_missing_extra_says_what_to_install(module, line, extra):
    program = f"import sys; sys.modules['{module}'] = None; from fumehood.cli.main import main; exit(main())"
    done = subprocess.run([sys.executable, "-c", program, *line], capture_output=True, text=True)
    assert done.returncode == 2 and f"pip install '.[{extra}]'" in done.stderr


@pytest.mark.user("nobody")
def test_each_user_asks_about_what_they_may_read_and_no_session_reads_the_cache(lab):
    theirs = lab.run("true", "--user", "root").receipt["session"]
    own = lab.run("touch own", "--keep").receipt["session"]
    for options, expected in (({}, {theirs, own}), (lab.as_user(), {own})):
        assert {row["session"] for row in lab.json("query", "FROM execs", **options)} == expected
    (change,) = lab.json("blame", "own", **lab.as_user())
    assert change["programs"][0]["argv"] == ["touch", "own"]
    cache = next(lab.state.glob(f"snapshots/{lab.uid}/tables/*/changes.parquet"))
    assert lab.call("cat", cache, **lab.as_user()).status == 0
    assert lab.fumehood("exec", own, "--", "cat", cache).status == 1


@pytest.mark.user("nobody")
def test_a_policy_learnt_from_many_records_lets_each_run_through(lab):
    scripts = [f"echo >{lab.folder(f'home/{name}/cache')}/made" for name in ("one", "other", "third")]
    sessions = [lab.run(script, "--audit").receipt["session"] for script in scripts[:2]]
    policy = lab.file("learnt.toml", lab.fumehood("policy", "learn", *sessions).stdout)
    assert [lab.run(script, "--policy", policy).status for script in scripts] == [0, 0, 2]


def test_a_run_without_reads_does_not_take_them_from_a_learnt_policy(tmp_path):
    (damaged := tmp_path / "effects.jsonl").write_text("damage")
    run = subprocess.run(
        [FUMEHOOD, "policy", "learn", damaged, *SAMPLE.rglob("*.zip")], capture_output=True, text=True
    )
    assert run.returncode == 0 and "record" not in tomllib.loads(run.stdout)
    assert "from 4 records" in run.stdout and str(damaged) in run.stderr
