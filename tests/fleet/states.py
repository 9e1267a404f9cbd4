"""State folders with written records, for what real sessions would take too long to give."""

import json
import os

from tests.formats import CHECKOUT
from tests.unit.records import EVENTS, call, written

SAMPLE = CHECKOUT / "vagrant/incidents/fleet"
TIME = "2026-12-25T13:00:00.000000Z"
END = {"kind": "end", "time": TIME, "ended_by": "exit", "exit_code": 0, "lost_events": 0}


def event(kind, **fields):
    return {"kind": kind, "time": TIME, **fields}


def ran(number, parent, *argv, cwd="/srv/app"):
    return event("exec", id=number, parent=parent, pid=number, argv=[*argv], exe=f"/bin/{argv[0]}", cwd=cwd)


def changed(path, *by, change="created", type="file", **more):
    return event("change", path=path, change=change, type=type, by=[*by], rule="root /srv/app", **more)


def opened(path, by):
    return event("secret_read", by=by, path=path, named_as="~/.aws", expected=False)


def json_lines(text):
    return [*map(json.loads, text.splitlines())]


class State:
    def __init__(self, path):
        self.path = path
        for name in ("sessions", "live", "metrics"):
            (path / name).mkdir(parents=True)

    def log(self, session):
        return self.path / "sessions" / session / "effects.jsonl"

    def add(self, *events, ends=True, **header):
        session = os.urandom(6).hex()
        self.log(session).parent.mkdir()
        first = EVENTS[0] | {"session": session, "reads": "secrets", "has_names": True} | header
        self.log(session).write_bytes(written([first], [*events, *[END] * ends]))
        return session

    def call(self, command, *arguments):
        return call(command, "--state-dir", self.path, *arguments)

    def json(self, command, *arguments):
        status, text = self.call(command, "--json", *arguments)
        assert status == 0
        return json.loads(text)

    def events(self, *flags, status=0):
        found, text = self.call("events", *flags)
        assert found == status
        return json_lines(text)
