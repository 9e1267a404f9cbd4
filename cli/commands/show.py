"""fumehood show"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.cli.record import Record, add_record, open_path, open_record
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.model import Receipt
from fumehood.observer.receipt.text import render


def read_receipt(path: str) -> Receipt:
    with open_path(path) as record:
        return fold_receipt(record.log, is_supervised=record.is_supervised)


def _print_report(record: Record) -> None:
    from fumehood.cli.report.page import write_report

    if sys.stdout.isatty():
        raise FumehoodError(
            "--html prints a web page, and this is a terminal",
            "Add `> report.html`, and open that file in a browser.",
        )
    write_report(record, sys.stdout.buffer)


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    parser.add_json()
    parser.add_argument("--html", action="store_true", help="print a report as one self-contained page")
    parser.add_argument("--markdown", action="store_true", help="print it for a job's summary or a comment")
    options = invocation.parse(parser)
    if options.html + options.json + options.markdown > 1:
        parser.error("give only one of --html, --json and --markdown")
    with open_record(invocation, options) as record:
        if options.html:
            _print_report(record)
            return YES
        receipt = fold_receipt(record.log, is_supervised=record.is_supervised)
    if options.json:
        print_json(receipt)
    elif options.markdown:
        from fumehood.observer.receipt.markdown import markdown

        print(markdown(receipt, receipt["exit_code"], None), end="")
    else:
        print(render(receipt, brief=False), end="")
    return YES
