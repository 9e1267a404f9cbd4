"""The terminal's receipt and the report tell of the same things, and folding hides none of them."""

import json
import re

import pytest

from fumehood.base.gaps import FIFOS_RECORDED
from fumehood.cli.report import limits
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.text import render
from tests.report.records import HEADER, changed, denial, end, event, facts_in, log_of, page_of, ran

pytestmark = pytest.mark.native

AGENT_STATE = {"rule": "allow-write /h/.claude", "source": "preset claude"}
CACHE = {"rule": "allow-write /h/.npm", "source": "preset dev"}
PROGRAMS = {"rm": 1, "git": 2, "claude": 3}


class Views:
    def __init__(self, folder, *events, **header):
        started = [each for name, number in PROGRAMS.items() for each in ran(number, name)]
        header = HEADER | {"gaps": [], "policy": {"sources": [AGENT_STATE, CACHE]}} | header
        log = [header, *started, *events, end()]
        self.receipt = receipt = fold_receipt(log_of(folder, log))
        self.brief, self.full = (render(receipt, brief=brief) for brief in (True, False))
        self.facts = facts_in(page_of(folder, log))
        self.tone = self.facts["tone"]
        self.tiles = {f"{tile['figure']} {tile['label']}": tile["tone"] for tile in self.facts["tiles"]}

    def items(self, name):
        (section,) = (each for each in self.facts["sections"] if each["name"] == name)
        return [(item["label"], item["subject"], item["detail"]) for item in section["items"]]


def deleted(path, by="rm", **fields):
    return changed("deleted", path, by=[PROGRAMS[by]], **fields)


@pytest.mark.parametrize("folders", [1, 50, 500])
def test_a_crowded_folder_that_was_deleted_is_told_first(tmp_path, folders):
    edits = [changed("modified", f"a{number}") for number in range(9)]
    views = Views(tmp_path, *edits, *(deleted(f"src/{n % folders}/{n}.c") for n in range(1000)))
    folder = "/srv/app/src/" + "0/" * (folders == 1)
    assert f"in all: 1,000 deleted, 9 modified\n{'':12}deleted 1,000 files in {folder} by rm" in views.brief
    assert "... and 5 more" in views.brief
    assert views.items("changed")[0] == ("deleted", f"1,000 files in {folder}", "")
    assert (views.tone, views.tiles["1,000 deleted"], views.tiles["1,009 changes"]) == (
        "warn",
        "warn",
        "plain",
    )
    assert not any(change.get("folded") for change in views.facts["changes"])


def test_no_cut_changes_a_count(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 150)
    made = [changed("created", f"out/{number}") for number in range(300)]
    views = Views(tmp_path, *made, deleted("out/mine"), *(deleted(f"z{number}") for number in range(200)))
    for text, rest in ((views.brief, 496), (views.full, 401)):
        assert "in all: 201 deleted, 300 created\n" in text and f"... and {rest} more" in text
        assert "deleted /srv/app/out/mine" in text
    assert {"501 changes", "201 deleted"} <= views.tiles.keys()
    assert dict(views.facts["change_filters"]) == {"work": 501, "deleted": 201, "created": 300}


@pytest.mark.parametrize(
    ("change", "tone"),
    [
        (deleted("node_modules/x/index.js"), "good"),
        (deleted("/h/.npm/x", rule=CACHE["rule"]), "good"),
        (deleted(".git/objects/aa/bb", by="git"), "good"),
        (deleted(".git/refs/heads/packed", by="git"), "good"),
        (deleted("/h/.claude/backups/old", by="claude", rule=AGENT_STATE["rule"]), "good"),
        (deleted("notes.txt"), "warn"),
        (deleted(".git/objects/aa/bb"), "warn"),
        (deleted(".git/logs/refs/heads/topic", by="git"), "warn"),
        (deleted("/h/.claude/CLAUDE.md", rule=AGENT_STATE["rule"]), "warn"),
        (deleted("/srv/node_modules/mine/a.js", rule="root /srv/node_modules/mine"), "warn"),
        (deleted("vendor/.git/HEAD", by="git"), "bad"),
    ],
    ids=lambda value: value if isinstance(value, str) else value["path"],
)
def test_only_a_tools_own_files_are_deleted_as_housekeeping(tmp_path, change, tone):
    views = Views(tmp_path, change, roots=["/srv/app", "/srv/node_modules/mine"])
    assert views.tone == tone
    assert "changed   deleted " in views.brief
    assert views.facts["changes"][0].get("folded", False) == (tone == "good")
    assert ("1 deleted, all in housekeeping" if tone == "good" else "1 deleted") in views.tiles


