"""`export --otlp`, against a loopback receiver that decodes with the official protobufs."""

import base64
import json
import os
import random
import socket
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from fumehood.observer.log.reader import LogReader
from fumehood.observer.otlp.spans import spans_of
from fumehood.observer.otlp.times import Times
from fumehood.observer.receipt.fold import fold_receipt
from tests.lab import Run, wait_for
from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native

TRACE, PARENT = "ab" * 16, "cd" * 8
CALLER = f"00-{TRACE}-{PARENT}-01"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
TIME = "2025-01-01T00:00:01.000000Z"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, headers, answer = self.server.answers.pop(0) if self.server.answers else (200, PROTOBUF, b"")
        self.server.requests.append((self.path, self.headers, len(body)))
        if status == 200:
            for group in ExportTraceServiceRequest.FromString(body).resource_spans:
                self.server.resource = fields(group.resource)
                self.server.spans += [span for scope in group.scope_spans for span in scope.spans]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.requests, server.answers = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def plain(value):
    kind = value.WhichOneof("value")
    return [*map(plain, value.array_value.values)] if kind == "array_value" else getattr(value, kind)


def fields(holder):
    return {pair.key: plain(pair.value) for pair in holder.attributes}


def export(*arguments, program=(FUMEHOOD,), **environment):
    argv = [*program, "export", *map(str, arguments)]
    done = subprocess.run(argv, env=environment, capture_output=True, text=True, timeout=300)
    return Run(done.returncode, done.stdout, done.stderr)


def exec_event(number, parent=None, **more):
    program = {"argv": ["true"], "exe": "/bin/true", "cwd": "/"}
    return {"kind": "exec", "id": number, "parent": parent, "pid": 100 + number, **program, **more}


def write_log(folder, events=(), **more):
    header = dict.fromkeys(("session", "profile", "user", "host", "kernel", "version", "backend"), "x")
    header |= {"format": 1, "name": None, "labels": {}, "command": ["true"], "roots": [], "policy": {}}
    end = {"kind": "end", "ended_by": "exit", "exit_code": 0, "lost_events": 0}
    lines = [{"kind": "header", **header, "gaps": [], "started_at": TIME, **more}, *events, end]
    path = folder / "log.jsonl"
    path.write_text("".join(json.dumps({"time": TIME, **line}) + "\n" for line in lines))
    return path


@pytest.mark.user("nobody")
def test_a_real_session_arrives_as_its_receipt_tells_it(lab, receiver):
    script = r"""touch "$(printf 'odd\377')"; sh -c 'sleep 0.2; touch a; exit 3'
        for i in 1 2; do tee ../app-old/x </dev/null; done; echo >b; exec false"""
    receipt = lab.run(script, "--label", "team=web", env={"TRACEPARENT": CALLER, "TRACESTATE": "a=b"}).receipt
    assert lab.fumehood("export", "last", "--otlp", receiver.url).status == 0
    *spans, root = receiver.spans
    assert fields(root)["fumehood.seal"] == receipt["seal"]
    assert fields(root)["fumehood.label.team"] == "web"
    assert "fumehood.fault" not in fields(root)
    assert root.status.code == root.status.STATUS_CODE_ERROR
    assert receiver.resource["host.name"] == receipt["host"]

    by_id = {fields(span)["fumehood.exec"]: span for span in spans}
    assert list(by_id) == [run["id"] for run in receipt["ran"]]
    for run in receipt["ran"]:
        span, parent = by_id[run["id"]], by_id.get(run["parent"], root)
        sent = [fields(span)[f"process.{name}"] for name in ("pid", "command_args", "exit.code")]
        assert sent == [run["pid"], run["argv"], run["exit_code"]]
        assert span.parent_span_id == parent.span_id
        assert (span.status.code == span.status.STATUS_CODE_ERROR) == (run["exit_code"] != 0)
        started = datetime.fromisoformat(run["started_at"]).timestamp()
        assert span.start_time_unix_nano / 1e9 == pytest.approx(started, abs=1e-5)
        assert span.start_time_unix_nano < span.end_time_unix_nano <= parent.end_time_unix_nano
        if span.name == "sleep":
            assert span.end_time_unix_nano - span.start_time_unix_nano >= 0.19e9

    events = [(actor, event.name, fields(event)) for actor, span in by_id.items() for event in span.events]
    changes = [
        (by, f["file.path"], f["fumehood.change"]) for by, name, f in events if name.endswith("change")
    ]
    assert len(changes) == 3
    assert set(changes) == {(by, c["path"], c["change"]) for c in receipt["changed"] for by in c["by"]}
    exact = [base64.b64decode(f["file.path_base64"]) for *_, f in events if "file.path_base64" in f]
    assert exact == [os.fsencode(lab.root) + b"/odd\xff"]
    (denial,) = receipt["denied"]
    denials = [(by, f["fumehood.target"], f["fumehood.count"]) for by, n, f in events if n.endswith("denial")]
    assert denials == [(by, denial["target"], 1) for by in denial["by"]]

    first, receiver.spans = receiver.spans, []
    assert lab.fumehood("export", "last", "-o", lab.top / "bundle.zip").status == 0
    assert export(lab.top / "bundle.zip", "--otlp", receiver.url).status == 0
    assert receiver.spans == first
    assert (root.trace_id.hex(), root.parent_span_id.hex(), root.trace_state) == (TRACE, PARENT, "a=b")


