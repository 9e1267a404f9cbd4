"""Sessions from Python. This is Fumehood's one public module; docs/reference/api.md describes it.

from fumehood.api import Session

with Session(roots=["/srv/app"], presets=["dev"]) as session:
    result = session.exec(["make", "test"], capture_output=True, text=True)
print(result.exit_code, result.denied, session.receipt.changed)
"""

from subprocess import DEVNULL, PIPE, STDOUT

from fumehood.api.options import CommandOptions, Grants, RunOptions, SessionOptions
from fumehood.api.receipt import Change, Denial, Receipt
from fumehood.api.records import Record, SessionInfo, list_sessions, open_record
from fumehood.api.results import CommandError, ExecResult, RunResult, TimeoutExpired
from fumehood.api.session import Ask, Session, Undone
from fumehood.api.single_run import run, run_async
from fumehood.base.errors import FumehoodError

__all__ = [
    "DEVNULL",
    "PIPE",
    "STDOUT",
    "Ask",
    "Change",
    "CommandError",
    "CommandOptions",
    "Denial",
    "ExecResult",
    "FumehoodError",
    "Grants",
    "Receipt",
    "Record",
    "RunOptions",
    "RunResult",
    "Session",
    "SessionInfo",
    "SessionOptions",
    "TimeoutExpired",
    "Undone",
    "list_sessions",
    "open_record",
    "run",
    "run_async",
]
