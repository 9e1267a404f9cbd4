"""fumehood hook

The agents take exit status 2 as an order to block the tool call, so no path here may end in it.
"""

import json
import os
import signal
import sys
from contextlib import suppress

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import NO, YES
from fumehood.cli.agent.hook_events import PROTOCOLS, respond
from fumehood.cli.invocation import Invocation, Parser
from fumehood.state.policy_info import own_scratch

# An event carries all that the tool wrote or read.
_MAX_EVENT = 64 << 20
_DEADLINE_SECONDS = 5


def _give_up(*_: object) -> None:
    raise FumehoodError(
        f"the hook gave up after {_DEADLINE_SECONDS} s", "The session's rules hold all the same."
    )


def _read_event() -> object:
    fix = "The agent runs this command, and gives it one event."
    if len(data := sys.stdin.buffer.read(_MAX_EVENT + 1)) > _MAX_EVENT:
        raise FumehoodError(f"the event has more than {_MAX_EVENT >> 20} MiB", fix)
    try:
        return json.loads(data.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        raise FumehoodError("the standard input is not JSON", fix) from None


def _handle_event(agent: str) -> None:
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_DEADLINE_SECONDS)
    try:
        event = _read_event()
        # The same settings serve outside a session, where there is nothing to say.
        if own_scratch() and (answer := respond(agent, event)):
            print(json.dumps(answer))
    finally:
        signal.alarm(0)


def _report(error: Exception) -> None:
    with suppress(OSError):
        os.write(2, explain(error).lines().encode(errors="backslashreplace"))


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("agent", choices=PROTOCOLS, help="whose event is on the standard input")
    try:
        options = invocation.parse(parser)
    except FumehoodError as error:
        # The agent shows this status to the user, who has settings to mend, and carries on.
        _report(error)
        return NO
    try:
        _handle_event(options.agent)
    except Exception as error:
        _report(error)
    return YES
