"""The receipt for people, of a long run."""

import io
import json
import shlex
from pathlib import Path

import pytest

from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.test_runs import runs_of_tests
from fumehood.observer.receipt.text import render

HEADER = json.loads((Path(__file__).with_name("fixtures") / "format-1.jsonl").read_text().partition("\n")[0])
TIME = HEADER["started_at"]


@pytest.mark.parametrize(
    "line",
    [
        *("/usr/bin/python3 /v/bin/pytest -q", "python3 -B -m pytest", "python -m unittest", "pytest"),
        *(
            "/usr/bin/env node /usr/bin/npm test",
            "node /usr/bin/npm run test:unit",
            "node --test",
            "npx vitest",
        ),
        *(
            "cargo +nightly test",
            "go test ./...",
            "make -j 4 all check",
            "make -C src test",
            "mvn clean test",
        ),
        *("/bin/sh ./run-tests.sh", "python manage.py test", "env CI=1 yarn test", "sh -e ./test.sh"),
    ],
)
def test_a_test_command_is_known(line):
    assert runs_of_tests([{"id": 1, "parent": None, "argv": shlex.split(line)}]) == [1]


@pytest.mark.parametrize(
    "line",
    [
        *(
            "test -f x",
            "sh -c pytest",
            "bash -lc pytest",
            "grep pytest x",
            "pip install pytest",
            "cat test.sh",
        ),
        "make -n test",
        *("npm install test", "cargo check", "pytest --version", "make -C test", "python3", "git add tests"),
    ],
)
def test_other_commands_are_not(line):
    assert runs_of_tests([{"id": 1, "parent": None, "argv": shlex.split(line)}]) == []


def long_run():
    ids = iter(range(1, 10_000))

    def ran(parent, line, code=0):
        number = next(ids)
        fields = {"id": number, "parent": parent, "pid": number, "exe": "/x", "cwd": "/srv/app"}
        events.append({"kind": "exec", **fields, "argv": shlex.split(line)})
        events.append({"kind": "exit", "id": number, "exit_code": code})
        return number

    def changed(path, rule="root /srv/app"):
        events.append(
            {"kind": "change", "path": path, "change": "created", "type": "file", "by": [1], "rule": rule}
        )

    events = []
    agent = ran(None, "agent")
    for code in (2, 2, 0):
        make = ran(ran(agent, "sh -c 'make test'", code), "make test", code)
        for _ in range(200):
            ran(make, "cc -c x.c")
        ran(make, "pytest", code)
    ran(agent, "/usr/bin/env node /usr/bin/npm test", 1)
    for number in range(300):
        changed(f"/srv/app/node_modules/p{number}/index.js")
        changed(f"/srv/app/out/{number % 20}/{number}.o")
        changed(f"/h/.npm/{number}", "allow-write /h/.npm")
    changed("/srv/app/src/fix.c")
    changed("/srv/app/.git/hooks/pre-push")
    denial = {
        "denied": "write",
        "target": "/etc/\x1b[2J",
        "rule": "r",
        "hint": "h",
        "count": 1,
        "enforced": True,
    }
    events.append({"kind": "deny", "by": 1, **denial})
    events.append({"kind": "leftover", "id": 2, "pid": 2, "argv": ["serve"], "ports": [80], "killed": True})
    events += [{"kind": "from-the-future"}] * 2
    events.append({"kind": "end", "ended_by": "exit", "exit_code": 0, "lost_events": 0})
    header = HEADER | {"policy": {"sources": [{"rule": "allow-write /h/.npm", "source": "preset dev"}]}}
    log = "".join(json.dumps({**event, "time": TIME}) + "\n" for event in [header, *events])
    return fold_receipt(LogReader(io.BytesIO(log.encode()), "log"))


def test_a_long_run_fits_a_screen_and_leads_with_what_matters():
    receipt = long_run()
    text = render(receipt, brief=False)
    lines = text.splitlines()
    titles = [title for line in lines[1:] if (title := line[:12].strip())]
    assert titles[:8] == ["command", "record", "denied", "flagged", "leftovers", "tests", "changed", "ran"]
    assert len(lines) < 35
    assert "\x1b" not in text
    for expected in (
        "tests     FAILED (status 1): npm test\n",
        "passed: make test (after 2 earlier runs, 2 failed)\n  changed",
        "changed   created /srv/app/src/fix.c by agent",
        "300 files in /srv/app/node_modules/ ",
        "300 files in /srv/app/out/ ",
        "300 files in /h/.npm/ ",
        "created /srv/app/.git/hooks/pre-push by agent: git hook",
        "make test (status 2), and 201 beneath it",
        "does not know: from-the-future x2",
    ):
        assert expected in text
    assert receipt["unknown_events"] == {"from-the-future": 2}
