"""What `fumehood.api` promises as a module, and its example."""

import dataclasses
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.offline import offline
from fumehood import api
from fumehood.cli.commands import run
from fumehood.cli.invocation import Parser
from fumehood.policy.table import GRANTABLE, ROWS
from tests.formats import CHECKOUT, assert_kept
from tests.unit.records import FIXTURES

pytestmark = pytest.mark.native
ELSEWHERE = """
import os, sys
sys.platform = "darwin"
sys.modules.update(dict.fromkeys(("fcntl", "resource", "termios", "fumehood.linux")))
from fumehood.api import FumehoodError, open_record, run
print(open_record(sys.argv[1]).receipt.denied[0].kind)
try:
    run(["true"])
except FumehoodError as error:
    print(error.cause)
"""
MISTYPED = """
from fumehood.api import Session, run
run(["true"], deny_exec=["curl"], timeout=3).receipt.denied[0].target.upper()
Session(roots=7)
Session().exec(["true"]).changed[0].paht
"""


def test_each_flag_of_run_is_a_keyword_and_each_keyword_is_documented():
    run._add_arguments(parser := Parser("run", "test"))
    flags = {each[2:].replace("-", "_") for each in parser._option_string_actions if each.startswith("--")}
    of_the_command_line = {"help", "quiet", "receipt", "summary", "reuse", "root", "preset"}
    keywords = {*api.RunOptions.__annotations__, "keep"} - {*api.CommandOptions.__annotations__} | {"timeout"}
    assert flags - of_the_command_line == keywords - {"roots", "presets"}
    assert {*api.Grants.__annotations__} == {ROWS[each].word.replace("-", "_") for each in GRANTABLE}
    page = (CHECKOUT / "docs/reference/api.md").read_text()
    methods = (name for name in dir(api.Session) if not name.startswith("_"))
    assert [
        name for name in (*api.__all__, *api.CommandOptions.__annotations__, *methods) if name not in page
    ] == []


def test_a_receipt_has_the_names_and_values_of_its_json():
    record = api.open_record(FIXTURES / "format-1.zip")
    assert_kept(record.json(), dataclasses.asdict(record.receipt))
    assert sum(each["kind"] == "exec" for each in record.events()) == len(record.receipt.ran) > 0
    with pytest.raises(api.FumehoodError, match="cannot be read"):
        api.open_record(FIXTURES / "absent.zip")


def test_a_record_opens_without_linux():
    done = subprocess.run(
        [sys.executable, "-c", ELSEWHERE, FIXTURES / "format-1.zip"], capture_output=True, text=True
    )
    assert done.stdout == "write\nsessions need Linux\n", done.stderr


@pytest.mark.long
def test_a_users_type_checker_sees_the_types(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "-c", MISTYPED],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["4", "5"]


class Model(BaseHTTPRequestHandler):
    """Tries outside the project. It works inside only if it is told which rule stopped it."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        told = "" if isinstance(last, str) else last[0]["content"]
        steps = {"": "echo done >../app-old/report", "no writes outside the roots": "env >report"}
        command = next((step for sign, step in steps.items() if (sign in told if sign else not told)), None)
        call = {"type": "tool_use", "id": "1", "name": "shell", "input": {"command": command}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({"content": [call if command else {"type": "text", "text": told}]}).encode()
        )

    def log_message(self, *_):
        pass


@pytest.mark.user("root")
def test_the_example_is_refused_reads_why_and_finishes_another_way(lab):
    with offline(), HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "ANTHROPIC_API_KEY": "made-up",
        }
        done = lab.call(sys.executable, CHECKOUT / "examples/agent_loop.py", "mock", "Report", env=variables)
        server.shutdown()
    assert f"Changes: created {lab.root}/report" in done.stdout, done.stderr
    assert "made-up" not in (lab.root / "report").read_text() and not (lab.outside / "report").exists()
