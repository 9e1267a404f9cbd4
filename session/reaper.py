"""Clears up after supervisors that died. Records stay."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError, explain
from fumehood.enforce.host import BACKENDS, pins_of
from fumehood.observer.counters import Published, series_key
from fumehood.probes.pins import unload_unused
from fumehood.session.record_files import RecordFiles
from fumehood.session.state import StateFolder
from fumehood.session.teardown import cgroup_in, take_down

DEFAULT_AGE_SECONDS = 600.0


class Verdict(NamedTuple):
    session: str
    outcome: str  # "reaped", "spared" or "failed"
    reason: str


def clear_up(state: StateFolder, session: str) -> None:
    """For a session with no supervisor and no process."""
    files = RecordFiles(state, session)
    manifest = state.manifest(session)
    if manifest:
        take_down(session, manifest)
    files.release_space()
    summary = state.stored_summary(session)
    if figures := state.counters.published(session):
        counts = figures.counts
        if not any(key.startswith("sessions_ended ") for key in counts):
            counts = {**counts, series_key("sessions_ended", "abandoned"): 1}
        state.counters.merge(
            session, Published(figures.profile, figures.backend, counts, {}, canary=figures.canary)
        )
    if summary is None and not os.path.exists(state.summary_path(session)):
        # It died before any command could start.
        files.remove_record()
    elif summary and summary.is_live:
        files.write_summary(summary._replace(state="abandoned"))
    files.remove_live_files()


def _idle_seconds(state: StateFolder, session: str) -> float:
    """Since the supervisor's last write, the init's last word, or a reaper's last sight of a process."""
    times = [0.0]
    for path in (state.live_file(session, "lock"), state.live_file(session, "seen"), state.log(session)):
        with suppress(FileNotFoundError):
            times.append(os.stat(path).st_mtime)
    return time.time() - max(times)


def _consider(state: StateFolder, session: str, older_than: float, dry_run: bool) -> Verdict:
    manifest = state.manifest(session)
    cgroup = cgroup_in(manifest)
    if cgroup and cgroup.is_populated():
        if not dry_run:
            with suppress(OSError):
                os.utime(state.live_file(session, "seen"))
        return Verdict(session, "spared", "it has live processes")
    if older_than and (idle := _idle_seconds(state, session)) < older_than:
        return Verdict(session, "spared", f"it has been idle for only {idle:.0f} s")
    if not dry_run:
        clear_up(state, session)
    return Verdict(session, "reaped", "its supervisor is dead and no process is left")


def reap(
    state: StateFolder,
    *,
    older_than: float = DEFAULT_AGE_SECONDS,
    profile: str | None = None,
    dry_run: bool = False,
    own_session: str | None = None,
) -> Iterator[Verdict]:
    """Works as it is iterated, and goes on after a failure."""
    for session in state.uncleared():
        if session == own_session or state.is_supervised(session):
            continue
        manifest = state.manifest(session)
        # Without its lock it has ended in good order since the listing.
        if not os.path.exists(state.live_file(session, "lock")):
            continue
        if profile is None or (manifest and manifest.profile == profile):
            try:
                yield _consider(state, session, older_than, dry_run)
            except (OSError, FumehoodError) as error:
                yield Verdict(session, "failed", explain(error).cause)


def unload_old_versions() -> None:
    unload_unused(keep=[pins_of(backend).name for backend in BACKENDS])
