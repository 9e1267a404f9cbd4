"""inspect, and the filters of ls."""

import json
import os

import pytest

from tests.lab import PYTHON, wait_for
from tests.lifecycle.watch import abandon, assert_explained, keep, kill, server, succeed

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

FAMILY = """
import os, signal, socket, time
ready, tell = os.pipe()
if os.fork():
    print(os.read(ready, 9).decode())
    raise SystemExit
os.closerange(0, 3)
if not os.fork():
    ballast = b"x" * (40 << 20)
    while time.process_time() < 0.1:
        pass
    server = socket.create_server(("127.0.0.1", 0))
    os.write(tell, str(server.getsockname()[1]).encode())
signal.pause()
"""


def listed(lab, *filters, **options):
    return [each["session"] for each in lab.json("ls", *filters, **options)]


def test_the_owner_sees_the_tree_its_figures_and_who_holds_the_port(lab):
    held = keep(lab, [*PYTHON, "-c", FAMILY], "--deny-exec", "/usr/bin/env")
    port = int(held.run.stdout)

    plan = lab.json("inspect", held.id, **lab.as_user())

    assert (plan["session"], plan["state"], plan["backend"]) == (held.id, "kept", lab.backend)
    assert (plan["roots"], plan["gaps"]) == ([str(lab.root)], held.run.receipt["gaps"])
    assert plan["policy"]["exec"]["deny"] == ["/usr/bin/env"]
    assert plan["supervisor_pid"] == held.supervisor
    parent, child = sorted(plan["processes"], key=lambda each: bool(each["listening"]))
    assert {parent["pid"], child["pid"]} == held.work()
    assert child["ppid"] == parent["pid"]
    assert child["memory_bytes"] > 40 << 20 > parent["memory_bytes"]
    assert child["cpu_seconds"] > 0
    assert plan["listening"] == [
        {
            "address": "127.0.0.1",
            "port": port,
            "protocol": "tcp",
            "published": None,
            "by": [1],
            "pids": [child["pid"]],
        }
    ]
    assert listed(lab, "--port", port, **lab.as_user()) == [held.id]


def test_inspect_says_what_stop_and_reap_would_do(lab):
    held = keep(lab, server(), "--name", "web", "--deny-exec", "/usr/bin/env", "--timeout", "2h")
    (pid,) = held.work()
    text = succeed(lab, "inspect", "web").stdout
    facts = (lab.backend, lab.root, "exec.deny: /usr/bin/env", f"port {int(held.run.stdout)}/tcp, pid {pid}")
    assert all(str(fact) in text for fact in facts), text
    assert "would end 1 process " in text
    assert "would spare it: its supervisor is alive" in text

    kill(held.supervisor)
    plan = lab.json("inspect", "web")
    assert (plan["state"], plan["supervisor_pid"]) == ("abandoned", None)
    assert plan["would"]["reap"] == "spare it: it has live processes"

    kill(pid)
    held.wait_until_empty()
    assert lab.json("inspect", "web")["would"]["reap"].startswith("remove")

    succeed(lab, "stop", "web")
    plan = lab.json("inspect", "web")
    assert (plan["processes"], plan["listening"], plan["cgroup"]) == ([], [], None)
    assert plan["would"]["stop"].startswith("do nothing")


def test_ls_finds_the_session_that_holds_a_port_now(lab):
    ended_port = int(lab.run(server()).stdout)
    kept, orphan = keep(lab, server()), keep(lab, server())
    kill(orphan.supervisor)
    for held in (kept, orphan):
        assert listed(lab, "--port", int(held.run.stdout)) == [held.id]
    assert listed(lab, "--port", ended_port) == []
    assert_explained(lab.fumehood("ls", "--port", "70000"), 2, "65535")


def test_ls_filters_by_denials_and_by_time(lab):
    assert listed(lab) == []
    old = lab.run(f"touch {lab.outside}/no").receipt["session"]
    recent = lab.run("true").receipt["session"]
    live, forgotten, orphan = keep(lab), abandon(lab), keep(lab)
    kill(orphan.supervisor)
    summary = lab.state / "sessions" / old / "summary.json"
    summary.write_text(
        json.dumps(json.loads(summary.read_text()) | {"ended_at": "2001-01-01T00:00:00.000000Z"})
    )
    for held in (forgotten, orphan):
        os.utime(lab.state / "sessions" / held.id / "effects.jsonl", (0, 0))

    assert listed(lab) == [orphan.id, forgotten.id, live.id, recent, old]
    assert listed(lab, "--since", "1h") == [orphan.id, live.id, recent]
    assert listed(lab, "--denied") == [old]
    assert listed(lab, "--denied", "--since", "1h") == []
    lab.fumehood("exec", live.id, "--", "touch", lab.outside / "no")
    wait_for(lambda: listed(lab, "--denied") == [live.id, old], "the live session's denial")
    rows = [line.split() for line in succeed(lab, "ls").stdout.splitlines()[1:]]
    assert [row[3] for row in rows] == ["abandoned", "abandoned", "kept", "exited", "exited"]
