"""fumehood completion"""

import os
import sys

from fumehood.base.files import read_text
from fumehood.base.status import YES
from fumehood.cli import completion
from fumehood.cli.invocation import Invocation, Parser

# What the scripts call at each Tab. Users keep copies of them, so its answers must keep their form.
_QUERY_FLAG = "--for-line"


def main(parser: Parser, invocation: Invocation) -> int:
    if invocation.arguments[1:-1] == [_QUERY_FLAG]:
        from fumehood.cli.completion.line import complete

        sys.stdout.write(complete(invocation.arguments[-1]).text())
        return YES
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that is to load it")
    name = f"fumehood.{invocation.parse(parser).shell}"
    sys.stdout.write(read_text(os.path.join(os.path.dirname(completion.__file__), "scripts", name)))
    return YES
