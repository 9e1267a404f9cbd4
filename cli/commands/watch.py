"""fumehood watch"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session(nargs="?")
    options = invocation.parse(parser)
    invocation.is_root()
    state = invocation.state(options)
    opened = None if options.session is None else invocation.find(state, options.session).session
    if not (sys.stdin.isatty() and sys.stderr.isatty() and sys.stdout.isatty()):
        raise FumehoodError(
            "`watch` needs a terminal",
            "A script can use `fumehood ls --json`, `fumehood asks --json` and `fumehood replay --follow`.",
        )
    # Slow to import, and completion loads this module too.
    from fumehood.cli.watch.app import WatchApp

    app = WatchApp(state, opened, invocation.sudo_user())
    app.run()
    if app.failure:
        raise app.failure
    return YES
