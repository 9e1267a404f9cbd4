"""What real sessions write, against the published schemas."""

import json

import pytest

from tests.formats import assert_fits
from tests.lifecycle.watch import keep, succeed

pytestmark = pytest.mark.user("nobody")

WORK = """
echo > "$(printf 'caf\\351')"; ln a twin; echo more >> a; chmod 600 a; mv b moved; rm c; echo > ../app-old/x
python3 -c '
import mmap, os, socket, time
with open("moved", "r+b") as file:
    mmap.mmap(file.fileno(), 0)[0] = 65
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
os.fork() or time.sleep(99)' >/dev/null 2>&1
"""


def lines_of(lab, session):
    log = lab.state / "sessions" / session / "effects.jsonl"
    return [*map(json.loads, log.read_bytes().splitlines())]


def test_a_sessions_log_and_receipts_fit_the_schemas(lab):
    for name in "abc":
        lab.file(f"app/{name}")
    held = keep(lab, WORK, "--snapshot", "--scrub-env", "--label", "a=b")
    succeed(lab, "grant", held.id, "--allow-write", lab.outside)
    assert_fits([], lab.json("show", held.id))
    succeed(lab, "stop", held.id)
    lines = lines_of(lab, held.id)
    assert_fits(lines, lab.json("show", held.id))
    assert {line["kind"] for line in lines} >= {
        *("header", "exec", "exit", "create", "open", "write", "map", "attr", "rename", "link", "delete"),
        *(
            "deny",
            "connect",
            "listen",
            "leftover",
            "command_end",
            "grant",
            "change",
            "content",
            "end",
            "seal",
        ),
    }


@pytest.mark.native
def test_run_loads_no_definition(lab):
    """Making their classes would add milliseconds to every start."""
    run = lab.run("echo > a", "--snapshot", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "fumehood.observer.log.validation" in loaded
    assert loaded.isdisjoint({"fumehood.observer.events", "fumehood.observer.receipt.model"})