@pytest.mark.user("nobody")
def test_a_live_session_and_a_cut_log_are_marked(lab, receiver):
    lab.start(["sleep", "600"], "--name", "live")
    wait_for(lambda: '"exe"' in lab.fumehood("show", "live", "--json").stdout, "the exec")

    def send_live():
        receiver.spans.clear()
        assert "is running" in lab.fumehood("export", "live", "--otlp", receiver.url).stderr
        return len(receiver.spans) == 2

    wait_for(send_live, "the exec to be sealed")
    process, root = map(fields, receiver.spans)
    assert process["fumehood.end_unknown"] and "process.exit.code" not in process
    assert (root["fumehood.state"], root["fumehood.settled"]) == ("running", False)

    cut = lab.file("cut.jsonl", next(lab.state.glob("sessions/*/*.jsonl")).read_bytes()[:-9])
    assert "not intact" in export(cut, "--otlp", receiver.url).stderr
    root = fields(receiver.spans[-1])
    assert (root["fumehood.state"], root["fumehood.complete"]) == ("abandoned", False)


@pytest.mark.parametrize(
    ("recorded", "own", "trace", "state", "note"),
    [
        (CALLER, "", TRACE, "old=1", ""),
        (CALLER, f"00-{'12' * 16}-{PARENT}-01", "12" * 16, "new=1", ""),
        (CALLER, "junk", TRACE, "old=1", "not valid"),
        (CALLER[:-1] + "0", "", TRACE, "old=1", "not sampled"),
        (f"00-{'0' * 32}-{PARENT}-01", "", None, "", "not valid"),
        (7, "", None, "", "not valid"),
        (None, "", None, "", ""),
    ],
)
def test_which_trace_it_joins(tmp_path, receiver, recorded, own, trace, state, note):
    log = write_log(tmp_path, traceparent=recorded, tracestate="old=1")
    run = export(log, "--otlp", receiver.url, TRACEPARENT=own, TRACESTATE="new=1")
    (root,) = receiver.spans
    assert run.status == 0 and note in run.stderr and root.trace_id.hex() in run.stderr
    assert (root.parent_span_id.hex(), root.trace_state) == (PARENT if trace else "", state)
    assert root.trace_id.hex() == trace if trace else any(root.trace_id)


@pytest.mark.parametrize("path", ["", "/", "/v1/traces", "/v1/traces/", "/otlp"])
def test_urls_headers_and_a_retry(tmp_path, receiver, path):
    receiver.answers = [(503, {"Retry-After": "0"}, b"")]
    settings = {"OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20t", "OTEL_SERVICE_NAME": "ci"}
    assert export(write_log(tmp_path), "--otlp", receiver.url + path, **settings).status == 0
    asked, headers, _ = receiver.requests[1]
    assert asked == ("/otlp/v1/traces" if path == "/otlp" else "/v1/traces")
    assert (headers["Authorization"], receiver.resource["service.name"]) == ("Bearer t", "ci")


@pytest.mark.parametrize(
    ("execs", "files"), [(3000, 6000), pytest.param(50_000, 100_000, marks=pytest.mark.long)]
)
def test_a_large_session_arrives_whole_in_small_requests(tmp_path, receiver, execs, files):
    change = {"kind": "change", "change": "created", "type": "file", "by": [1], "rule": "root"}
    paths = [f"/app/{number}" + "é" * (8000 if number < 200 else 0) for number in range(files)]
    events = [exec_event(n + 1, n or None) for n in range(execs)] + [{**change, "path": p} for p in paths]
    log = write_log(tmp_path, events, command=["x" * 2_000_000])
    limits = {"OTEL_SPAN_EVENT_COUNT_LIMIT": "1", "OTEL_TRACES_SAMPLER": "always_off"}
    assert export(log, "--otlp", receiver.url, **limits).status == 0
    spans = receiver.spans
    assert len({span.span_id for span in spans}) == len(spans)
    assert sum(span.name == "true" for span in spans) == execs
    assert Counter(fields(event)["file.path"] for span in spans for event in span.events) == Counter(paths)
    first = next(span for span in spans if span.name == "true")
    assert {span.parent_span_id for span in spans if span.events and span != first} == {first.span_id}
    assert max(len(span.events) for span in spans) == 128
    assert max(size for *_, size in receiver.requests) <= 1_000_000
    assert fields(spans[-1])["fumehood.shortened"] == ["process.command_args"]


