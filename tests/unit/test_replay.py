"""`replay` of logs, through the command's own entry point. No session runs."""

import contextlib
import gzip
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.base.text import command_line
from fumehood.cli.commands import replay
from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.log.reader import LogReader
from fumehood.observer.replay import events as replay_events
from fumehood.observer.replay.judge import QuickJudge
from fumehood.policy.model import Credential, Policy
from fumehood.policy.rules import ACTIONS, Rules

pytestmark = pytest.mark.native

FIXTURE = Path(__file__).with_name("fixtures") / "format-1.jsonl"
TEXT = FIXTURE.read_text()
EVENTS = [event for event in map(json.loads, TEXT.splitlines()) if event["kind"] != "seal"]
HEADER, END = EVENTS[0], EVENTS[-1]
START = "2026-12-25T12:59:58.000000Z"


class Player:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, log, *flags, policy=None):
        """`log` is bytes, or a list of events."""
        data = log if isinstance(log, bytes) else "".join(json.dumps(each) + "\n" for each in log).encode()
        (self.folder / "log").write_bytes(data)
        if policy is not None:
            (self.folder / "policy.toml").write_text(policy)
            flags = (*flags, "--policy", str(self.folder / "policy.toml"))
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            invocation = Invocation(["replay", str(self.folder / "log"), *flags])
            self.status = replay.main(Parser("replay", "test"), invocation)
        self.err = err.getvalue()
        return out.getvalue()

    def json(self, log, *flags, **options):
        return [json.loads(line) for line in self(log, "--json", *flags, **options).splitlines()]

    def verdicts(self, log, policy, *flags):
        return [
            (each["verdict"]["would"], each["verdict"]["rule"])
            for each in self.json(log, *flags, policy=policy)
        ]


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    return Player(tmp_path_factory.mktemp("replay"))


def session(*events, **policy):
    """A whole log. `policy` amends the recorded one."""
    recorded = Policy.from_json(HEADER["policy"])._replace(**policy).to_json()
    events = [HEADER | {"policy": recorded}, *({"time": START, **each} for each in events), END]
    return [event | {"seq": number} for number, event in enumerate(events)]


def file(kind, path, **fields):
    return {"kind": kind, "by": 1, "path": path, "rule": "root /srv/app", **fields}


def run(exe, *argv):
    return {"kind": "exec", "id": 1, "parent": None, "pid": 9, "argv": argv, "exe": exe, "cwd": "/srv/app"}


def denial(kind, target, rule, enforced=True):
    fields = {"denied": kind, "target": target, "rule": rule, "enforced": enforced}
    return {"kind": "deny", "by": 1, "hint": "", "count": 1, **fields}


def connect(target):
    return {"kind": "connect", "by": 1, "target": target, "protocol": "unix", "count": 1}


def test_the_timeline_says_when_who_what_and_why(play):
    lines = [" ".join(line.split()) for line in play(EVENTS).splitlines()]
    assert "12:59:57.805 rm#4 delete /srv/app/c [root /srv/app]" in lines
    assert "12:59:57.807 sh#1 DENIED exec /usr/bin/od [deny-exec /usr/bin/od]" in lines
    assert r"12:59:57.806 sh#1 create /srv/app/caf\xe9 [root /srv/app]" in lines
    assert (play.status, lines[-2]) == (0, "12:59:57.857 - end exited with status 3")
    assert lines[-1].startswith("note: the log is not verifiable: it has no seals")


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(TEXT.encode("utf-16")),
        TEXT.rstrip().encode(),
    ],
    ids=["plain", "gzip", "crlf", "utf-16", "both", "no-last-newline"],
)
def test_json_gives_back_each_event_however_the_log_was_saved(play, data):
    assert (play.json(data), play.err) == (EVENTS, "")


