"""Logs to tamper with, and the commands that read records, called in this process."""

import contextlib
import importlib
import io
import json
import tempfile
from pathlib import Path

from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.log.writer import LogWriter

FIXTURES = Path(__file__).with_name("fixtures")
LOG = (FIXTURES / "format-1.jsonl").read_bytes()
EVENTS = [event for event in map(json.loads, LOG.splitlines()) if event["kind"] != "seal"]
SEAL = json.loads(LOG.splitlines()[-1])["hash"]


def written(*batches):
    with tempfile.TemporaryFile() as file:
        writer = LogWriter(file.fileno())
        for batch in batches:
            writer.append([{name: event[name] for name in event if name != "seq"} for event in batch])
        file.seek(0)
        return file.read()


def call(command, *arguments):
    """(status, stdout)"""
    out = io.StringIO()
    with contextlib.redirect_stdout(out):
        main = importlib.import_module(f"fumehood.cli.commands.{command}").main
        status = main(Parser(command, "test"), Invocation([command, *map(str, arguments)]))
    return status, out.getvalue()


def call_on(data, command, *flags):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        return call(command, file.name, *flags)


def verify(data, *flags):
    status, text = call_on(data, "verify", "--json", *flags)
    report = json.loads(text)
    assert status == (0 if report["intact"] else 1)
    return report


def show(data):
    return json.loads(call_on(data, "show", "--json")[1])
