"""fumehood verify"""

import argparse
import re
from collections.abc import Iterator
from typing import TypedDict

from fumehood.base.status import NO, YES
from fumehood.base.text import counted, printable
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.cli.record import add_record, locate, open_source
from fumehood.observer.log.bundle_reader import DamagedMemberError
from fumehood.observer.log.chain import Chain
from fumehood.observer.log.chain_block import Fault
from fumehood.observer.log.chain_verdict import first_fault, placed
from fumehood.observer.log.reader import LogLines


class _Extent(TypedDict):
    events: int
    lines: int


class _FaultReport(TypedDict):
    code: str
    text: str
    first_line: int | None
    last_line: int | None


class _Report(_Extent):
    intact: bool
    session: str | None
    ended: bool
    seal: str | None
    vouched: _Extent | None  # by the seal that was given
    fault: _FaultReport | None


def _seal(text: str) -> str:
    # As `jq .seal` prints it, too.
    seal = text.strip().strip('"').lower()
    if not re.fullmatch("[0-9a-f]{64}", seal):
        raise argparse.ArgumentTypeError("a seal is 64 hex digits, as under `seal` on a receipt")
    return seal


def _fault_report(fault: Fault) -> _FaultReport:
    code, text, first_line, last_line = fault
    return {"code": code, "text": text, "first_line": first_line, "last_line": last_line}


def _report(chain: Chain | None, fault: Fault | None) -> _Report:
    vouched = chain.vouched if chain else None
    return {
        "intact": fault is None,
        "session": chain.session if chain else None,
        "ended": bool(chain and chain.has_ended),
        "events": chain.head.through + 1 if chain else 0,
        "lines": chain.head.line if chain else 0,
        "seal": (chain.head.hash or None) if chain else None,
        "vouched": {"events": vouched.through + 1, "lines": vouched.line} if vouched else None,
        "fault": _fault_report(fault) if fault else None,
    }


def _words(report: _Report, fault: Fault | None, stated: str | None) -> Iterator[str]:
    events, vouched = counted(report["events"], "event"), report["vouched"]
    if fault:
        yield f"NOT INTACT ({fault.code}): {placed(fault)}"
        if fault.first_line and report["lines"]:
            yield f"The chain holds through line {report['lines']} ({events})."
    else:
        yield f"intact{'' if report['ended'] else ' so far'}: {events} of session {report['session']}"
        yield f"seal {report['seal']}"
        if not report["ended"]:
            why = (
                "its supervisor died"
                if stated == "abandoned"
                else "it was live"
                if stated
                else "why is unknown"
            )
            yield f"The log stops before the session's end: {why}."
    if vouched and (later := report["events"] - vouched["events"]):
        yield (
            f"The given seal vouches only through line {vouched['lines']} "
            f"({counted(vouched['events'], 'event')}), not for the {later:,} after."
        )
    elif vouched:
        yield f"The given seal vouches for {'that much' if fault else 'the whole log'}."
    elif not fault:
        yield "Anyone can rewrite a log with its chain. To rule that out, give --seal a seal kept elsewhere."


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    parser.add_argument("--seal", type=_seal, metavar="HASH", help="a seal that was kept elsewhere")
    parser.add_json()
    options = invocation.parse(parser)
    path, chain, stated = locate(invocation, options), None, None
    try:
        with open_source(path) as source:
            stated = source.stated
            chain = Chain(LogLines(source.file, path), options.seal, is_live=source.is_supervised)
            fault = first_fault(chain, options.seal, stated, source.bundle)
    except DamagedMemberError as error:
        fault = Fault("member", error.cause)
    report = _report(chain, fault)
    if options.json:
        print_json(report)
    else:
        print(*map(printable, _words(report, fault, stated)), sep="\n")
    return NO if fault else YES