@pytest.mark.parametrize(
    ("log", "said"),
    [
        (TEXT[: TEXT.index('"kind":"listen"')].encode(), "cut off"),
        (gzip.compress(TEXT.encode())[:-200], "cut off"),
        (TEXT.replace('"kind":"listen"', "!").encode(), "1 line could not be read, from line 22"),
        (EVENTS[:-1], "stops before the session's end"),
        (EVENTS[:5] + EVENTS[7:], "2 events are missing"),
        ([*EVENTS[:-1], END | {"lost_events": 7}], "7 events were lost"),
    ],
    ids=["cut", "cut-gzip", "damaged", "abandoned", "dropped", "lost"],
)
def test_what_a_log_lacks_is_said_and_leaves_a_policy_undecided(play, log, said):
    text = play(log)
    assert said in text and "sed#2" in text and play.status == 0
    assert (play(log, policy="").count("could not tell"), play.status) == (1, 2)
    assert (play.verdicts(log, "exec.deny = 'sh'")[0][0], play.status) == ("refuse", 1)


PUSH = "deny-command git push"


@pytest.mark.parametrize(
    ("event", "verdicts"),
    [
        (run("/usr/bin/git", "git", "-C", "a", "push"), [("refuse", PUSH)]),
        (run("/usr/bin/git", "git", "log", "push"), []),
        (run("/usr/bin/node", "node", "/usr/bin/npm", "publish"), [("maybe", "ask-command npm publish")]),
        (run("/usr/bin/git", "git", "-c", "a=b", "pu") | {"argv_cut": True}, [("maybe", PUSH)]),
        (run("/usr/bin/git", "git", "commit", "-m", "lo") | {"argv_cut": True}, []),
        (run("/usr/bin/git"), []),
        (denial("exec", "git -C 'a b' push", "ask-command git"), [("refuse", PUSH)]),
        (denial("exec", command_line(["git", "-C", "a " * 400], 500), "ask-command git"), [("maybe", PUSH)]),
        (denial("exec", "git fetch", "deny-command git fetch"), [("allow", "no command rule")]),
        (denial("exec", 'git "', "deny-command git"), [("maybe", "no decision")]),
    ],
)
def test_command_rules_judge_by_the_recorded_arguments(play, event, verdicts):
    policy = "[exec]\ndeny_commands = 'git push'\nask_commands = 'npm publish'"
    assert play.verdicts(session(event), policy) == verdicts


def test_asks_grants_and_marks_get_no_verdict(play):
    log = session(*({"kind": kind} for kind in ("ask", "decision", "grant", "mark", "call")))
    assert play.verdicts(log, "exec.deny_commands = 'git'") == []


def test_unknown_kinds_are_kept_and_counted(play):
    log = session({"kind": "novel", "size": 3}, {"kind": "novel", "by": [], "time": 5})
    assert play.json(log, "--kind", "novel") == log[1:3]
    assert "2 events of a kind unknown to this version: novel x2" in play.err
    assert '{"size": 3}' in play(log)
    with pytest.raises(FumehoodError, match="no event has the kind 'denied'"):
        play(log, "--kind", "denied")


def test_filters(play):
    def numbers(*flags):
        return [event["seq"] for event in play.json(EVENTS, *flags)]

    assert numbers("--kind", "deny,listen", "--kind", "end") == [17, 18, 20, 30]
    assert numbers("--path", "b") == numbers("--path", "/srv/app/b/") == [8, 29]
    assert numbers("--path", "/srv/app/a", "--kind", "file") == [5]
    assert numbers("--path", "/srv/ap") == []


def test_speed_scales_the_recorded_pauses(play, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.append(clock.pop() + seconds))
    play(session(file("open", "/srv/app/a", time="2026-12-25T13:00:07.792997Z")), "--speed", "4")
    assert clock == [pytest.approx(2.5)]
    for bad in ("0", "-1", "nan", "fast"):
        with pytest.raises(FumehoodError, match="not a number above 0"):
            play(EVENTS, "--speed", bad)


