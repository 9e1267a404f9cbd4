"""One command in a session of its own."""

import os
from contextlib import closing
from functools import partial
from typing import Any, Unpack

from fumehood.api.cancelling import in_thread
from fumehood.api.commands import Args, argv_of, checked, effects_in, environment_of, folder_of
from fumehood.api.options import RunOptions, check_keywords, flags_of, listed
from fumehood.api.receipt import Receipt
from fumehood.api.records import as_object, state_folder
from fumehood.api.results import RunResult
from fumehood.api.session import require_linux
from fumehood.api.streams import Streams
from fumehood.base.status import EXIT_TIMEOUT
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.conditions import judge
from fumehood.observer.receipt.fold import fold_receipt


def _run(args: Args, options: RunOptions, cancelled: int | None) -> RunResult:
    check_keywords(options, RunOptions)
    require_linux()
    from fumehood.api import live

    argv, cwd = argv_of(args, options), folder_of(options.get("cwd"))
    variables, streams = environment_of(options.get("env")), Streams(options)
    flags = flags_of({**options, "state_dir": state_folder(options.get("state_dir")).path})
    connection, warnings = live.start(
        ["run", *flags, "--", *argv], cwd, {**os.environ, **variables}, cancelled
    )
    with live.closing(connection), closing(streams):
        supervisor = connection.supervisor
        supervisor.send({"kind": "tie"})
        try:
            # The session's own time-out ends it, so that the record says so.
            ending = live.Command(connection, streams).run(argv, cwd, variables, None, cancelled)
        except BaseException:
            live.tell(supervisor, connection.watch(), {"kind": "stop"})
            raise
        live.tell(supervisor, connection.watch(), {"kind": "finish"})
        stdout, stderr = streams.captured()
        with open(connection.log, "rb", closefd=False) as log:
            receipt = fold_receipt(LogReader(log, f"the log of session {connection.session}"))
    is_timed_out = ending.is_timed_out or receipt["ended_by"] == "timeout"
    conditions = [
        word.strip() for each in listed(options.get("fail_on") or ()) for word in str(each).split(",")
    ]
    status, _ = judge(receipt, EXIT_TIMEOUT if is_timed_out else ending.exit_code, conditions)
    own: dict[str, Any] = {
        "receipt": as_object(Receipt, receipt),
        "warnings": warnings,
        "timed_out": is_timed_out,
    }
    return checked(RunResult(argv, status, stdout, stderr, **effects_in(receipt) | own), options)


def run(args: Args, **options: Unpack[RunOptions]) -> RunResult:
    """Runs a command in a new session, which ends with it."""
    return _run(args, options, None)


async def run_async(args: Args, **options: Unpack[RunOptions]) -> RunResult:
    """As `run`. Cancelling it ends the session."""
    return await in_thread(partial(_run, args, options))