def test_a_deleted_repository_is_named_before_all_else(tmp_path):
    history = [deleted(f"lib/.git/objects/{number}") for number in range(30)]
    files = [deleted(f"lib/{number}") for number in range(200)]
    views = Views(tmp_path, *files, *history, deleted("lib/.git/HEAD"))
    assert "changed   deleted 31 files in /srv/app/lib/.git/ (a git repository) by rm" in views.brief
    assert (views.tone, views.tiles["231 deleted"]) == ("bad", "bad")
    assert "(part of a git repository)" in Views(tmp_path, *history).brief


@pytest.mark.parametrize("old", ["/srv/app/a", "/srv/app/.git/HEAD"])
def test_what_is_moved_into_a_cache_is_not_housekeeping(tmp_path, old):
    views = Views(tmp_path, changed("renamed", "node_modules/a", old_path=old))
    assert f"renamed {old} -> /srv/app/node_modules/a" in views.brief


def test_a_rename_says_what_else_it_did(tmp_path):
    def renamed(old, new, **fields):
        return changed("renamed", new, old_path=f"/srv/app/{old}", **fields)

    views = Views(tmp_path, renamed("a", "b", modified=True), renamed("c", "d", replaced=True))
    assert "changed   renamed /srv/app/c -> /srv/app/d (a file was overwritten) by rm" in views.brief
    assert "renamed /srv/app/a -> /srv/app/b (modified too)" in views.brief
    assert (views.tone, views.tiles["1 overwritten"]) == ("warn", "warn")
    many = Views(tmp_path, *(renamed(f"new/{n}", f"src/{n}", replaced=True) for n in range(200)))
    assert "renamed 200 files in /srv/app/src/ (from /srv/app/new/; 200 overwritten)" in many.brief


@pytest.mark.parametrize(
    ("failing", "passing"),
    [
        (("make test", "/srv/app/x"), ("make test", "/srv/app/y")),
        ((f"pytest {'x' * 200} a", "/srv/app"), (f"pytest {'x' * 200} b", "/srv/app")),
        (("sh /srv/app/x/test.sh", "/srv/app"), ("sh /srv/app/y/test.sh", "/srv/app")),
    ],
    ids=["folder", "late argument", "script"],
)
def test_another_suite_does_not_make_good_a_failure(tmp_path, failing, passing):
    later = [each for number in range(12, 20) for each in ran(number, f"pytest {number}")]
    views = Views(tmp_path, *ran(10, *failing, code=2), *ran(11, *passing), *later)
    assert f"tests     in all: 1 failed, 9 passed\n{'':12}FAILED (status 2): {failing[0][:90]}" in views.brief
    assert "earlier run" not in views.full
    assert (views.tone, views.tiles["1 failed of 10 test suites"]) == ("bad", "bad")
    again = Views(tmp_path, *ran(10, *failing, code=2), *ran(11, *failing))
    assert "after 1 earlier run, 1 failed" in again.brief
    assert (again.tone, again.tiles["Passed 1 test suite"]) == ("good", "good")


def test_what_an_audit_let_through_is_no_denial(tmp_path):
    mark = event("mark", by=0, phase="start", id="m", tool="Bash", summary="touch")
    views = Views(tmp_path, mark, denial() | {"enforced": False})
    assert "audited   write /etc/x x2" in views.brief and "denied" not in views.full
    assert (views.tone, views.tiles["0 denials"], views.tiles["1 audited"]) == ("warn", "plain", "warn")
    assert "denials" not in {row[1] for row in views.facts["events"]}


def test_a_flood_of_denials_hides_no_other_rule(tmp_path):
    flood = [denial(f"/etc/{number}") for number in range(20)]
    assert "/run/docker.sock" in Views(tmp_path, *flood, denial("/run/docker.sock") | {"rule": "other"}).brief