def test_following_joins_a_line_that_arrives_in_pieces(tmp_path):
    path, first = tmp_path / "log", TEXT.index("\n") + 1
    path.write_text(TEXT[:first])
    pieces = [TEXT[start : start + 97] for start in range(first, len(TEXT), 97)]
    with path.open("rb") as reading, path.open("a", buffering=1) as writing:

        def wait():
            writing.write(pieces.pop(0))
            writing.flush()
            return bool(pieces)

        log = LogReader(reading, "log")
        log.follow(wait)
        assert [event["seq"] for _, event in log.events(skip=("seal",))] == list(range(1, 31))
    assert not log.is_cut and not log.damaged_lines


def test_a_long_lived_program_keeps_its_name_while_others_are_forgotten(play, monkeypatch):
    monkeypatch.setattr(replay_events, "_REMEMBERED", 4)
    events = [run("/usr/bin/make")]
    for number in range(2, 30):
        events += [run("/usr/bin/cc") | {"id": number}, file("open", "/srv/app/a")]
    text = play(session(*events, file("open", "/srv/app/b", by=2)))
    assert (text.count("make#1"), text.count("?#2 ")) == (29, 1)


HOSTILE = st.recursive(
    st.sampled_from(
        [None, True, -1, 10**400, 1e999, "", "/", "\x1b]0;x\x07\n\u202e", "\ud800", "/a" * 20_000]
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["code", "x"]), inner),
    max_leaves=3,
)
STRICT = (
    "files.deny_write = '**/.git/hooks'\nexec.only = ['sh', 'sed']\nlimits = {timeout = 1, max_execs = 3}"
)


@given(st.data())
def test_no_field_gives_a_traceback_or_reaches_the_terminal(play, data):
    events = [dict(event) for event in EVENTS]
    for _ in range(8):
        event = data.draw(st.sampled_from(events))
        event[data.draw(st.sampled_from(sorted(event)))] = data.draw(HOSTILE)
    for flags, policy in (((), None), (("--json",), None), (("--path", "a"), None), ((), STRICT)):
        try:
            text = play(events, "--speed", "inf", *flags, policy=policy)
        except FumehoodError as error:
            assert "header" in error.cause or "format" in error.cause
            continue
        assert (text + play.err).replace("\n", "").isprintable()
        if "--json" in flags:
            assert all(json.loads(line, parse_constant=pytest.fail) for line in text.splitlines())


