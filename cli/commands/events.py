"""fumehood events"""

import sys
from collections.abc import Sequence

from fumehood.base.files import say
from fumehood.base.status import NO, YES
from fumehood.base.text import printable
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.tables import warn_if_absent
from fumehood.fleet.stream.cursor import Cursor
from fumehood.fleet.stream.follower import Follower
from fumehood.fleet.stream.lines import MISSED, Format, Line, Native
from fumehood.fleet.stream.ocsf import Ocsf

_FORMATS: dict[str, type[Format]] = {"native": Native, "ocsf": Ocsf}


def _say(text: str) -> None:
    say(f"fumehood: {printable(text)}\n")


def _print(lines: Sequence[Line]) -> None:
    sys.stdout.write("".join(f"{line.text}\n" for line in lines))
    sys.stdout.flush()


def main(parser: Parser, invocation: Invocation) -> int:
    option = parser.add_argument
    option("--follow", action="store_true", help="go on with new events and sessions until it is stopped")
    option("--format", choices=_FORMATS, default="native", help="ocsf is OCSF 1.8; default: native")
    option(
        "--cursor", type=not_empty, metavar="FILE", help="note there what was delivered, and go on from it"
    )
    option("--otlp", type=not_empty, metavar="URL", help="send log records to this OTLP/HTTP receiver")
    options = invocation.parse(parser)
    state, sender, has_missed = invocation.state(options), None, False
    if not options.follow:
        warn_if_absent(state)
    if options.otlp:
        with needing("otlp", "--otlp"):
            from fumehood.fleet.stream.otlp import LogSender
        sender = LogSender(options.otlp, _say, outlasts_outages=options.follow)

    def deliver(lines: Sequence[Line]) -> None:
        nonlocal has_missed
        (sender.deliver if sender else _print)(lines)
        for line in lines:
            if line.event["kind"] == MISSED:
                has_missed = True
                _say(f"missed{f' in session {line.session}' * bool(line.session)}: {line.event.get('text')}")

    with Cursor(options.cursor, state.path) as cursor:
        follower = Follower(state, cursor, _FORMATS[options.format], deliver)
        if options.follow:
            follower.follow()
        follower.run_once()
    return NO if has_missed or (sender and sender.has_lost_some) else YES
