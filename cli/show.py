"""fumehood show"""

import os

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import Json
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.cli.receipt_text import render
from fumehood.observer.log_reader import LogReader
from fumehood.observer.receipt import fold_receipt
from fumehood.session.state import StateFolder


def read_receipt(path: str) -> Json:
    """A log that lies in a state folder may have a live supervisor."""
    record = os.path.dirname(os.path.realpath(path))
    state = StateFolder(os.path.dirname(os.path.dirname(record)))
    is_supervised = state.is_supervised(os.path.basename(record))
    try:
        with open(path, "rb") as file:
            return fold_receipt(LogReader(file, path), is_supervised=is_supervised)
    except OSError as error:
        raise FumehoodError(
            f"{path} cannot be read: {error.strerror or error}",
            "Give a session (see `fumehood ls`) or the path of an effect log that you may read.",
        ) from None


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("record", metavar="RECORD", help="a session, or the path of an effect log")
    parser.add_json()
    options = invocation.parse(parser)
    state, path = invocation.state(options), options.record
    # A session comes first, so that a file which an agent named `last` is not taken for its record.
    if "/" not in path:
        try:
            path = state.log(invocation.find(state, path).session)
        except FumehoodError:
            if not os.path.isfile(path):
                raise
    receipt = read_receipt(path)
    if options.json:
        print_json(receipt)
    else:
        print(render(receipt, brief=False), end="")
    return YES
