"""fumehood metrics"""

import os
import sys
from functools import partial

from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.observer.counters import Published
from fumehood.observer.exposition import exposition
from fumehood.session.state import StateFolder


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


def _as_it_is_now(state: StateFolder, session: str, figures: Published) -> Published:
    if figures.state == "exited" or state.is_supervised(session):
        return figures
    gauges = {}
    if figures.state == "kept" and sys.platform == "linux":
        from fumehood.session.teardown import cgroup_in

        manifest = state.manifest(session)
        if manifest and (cgroup := cgroup_in(manifest)):
            gauges["leftover_processes"] = len(cgroup.pids(but=manifest.init_pid))
    return figures._replace(state="abandoned", gauges=gauges)


def main(parser: Parser, invocation: Invocation) -> int:
    state = invocation.state(invocation.parse(parser))
    totals, live = state.counters.read(partial(_as_it_is_now, state))
    sys.stdout.buffer.write(exposition(totals, live, _is_attached))
    return YES
