"""fumehood metrics"""

import os
import sys

from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.counters import Published
from fumehood.observer.exposition import exposition


def _is_attached(session: Published) -> bool:
    """Root can ask the kernel. Others have the supervisor's last word."""
    if not session.pins or sys.platform != "linux" or os.geteuid() != 0 or session.state == "abandoned":
        return session.attached
    from fumehood.probes.pins import Pins, locked

    pins = Pins(session.pins)
    if session.state == "exited" or pins.is_attached():
        return True
    # The last session may have ended since its figures were read.
    with locked():
        return pins.is_attached() or (pins.is_loaded() and pins.is_idle())


def main(parser: Parser, invocation: Invocation) -> int:
    state = invocation.state(invocation.parse(parser))
    totals, live = state.counters.read(state.is_supervised)
    sys.stdout.buffer.write(exposition(totals, live, _is_attached))
    return YES
