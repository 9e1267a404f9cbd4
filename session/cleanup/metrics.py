"""The counter files, amended by what a supervisor cannot say of itself: that it is stuck, or dead."""

import os
import sys
import time
from functools import partial

from fumehood.observer.metrics.counter_files import SessionMetrics
from fumehood.observer.metrics.counters import Reading
from fumehood.state.folder import StateFolder

# The counters are also read on other systems.
if sys.platform == "linux":
    from fumehood.service.teardown import cgroup_in, is_enforced

# A supervisor shows life every five seconds.
_LONGEST_SILENCE_SECONDS = 6


def overdue_ms(state: StateFolder, session: str) -> int:
    try:
        silence = time.time() - os.stat(state.live_file(session, "lock")).st_mtime
    except OSError:
        return 0
    return round((silence - _LONGEST_SILENCE_SECONDS) * 1000)


def _supervised(state: StateFolder, session: str, metrics: SessionMetrics) -> SessionMetrics:
    lag = max(metrics.gauges.get("event_lag_ms", 0), overdue_ms(state, session))
    metrics = metrics._replace(gauges={**metrics.gauges, "event_lag_ms": lag})
    if sys.platform != "linux" or os.geteuid() != 0:
        return metrics
    return metrics._replace(attached=is_enforced(state.manifest(session), metrics.attached))


def _abandoned(state: StateFolder, session: str, metrics: SessionMetrics) -> SessionMetrics:
    gauges, attached = {"record_bytes": metrics.gauges.get("record_bytes", 0)}, metrics.attached
    if sys.platform == "linux" and (manifest := state.manifest(session)):
        attached = is_enforced(manifest, attached)
        if metrics.state == "kept" and (cgroup := cgroup_in(manifest)):
            gauges["leftover_processes"] = len(cgroup.pids(but=manifest.init_pid))
    return metrics._replace(state="abandoned", gauges=gauges, attached=attached)


def _amend(state: StateFolder, session: str, metrics: SessionMetrics) -> SessionMetrics:
    if metrics.state == "exited":
        return metrics
    if state.is_supervised(session):
        return _supervised(state, session, metrics)
    # Without its file, it has ended in good order since that was read.
    if not state.counters.has_file(session):
        return metrics._replace(state="exited")
    return _abandoned(state, session, metrics)


def read_metrics(state: StateFolder) -> Reading:
    return state.counters.read(partial(_amend, state))
