"""The lines for journald and syslog, as a listener of the test's own gets them."""

import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from fumehood.service.cleanup import journal
from fumehood.state.folder import StateFolder
from tests.client.accounts import Accounts
from tests.lab import wait_for
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
FLOOD = "for i in $(seq 200); do true > ../app-old/$i; done; true > ../app-old/1; /usr/bin/id"


def received(listener):
    lines = []
    try:
        while True:
            lines.append(listener.socket.recv(1 << 16).decode())
    except BlockingIOError:
        return lines


def with_journal(lab, listener_path, *argv, prefix=()):
    """In a mount namespace whose journal is the test's."""
    script = (
        'mount -t tmpfs none /run && mkdir -p /run/systemd/journal && ln -s "$0" /run/systemd/journal/socket'
        ' && exec "$@"'
    )
    return lab.call(*prefix, "unshare", "--mount", "sh", "-c", script, listener_path, *argv)


def entries(listener):
    return [dict(field.split("=", 1) for field in line.splitlines()) for line in received(listener)]


def at_the_end(listener):
    return [each for each in entries(listener) if each["FUMEHOOD_EVENT"] != "live_denial"]


def test_what_needs_a_look_is_told_once_while_the_session_lives(lab):
    listener = lab.listen(path := lab.top / "journal", socket.SOCK_DGRAM)
    key = lab.file("home/.aws/credentials")
    script = f"for i in 1 2; do touch ../app-old/a; cat {key} >.envrc; echo >.plain; done"
    with_journal(lab, path, *lab.run_line(script, "--keep"))
    heard = []
    wait_for(lambda: heard.extend(entries(listener)) or len(heard) >= 3, "three lines")
    assert lab.json("ls")[0]["state"] == "kept"
    told = {(each["FUMEHOOD_EVENT"], each.get("FUMEHOOD_PATH") or each["FUMEHOOD_TARGET"]) for each in heard}
    assert len(heard) == 3 and told == {
        ("live_denial", f"{lab.outside}/a"),
        ("unexpected_read", str(key)),
        ("flagged_change", f"{lab.root}/.envrc"),
    }
    with_journal(lab, path, *lab.run_line("echo >>.envrc"))
    assert {each["FUMEHOOD_EVENT"] for each in entries(listener)} == {"session_end", "flagged_change"}


def test_journald_gets_the_seal_and_the_folded_denials(lab):
    listener = lab.listen(path := lab.top / "journal", socket.SOCK_DGRAM)
    script = "for i in 1 2 3; do true > '../app-old/a\nFUMEHOOD_SEAL=forged'; done; exit 3"
    with_journal(lab, path, *lab.run_line(["sh", "-c", script, "--token=hush"], "--profile", "ci"))
    receipt = lab.json("show", "last")
    end, denial = at_the_end(listener)
    assert {"FUMEHOOD_EVENT": "session_end", "FUMEHOOD_SEAL": receipt["seal"]}.items() <= end.items()
    assert [end[f"FUMEHOOD_{name}"] for name in ("EXIT_CODE", "COMPLETE", "PROFILE")] == ["3", "true", "ci"]
    assert "hush" not in str(end)
    assert denial["FUMEHOOD_TARGET"] == f"{lab.outside}/a\\nFUMEHOOD_SEAL=forged"
    assert (denial["FUMEHOOD_COUNT"], denial["FUMEHOOD_SESSION"]) == ("3", receipt["session"])
    assert lab.fumehood("verify", "last", "--seal", end["FUMEHOOD_SEAL"]).status == 0


def test_a_reaped_session_is_told_of_once(lab):
    listener = lab.listen(path := lab.top / "journal", socket.SOCK_DGRAM)
    lab.run("true", "--keep")
    os.kill(lab.json("inspect", "last")["supervisor_pid"], signal.SIGKILL)
    reap = (lab.run_line("")[0], "reap", "--older-than", "0")
    wait_for(lambda: "reaped" in with_journal(lab, path, *reap).stdout, "the reaper")
    with_journal(lab, path, *reap)
    (end,) = entries(listener)
    assert (end["FUMEHOOD_STATE"], end["FUMEHOOD_COMPLETE"]) == ("abandoned", "false")
    assert end["FUMEHOOD_SEAL"] == lab.json("show", "last")["seal"]


def test_a_daemon_that_reads_nothing_does_not_hold_the_session(lab):
    listener = lab.listen(path := lab.top / "journal", socket.SOCK_DGRAM)
    assert with_journal(lab, path, *lab.run_line(f"{FLOOD}; exit 7")).status == 7
    assert entries(listener)[0]["FUMEHOOD_EVENT"] in ("session_end", "live_denial")


def test_syslog_gets_json_and_a_flood_hides_no_other_rule(lab):
    run = lab.run(FLOOD, "--deny-exec", "/usr/bin/id")
    state = StateFolder(str(lab.state))
    listener = lab.listen(path := lab.top / "syslog")
    lines = journal.lines_of(state, state.summary(run.receipt["session"]))
    listener.socket.settimeout(PATIENCE)
    with ThreadPoolExecutor() as threads:
        threads.submit(journal.send, lines, "/nonexistent", str(path))
        with listener.socket.accept()[0] as connection, connection.makefile() as stream:
            end, *denials = (json.loads(line.partition(">fumehood: ")[2]) for line in stream)
    assert (end["seal"], end["denials"], end["denials_unlisted"]) == (run.receipt["seal"], 202, 151)
    assert len(denials) == journal.MAX_DENIALS
    assert [(each["kind"], each["count"]) for each in denials[:2]] == [("write", 2), ("exec", 1)]


def test_each_deletion_is_told_with_its_seal_and_who_asked(lab):
    removed, damaged, pruned = (lab.run("true").receipt for _ in range(3))
    (lab.state / "sessions" / damaged["session"] / "summary.json").write_text("{")
    listener = lab.listen(path := lab.top / "journal", socket.SOCK_DGRAM)
    with Accounts(lab) as accounts:
        as_user = (*accounts.prefix()[len(accounts.enter) :], FUMEHOOD)
        for line in (
            (FUMEHOOD, "prune", "--max-size", "0", "--dry-run"),
            (*as_user, "rm", removed["session"]),
            (FUMEHOOD, "prune", "--max-size", "0"),
        ):
            run = with_journal(lab, path, *line, prefix=accounts.enter)
            assert run.status == 0, run.stderr
    fields = ("EVENT", "SESSION", "SEAL", "USER", "DELETED_BY", "REASON")
    told = {tuple(entry[f"FUMEHOOD_{name}"] for name in fields) for entry in entries(listener)}
    assert told == {
        ("record_deleted", receipt["session"], receipt["seal"], "nobody", *why)
        for receipt, why in (
            (removed, ("nobody", "rm")),
            (damaged, ("root", "prune --max-size")),
            (pruned, ("root", "prune --max-size")),
        )
    }