_WITHOUT_LINUX = """
import os, sys
for name in ("fcntl", "pwd", "grp", "termios", "resource", "ctypes", "psutil", "subprocess",
             "fumehood.linux", "fumehood.probes"):
    sys.modules[name] = None
for name in ("getuid", "geteuid", "getgid", "fork", "execv", "execve", "posix_spawn", "system"):
    delattr(os, name)
import sysconfig; sysconfig.get_config_vars()
sys.platform = "elsewhere"
from fumehood.cli.main import main
sys.exit(main())
"""


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("show", "exited with status 3"),
        ("replay --follow", "rm#4"),
        ("replay --preset dev", "refused nothing"),
    ],
)
def test_a_file_opens_without_linux(arguments, said):
    command = [sys.executable, "-I", "-c", _WITHOUT_LINUX, *arguments.split(), FIXTURE.name]
    done = subprocess.run(command, cwd=FIXTURE.parent, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and said in done.stdout


OUTSIDE = "default: no writes outside the roots"


def test_the_same_policy_refuses_the_same_and_nothing_that_happened(play):
    verdicts = play.verdicts(EVENTS, "exec.deny = 'od'")
    assert (verdicts, play.status) == ([("refuse", OUTSIDE), ("refuse", "deny-exec /usr/bin/od")], 0)
    verdicts = play.verdicts(EVENTS, "files.allow_write = '/srv/outside'")
    assert ([would for would, _ in verdicts], play.status) == (["allow", "allow"], 0)


def test_paths_are_those_of_the_recording_host(play, monkeypatch):
    monkeypatch.setenv("HOME", "/srv/app")
    monkeypatch.setenv("PLACE", "/srv/app")
    log = session(file("open", "/home/example/a"), file("open", "/srv/app/a"), file("open", "/srv/app/etc/a"))
    policy = "files = {allow_write = '~', deny_write = ['a', '${PLACE:-/none}']}"
    assert play.verdicts(log, policy) == [("refuse", "deny-write /srv/app/a")]
    log[0] = session(policy_files=("/srv/app/etc/policy.toml",))[0]
    assert play.verdicts(log, policy) == [("refuse", "deny-write /srv/app/etc/a")]
    with pytest.raises(FumehoodError, match="A record holds no environment"):
        play(log, policy="files.deny_write = '$PLACE'")


MOVE = file("rename", "/srv/app/b", old_path="/srv/app/a")
LATE = {"time": "2026-12-25T13:00:58.000000Z"}


@pytest.mark.parametrize(
    ("events", "stops", "lets_by", "status"),
    [
        ([MOVE], "files.deny_write = 'a'", "files.deny_write = 'ab'", 1),
        ([MOVE], "files.deny_write = 'a/key'", "files.deny_write = '**/key'", 1),
        ([MOVE], "files.deny_write = '**/a/key'", "", 2),
        ([file("create", "/srv/app/a", type="folder"), MOVE], "files.deny_write = '**/a/key'", "", 1),
        (
            [file("create", "/srv/app/a", type="file"), MOVE],
            "files.roots = 'c'",
            "files.deny_write='**/a/k'",
            1,
        ),
        ([file("create", "/srv/app/a", type="symlink")], "files.deny_write = '**/a/key'", "", 1),
        ([file("link", "/srv/app/b", old_path="/srv/app/a")], "files.deny_read = 'a'", "", 1),
        ([file("write", "/srv/app/out")], "files.deny_write = 'out'", "", 2),
        ([file("open", "/tmp/x")], "", "files.private_tmp = true", 1),
        ([], "files.deny_read = '~/.ssh'", "files.deny_write = '~/.ssh'", 2),
        ([run("/usr/bin/dash", "sh")], "exec.deny = 'sh'", "exec.only = 'sh'", 1),
        ([run("/usr/bin/rm", "x")], "exec.deny = '/bin/rm'", "exec.deny = '/opt/rm'", 1),
        ([run("/opt/go/bin/go", "go")], "exec.deny = 'go'", "exec.deny = 'gofmt'", 1),
        ([run("/srv/app/evil", "git")], "exec.only = 'git'", "exec.only = './evil'", 1),
        ([run("/usr/bin/env", "/usr/bin/env", "node", "/usr/bin/npm")], "exec.deny = 'npm'", "", 2),
        ([run("/usr/bin/id")] * 3, "limits.max_execs = 2", "limits.max_execs = 3", 1),
        ([run("/usr/bin/id") | LATE], "limits.timeout = 60", "limits.timeout = 61", 1),
        ([connect("/run/own")], "sockets.deny = '/run/own'", "", 1),
        ([connect("/run/db")], "", "sockets.allow = '/run/db'", 1),
        ([denial("write", "/etc/x", OUTSIDE, enforced=False)], "", "files.allow_write = '/etc'", 1),
    ],
)
def test_each_refusal_beside_a_policy_that_lets_it_by(play, events, stops, lets_by, status):
    log = session(*events, allow_sockets=("/run/db",))
    play(log, policy=stops)
    assert play.status == status
    play(log, policy=lets_by)
    assert play.status == 0


def test_an_audited_exec_counts_once(play):
    over = denial("exec", "/usr/bin/id", "max-execs 1", enforced=False)
    log = session(run("/usr/bin/id"), run("/usr/bin/id"), over, max_execs=1, audit=True)
    assert (play.verdicts(log, "limits.max_execs = 1"), play.status) == ([("refuse", "max-execs 1")] * 2, 1)
    assert ([would for would, _ in play.verdicts(log, "limits.max_execs = 2")], play.status) == (["allow"], 0)


def test_some_denials_hold_under_any_policy(play):
    log = session(
        denial("tamper", "pid 1", "default: may not signal a process outside the session"),
        denial("connect", "127.0.0.1:2375", "default: no Docker ports (2375, 2376)"),
    )
    verdicts = play.verdicts(log, "sockets.allow = '/run'")
    assert ([would for would, _ in verdicts], play.status) == (["refuse", "refuse"], 0)


def _paths(*names):
    return st.lists(st.sampled_from(names), min_size=1, max_size=4).map(lambda each: "/" + "/".join(each))


PATHS = _paths("a", "b", "ab", "tmp", "a.k")
SOME, PATTERNS = (
    st.lists(each, max_size=3).map(tuple) for each in (PATHS, _paths("a", "b", "*", "**", "a*k"))
)


@given(
    st.builds(
        Policy,
        roots=SOME,
        deny_write=PATTERNS,
        deny_read=PATTERNS,
        only_exec=SOME,
        private_tmp=st.booleans(),
        home=PATHS,
        scratch=st.just("/s"),
        temporary_folders=st.just(("/tmp",)),
    ),
    st.lists(PATHS, min_size=20, max_size=20),
)
def test_the_quick_judge_agrees_with_the_rules(policy, paths):
    rules = Rules(policy)
    quick = QuickJudge(rules)
    for path in paths:
        assert [quick.judge(each, path) for each in ACTIONS] == [rules.judge(each, path) for each in ACTIONS]


def reach(target):
    return connect(target) | {"protocol": "tcp"}


def fetch(host, rule, outcome="opened"):
    fields = {"host": host, "port": 443, "rule": rule, "outcome": outcome}
    return {"kind": "fetch", "by": 1, "sent": 0, "received": 0, **fields}


def test_connections_are_judged_by_address_and_may_have_had_a_listed_name(play):
    own = {"kind": "listen", "by": 1, "address": "127.0.0.1", "port": 8000, "protocol": "tcp"}
    log = session(own, *map(reach, ("127.0.0.1:8000", "[::1]:5432", "192.0.2.1:443")))
    assert play.verdicts(log, "") == []
    assert play.verdicts(log, "network.enabled = false") == [("refuse", "no-network")] * 2
    assert play.verdicts(log, "network.only_hosts = ['localhost:5432', '192.0.2.1']") == []
    verdicts = play.verdicts(log, "network.only_hosts = ['localhost:5432', 'a.test']")
    assert (verdicts, play.status) == ([("maybe", "only-host: not on the list")], 2)


def test_fetches_and_refused_hosts_are_judged_by_name(play):
    unlisted = "only-host: not on the list"
    fetched = fetch("a.test", "only-host a.test"), fetch("a.test", "only-host a.test", "ok")
    log = session(*fetched, denial("connect", "b.test:443", unlisted), only_hosts=("a.test",))
    assert play.verdicts(log, "network.only_hosts = 'a.test'") == [("refuse", unlisted)] and play.status == 0
    verdicts = play.verdicts(log, "network.only_hosts = 'b.test'")
    assert verdicts == [("refuse", unlisted), ("allow", "only-host b.test")] and play.status == 1
    assert play.verdicts(log, "") == [("allow", "default: any IP address")]


def test_a_credential_admits_its_upstream(play):
    log = session(
        fetch("a.test", "credential KEY"), credentials=(Credential("KEY", "https://a.test", "URL"),)
    )
    table = "{ variable = 'KEY', upstream = 'https://a.test', base_url_variable = 'URL' }"
    assert play.verdicts(log, f"[network]\nenabled = false\ncredentials = [{table}]") == []
    assert play.verdicts(log, "network.enabled = false") == [("refuse", "no-network")]