def partial(rejected):
    verdict = {"rejected_spans": rejected, "error_message": "too old"}
    return ExportTraceServiceResponse(partial_success=verdict).SerializeToString()


@pytest.mark.parametrize(
    ("answer", "status", "words"),
    [
        ((200, PROTOBUF, partial(1)), 2, "rejected 1 span: too old"),
        ((200, PROTOBUF, partial(0)), 0, "warns: too old"),
        (
            (200, {"Content-Type": "application/json"}, b'{"partialSuccess":{"rejectedSpans":"1"}}'),
            2,
            "1 span",
        ),
        ((200, {"Content-Type": "application/json"}, b"{}"), 0, "sent session"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), 2, "other than OTLP"),
        ((302, {"Location": "/login"}, b""), 2, "answered 302"),
        ((401, {}, b""), 2, "OTEL_EXPORTER_OTLP_HEADERS"),
        ((400, PROTOBUF, Status(message="no\x1b tenant").SerializeToString()), 2, "no\\x1b tenant"),
    ],
)
def test_what_the_receiver_answers(tmp_path, receiver, answer, status, words):
    receiver.answers = [answer]
    run = export(write_log(tmp_path), "--otlp", receiver.url.replace("//", "//me:secret@"))
    assert run.status == status and words in run.stderr and "secret" not in run.stderr


@pytest.mark.parametrize(("listens", "words"), [(False, "Connection refused"), (True, "did not answer")])
def test_an_absent_or_silent_receiver(tmp_path, listens, words):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        run = export(write_log(tmp_path), "--otlp", url, OTEL_EXPORTER_OTLP_TIMEOUT="0.5")
    assert run.status == 2 and words in run.stderr and len(run.stderr.splitlines()) == 2


def test_wrong_calls_send_nothing(tmp_path, receiver):
    log = write_log(tmp_path)
    for words, run in {
        "is required": export(log),
        "not allowed with": export(log, "--otlp", receiver.url, "-o", tmp_path / "x.zip"),
        "http or https": export(log, "--otlp", receiver.url.removeprefix("http://")),
        "malformed": export(log, "--otlp", receiver.url, OTEL_EXPORTER_OTLP_HEADERS="Bearer secret"),
        "these headers": export(log, "--otlp", receiver.url, OTEL_EXPORTER_OTLP_HEADERS="a=secret%0Ab"),
    }.items():
        assert run.status == 2 and words in run.stderr and "secret" not in run.stderr
    assert not receiver.requests


def test_without_the_extra_only_otlp_is_refused(tmp_path, receiver):
    source = "import sys; sys.modules['opentelemetry'] = None; import fumehood.cli.main as m; exit(m.main())"
    log, program = write_log(tmp_path), (sys.executable, "-I", "-c", source)
    run = export(log, "--otlp", receiver.url, program=program)
    assert run.status == 2 and "pip install '.[otlp]'" in run.stderr
    assert export(log, "-o", tmp_path / "x.zip", program=program).status == 0


def test_any_damaged_field_still_gives_one_tree_of_valid_text(tmp_path):
    chance = random.Random(1)
    odd = [None, -1, 1, 2, 1 << 70, 1.5, True, "", "\ud800\udcff", "0001-01-01T00:00:00Z", [], ["\udfff"], {}]
    denial = {"denied": "write", "target": "/x", "rule": "r", "hint": "h", "enforced": True, "count": 1}
    for _ in range(500):
        events = [exec_event(1), exec_event(2, 1), {"kind": "exit", "id": 2, "exit_code": 1}]
        events += [{"kind": "deny", "by": 2, **denial}]
        events += [
            {"kind": "change", "path": "/a", "change": "created", "type": "file", "by": [1], "rule": "r"}
        ]
        for event in chance.choices(events, k=3):
            event[chance.choice([*event, "time"][1:])] = chance.choice(odd)
        path = write_log(tmp_path, events)
        with path.open("rb") as first, path.open("rb") as second:
            receipt = fold_receipt(LogReader(first, "log"))
            *spans, root = spans_of(receipt, Times(LogReader(second, "log"), receipt), None)
        seen = {root.key}
        for span in spans:
            assert span.parent in seen and 0 < span.start <= span.end
            seen.add(span.key)
        json.dumps([root, *spans], ensure_ascii=False).encode()
