"""fumehood show"""

from fumehood.base.status import YES
from fumehood.base.text import Json
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.cli.receipt_text import render
from fumehood.cli.record import add_record, open_path, open_record
from fumehood.observer.receipt import fold_receipt


def read_receipt(path: str) -> Json:
    with open_path(path) as record:
        return fold_receipt(record.log, is_supervised=record.is_supervised)


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    parser.add_json()
    options = invocation.parse(parser)
    with open_record(invocation, options) as record:
        receipt = fold_receipt(record.log, is_supervised=record.is_supervised)
    if options.json:
        print_json(receipt)
    else:
        print(render(receipt, brief=False), end="")
    return YES