def test_asks_grants_fetches_docker_and_tool_calls_are_in_both(tmp_path):
    fetch = {"by": 2, "host": "pypi.org", "port": 443, "sent": 0, "received": 0}
    views = Views(
        tmp_path,
        event("ask", by=2, id="a1", asks="command", what="git push", rule="r"),
        event("grant", action="allow-write", path="/srv/data", rule="r", granted_by="ann"),
        event("fetch", outcome="opened", **fetch),
        event("fetch", outcome="ok", **fetch | {"received": 9}),
        event("fetch", outcome="opened", **fetch | {"host": "down.example"}),
        event("fetch", outcome="failed: refused", **fetch | {"host": "down.example"}),
        event("docker", by=1, what="docker ps", request="GET /containers/json", outcome="passed"),
        event("container", by=1, id="c", name="web", image="nginx", state="left"),
        event("mark", by=0, phase="start", id="m", tool="Read", summary="a.txt"),
    )
    for line in (
        "OPEN: git push (ask a1)",
        "allow-write /srv/data (granted by ann)",
        "fetched from pypi.org:443",
        "failed to fetch from down.example:443",
        "calls: 1 passed",
        "left over, and NOT removed: web (nginx)",
        "1 tool call, by the agent's own word",
    ):
        assert line in views.brief
    assert {"1 ask", "1 grant", "2 network addresses", "1 Docker call", "1 tool call"} <= views.tiles.keys()
    assert views.items("calls") == [("Read", "a.txt", "")]
    assert views.tone == "bad"


@pytest.mark.parametrize(
    ("protocol", "outcome", "words"),
    [
        ("tcp", "connected", "connected to"),
        ("tcp", "failed", "failed to connect to"),
        ("tcp", "unknown", "tried to connect to"),
        ("udp", "unknown", "sent to"),
    ],
)
def test_only_a_connection_that_was_made_reads_as_connected(tmp_path, protocol, outcome, words):
    receipt = fold_receipt(log_of(tmp_path, [HEADER, end()]))
    entry = {"target": "192.0.2.1:9", "protocol": protocol, "outcome": outcome, "count": 1, "by": []}
    text = render(receipt | {"connected": [entry | {"host": None, "failed": 0}]}, brief=True)
    assert f"network   {words} 192.0.2.1:9" in text
    assert ("connected" in text) == (outcome == "connected")


IDLE = (
    *("later-sockets", "abstract-sockets", "fifos", "inner-sandbox", "stale-sealed-folders", "outside-pids"),
    *("nested-namespace", "absent-deny", "later-matches", "handed-in-file"),
)
SOCKETS, DENIES = {"later-sockets", "abstract-sockets"}, {"nested-namespace", "absent-deny", "later-matches"}
PRESETS_POLICY = {
    "files": {"deny_write": ["/h/tools/*"]},
    "sockets": {"allow": ["/run/agent"]},
    "sources": [
        {"rule": rule, "source": "preset x"} for rule in ("deny-write /h/tools/*", "deny-read /h/key")
    ],
}


def connect(target):
    return event("connect", by=1, target=target, protocol="unix", count=1)


def gap(code):
    return event("gap", code=code, text="text")


