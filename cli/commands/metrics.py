"""fumehood metrics"""

import os
import sys

from prometheus_client import generate_latest

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.metrics.exposition import Series
from fumehood.observer.metrics.server import Address, listen_address
from fumehood.policy.sources.host_files import host_policy_hash
from fumehood.session.cleanup.metrics import read_metrics
from fumehood.state.folder import StateFolder


def _series(state: StateFolder) -> Series:
    try:
        return Series(read_metrics(state), host_policy_hash())
    except (PermissionError, NotADirectoryError) as error:
        raise FumehoodError(
            f"the counters cannot be read: {error.filename}: {error.strerror}",
            "Check --state-dir. Every user must be able to enter it, and to read its metrics folder.",
        ) from None


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "--listen",
        nargs="?",
        const=Address(),
        type=listen_address,
        metavar="HOST:PORT",
        help=f"serve it at /metrics until SIGTERM; default: {Address()}",
    )
    options = invocation.parse(parser)
    state = invocation.state(options)
    # Before a port is taken, so that a folder that cannot be read is an error at the start.
    series = _series(state)
    # No error: a host that has never run a session is scraped too.
    note = f"fumehood: {printable(state.path)} does not exist, so all is zero until a session runs there\n"
    note *= not os.path.lexists(state.path)
    if options.listen:
        from fumehood.observer.metrics.server import serve

        serve(options.listen, lambda: _series(state), note)
    else:
        sys.stderr.write(note)
        sys.stdout.buffer.write(generate_latest(series))
    return YES
