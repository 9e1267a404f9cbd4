"""Made-up records, for what a real session cannot be made to write."""

import hashlib
import io
import json
import posixpath
import re
import shlex

from fumehood.cli.record import Record
from fumehood.cli.report.page import write_report
from fumehood.observer.log.reader import LogReader

TIME = "2026-01-02T03:04:05.000000Z"
HEADER = {
    "kind": "header",
    "format": 1,
    **dict.fromkeys(("session", "name", "profile", "user", "host", "kernel", "version", "backend"), "x"),
    "labels": {"key": "value"},
    "command": ["make"],
    "started_at": TIME,
    "roots": ["/srv/app"],
    "policy": {},
    "gaps": [{"code": "code", "text": "text"}],
}
SNAPSHOT = {"files": 1, "bytes": 1, "left_out": [], "left_out_count": 0}
RULE = "root /srv/app"


def event(kind, **fields):
    return {"kind": kind, "time": TIME, **fields}


def run(number, parent=None):
    return event(
        "exec", id=number, parent=parent, pid=number, argv=["cc", f"{number}.c"], exe="/bin/cc", cwd="/"
    )


def ran(number, line, cwd="/srv/app", *, code=0, parent=None):
    argv = shlex.split(line)
    return [
        run(number, parent) | {"argv": argv, "exe": f"/bin/{argv[0]}", "cwd": cwd},
        event("exit", id=number, exit_code=code),
    ]


def changed(change, path, **fields):
    path = posixpath.join("/srv/app", path)
    return event(
        "change", **{"path": path, "change": change, "type": "file", "by": [1], "rule": RULE} | fields
    )


def denial(target="/etc/x"):
    return event("deny", denied="write", target=target, rule="r", hint="h", by=1, count=2, enforced=True)


def end():
    return event("end", ended_by="exit", exit_code=0, lost_events=0)


def created(folder, name, content):
    """Its events. The content goes where an unpacked bundle has it."""
    digest, path = hashlib.sha256(content).hexdigest(), f"/srv/app/{name}"
    (folder / "content").mkdir(exist_ok=True)
    (folder / "content" / digest).write_bytes(content)
    after = {"type": "file", "mode": 0o644, "size": len(content), "sha256": digest}
    return [
        event("change", path=path, change="created", type="file", by=[1], rule=RULE),
        event("content", path=path, before=None, after=after),
    ]


def of_every_kind(folder):
    return [
        HEADER | {"snapshot": SNAPSHOT},
        run(1),
        run(2, parent=1),
        event("rename", by=2, path="/srv/app/b", old_path="/srv/app/a", rule=RULE),
        denial(),
        event("connect", by=1, target="192.0.2.1:80", protocol="tcp", count=1),
        event("listen", by=1, address="::1", port=80, protocol="tcp"),
        event("exit", id=2, exit_code=1),
        event("leftover", id=1, pid=1, argv=["cc"], ports=[80], killed=True),
        event("env", dropped=["NAME"]),
        event("ask", by=1, id="a", asks="command", what="git push", rule="r"),
        event("grant", action="allow-write", path="/srv/data", rule="r", granted_by="ann"),
        event("fetch", by=1, host="example.org", port=443, outcome="opened", sent=0, received=0),
        event("docker", by=1, what="docker ps", request="GET /containers/json", outcome="passed"),
        event("container", by=1, id="c", name="web", image="nginx", state="left"),
        event("mark", by=0, phase="start", id="m", tool="Read", summary="b"),
        changed("renamed", ".git/c", old_path="/srv/app/.git/d", replaced=True),
        event("novel", field="value"),
        *created(folder, "b", b"line\n"),
        end(),
    ]


def log_of(folder, events):
    log = io.BytesIO("".join(json.dumps(each) + "\n" for each in events).encode())
    return LogReader(log, str(folder / "effects.jsonl"))


def page_of(folder, events):
    write_report(Record(log_of(folder, events), is_supervised=False), page := io.BytesIO())
    return page.getvalue().decode()


def facts_in(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])
