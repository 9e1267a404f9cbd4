"""fumehood replay"""

import argparse
import math
import sys
import time
from collections.abc import Iterator

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import counted
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import Record, add_record, open_record
from fumehood.cli.text.timeline import Printer, Selection
from fumehood.observer.log.chain_watch import UNVERIFIABLE
from fumehood.observer.replay.events import KINDS, Replay

_POLL_SECONDS = 0.1


def _speed(text: str) -> float:
    try:
        speed = float(text.lower().removesuffix("x"))
    except ValueError:
        speed = math.nan
    if not speed > 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0, such as 1, 10 or 0.5")
    return speed


def _parse(parser: Parser, invocation: Invocation) -> argparse.Namespace:
    def repeatable(flag: str, metavar: str, text: str) -> None:
        parser.add_argument(flag, action="append", default=[], type=not_empty, metavar=metavar, help=text)

    add_record(parser)
    parser.add_argument("--json", action="store_true", help="print JSON Lines: one event a line")
    repeatable("--kind", "K", "only events of this kind, such as exec, deny, connect or file")
    repeatable("--path", "P", "only events at or beneath this path on the recording host")
    parser.add_argument("--follow", action="store_true", help="wait for more, until the session ends")
    parser.add_argument("--speed", type=_speed, metavar="X", help="keep the recorded pace, X times as fast")
    repeatable("--policy", "FILE", "print what this policy would have refused; exit with 1 if anything")
    repeatable("--preset", "NAME", "the same, for a preset")
    return invocation.parse(parser)


def _follow(record: Record, replay: Replay) -> None:
    def wait() -> bool:
        if replay.has_ended or not record.is_still_supervised():
            return False
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)
        return True

    record.log.follow(wait)


def _notes(replay: Replay, holes: list[str]) -> Iterator[str]:
    if (gap := replay.chain_gap()) and gap.code == UNVERIFIABLE:
        yield f"note: {gap.text}"
    if unknown := replay.unknown_kinds:
        kinds = ", ".join(f"{kind} x{count:,}" for kind, count in unknown.most_common())
        yield f"note: {counted(unknown.total(), 'event')} of a kind unknown to this version: {kinds}"
    yield from (f"INCOMPLETE: {hole}" for hole in holes)


def main(parser: Parser, invocation: Invocation) -> int:
    options = _parse(parser, invocation)
    with open_record(invocation, options) as record:
        replay, verdicts = Replay(record.log), None
        selection = Selection(replay, options.kind, options.path)
        printer = Printer(replay, as_json=options.json, speed=options.speed)
        if options.policy or options.preset:
            from fumehood.cli.text.timeline_verdicts import Verdicts

            verdicts = Verdicts(replay, options)
        if options.follow:
            _follow(record, replay)
        printer.heading()
        if verdicts:
            verdicts.print_events(selection, printer)
        else:
            events = replay.events()
            for event in filter(selection.has, events) if selection.is_narrowed else events:
                printer.event(event)
        holes = list(replay.holes(is_supervised=record.is_supervised and not options.follow))
    for line in _notes(replay, holes):
        printer.say(line)
    if selection.strange_kinds:
        sys.stdout.flush()
        raise FumehoodError(
            f"no event has the kind '{min(selection.strange_kinds)}'", f"Use file, or: {', '.join(KINDS)}."
        )
    return verdicts.conclude(selection, printer, is_whole=not holes) if verdicts else YES