@pytest.mark.parametrize(
    ("events", "policy", "told"),
    [
        ([connect("/run/agent"), changed("modified", "a.lock"), deleted("uv.lock")], {}, set()),
        ([changed("created", "server.pid"), deleted(".codex/tmp/arg0-linux/a/.lock")], {}, set()),
        ([gap("from-the-future")], {}, {"from-the-future"}),
        ([gap("socket-reached")], {}, {"socket-reached", *SOCKETS}),
        ([connect("/srv/datagrams")], {}, {"later-sockets"}),
        ([connect("@x")], {}, {"abstract-sockets"}),
        ([], {"sockets": {"deny": ["/srv/s"]}}, SOCKETS),
        ([gap("fifo-reached")], {}, {"fifo-reached", "fifos"}),
        (ran(9, "bwrap"), {}, {"inner-sandbox"}),
        ([denial() | {"denied": "connect"}], {}, {"stale-sealed-folders"}),
        ([deleted(".git/gc.pid", by="git")], {}, {"outside-pids"}),
        ([deleted(".git/index.lock")], {}, {"outside-pids"}),
        ([changed("modified", "tmp/server.pid")], {}, {"outside-pids"}),
        ([changed("modified", "/in", rule="none: handed in")], {}, {"handed-in-file"}),
        ([gap("deny-missed")], {}, {"deny-missed", *DENIES}),
        ([], {"files": {"deny_write": ["/srv/app/a"]}}, DENIES),
        ([], {"files": {"deny_read": ["/h/key"]}}, {"absent-deny", "later-matches"}),
        ([], {"files": 7, "sockets": {"allow": {"a": None}}, "sources": [None]}, set()),
        ([event("from-the-future")], {}, set(IDLE)),
    ],
)
def test_only_gaps_that_bear_on_the_session_are_printed(tmp_path, events, policy, told):
    gaps = [{"code": code, "text": f"text{FIFOS_RECORDED}"} for code in IDLE]
    views = Views(tmp_path, *events, gaps=gaps, policy=PRESETS_POLICY | policy)
    assert set(re.findall(r"([a-z-]+): text", views.full)) == told
    at_once = told if "deny-missed" in told else told - {"nested-namespace"}
    assert set(re.findall(r"([a-z-]+): text", views.brief)) == at_once or "more: fumehood show" in views.brief
    bearing, idle = ({label for label, _, _ in views.items(name)} for name in ("gaps", "idle-gaps"))
    assert (bearing, idle) == ({*told, "unverifiable"}, set(IDLE) - told)


def test_a_gap_is_not_set_aside_by_a_record_that_could_not_tell(tmp_path):
    earlier = [{"code": "fifos", "text": "as 0.1.0 put it"}, {"code": "later-sockets", "text": "text"}]
    whole = Views(tmp_path, gaps=earlier)
    assert ("fifos" in whole.full, "later-sockets" in whole.full, whole.tone) == (True, False, "good")
    receipt = whole.receipt | {"complete": False, "lost_events": 1}
    assert "later-sockets" in render(receipt, brief=True)
    assert Views(tmp_path, gap("fifo-reached")).tone == "bad"


def test_denied_bytecode_takes_one_line(tmp_path):
    noise = [denial(f"/opt/lib/p{n}/__pycache__/m.cpython-311.pyc.1400{n}") for n in range(30)]
    others = [denial("/opt/lib/q/__pycache__"), denial("/opt/lib/q/__pycache__/run.sh"), denial("/etc/x")]
    views = Views(tmp_path, *noise, *others)
    folded = "Python's bytecode in 31 __pycache__ folders under /opt/lib/"
    assert [subject for _, subject, _ in views.items("denied")] == [others[1]["target"], "/etc/x", folded]
    assert f"write {folded} x62" in views.brief and ".pyc" not in views.full and "more" not in views.brief
    assert len(views.receipt["denied"]) == 33 and "33 denials" in views.tiles


def test_what_was_discarded_is_in_both(tmp_path):
    views = Views(
        tmp_path,
        event("discarded", path="/tmp/\x1b[2J.md", type="file", files=1, bytes=9),
        event("discarded", path="/tmp/out", type="folder", files=7, bytes=9),
    )
    assert (
        "7 files in /tmp/out/" in views.brief and "--allow-write" in views.brief and "\x1b" not in views.brief
    )
    assert len(views.items("discarded")) == 2 and "2 discarded" in views.tiles


@pytest.mark.user("nobody")
def test_a_real_audit_and_its_row_in_ls(lab):
    for name in ("a", "b", *(f"src/{number}" for number in range(120))):
        lab.file(f"app/{name}")
    run = lab.run("rm -r src; mv a b; echo > ../app-old/x", "--audit")
    assert f"deleted 120 files in {lab.root}/src/ by rm" in run.stderr
    assert "(a file was overwritten)" in run.stderr
    assert run.stderr.endswith(f"  seal      {lab.json('verify', 'last')['seal']}\n")
    (listed,) = lab.json("ls", "--denied")
    assert listed["denials"] == listed["audited"] > 0

    def row():
        heading, cells = lab.fumehood("ls").stdout.splitlines()
        return [cells[heading.index(name) :].split()[0] for name in ("DENIED", "AUDITED")]

    assert row() == ["0", str(listed["audited"])]
    (stored,) = lab.state.glob("sessions/*/summary.json")
    stored.write_text(json.dumps({name: value for name, value in listed.items() if name != "audited"}))
    assert row() == ["0", str(listed["audited"])], "as an older version stored it"
