"""Clears up after supervisors that died. Records stay."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from fumehood.base.errors import FumehoodError, explain
from fumehood.enforce.host import BACKENDS, pins_of
from fumehood.probes.pins import unload_unused
from fumehood.service.cleanup.journal import announce_end
from fumehood.service.cleanup.salvage import salvage
from fumehood.service.record_files import RecordFiles, clearing_lock
from fumehood.service.scratch import remove_unlisted_scratch
from fumehood.service.teardown import has_confined_processes, take_down
from fumehood.state.folder import StateFolder

DEFAULT_AGE_SECONDS = 600.0
_DRAFT_SECONDS = 60
_REAPED_PER_RUN = 4


class Verdict(NamedTuple):
    session: str | None  # None for what belongs to no session
    outcome: str  # "reaped", "spared" or "failed"
    reason: str


def clear_up(state: StateFolder, session: str) -> None:
    """For a session with no supervisor and no process."""
    files = RecordFiles(state, session)
    with clearing_lock(state, session):
        if not state.is_uncleared(session):
            return
        if manifest := state.manifest(session):
            take_down(session, manifest)
        else:
            remove_unlisted_scratch(session)
        files.release_space()
        salvage(state, session)
        files.remove_live_files()
    if summary := state.stored_summary(session):
        announce_end(state, summary)


def _idle_seconds(state: StateFolder, session: str) -> float:
    """Since the supervisor last lived, the init left its exit marker, or a reaper last saw a process."""
    times = [0.0]
    for path in (state.live_file(session, "lock"), state.live_file(session, "seen"), state.log(session)):
        with suppress(OSError):
            times.append(os.stat(path).st_mtime)
    return time.time() - max(times)


def _consider(state: StateFolder, session: str, older_than: float, dry_run: bool) -> Verdict:
    if has_confined_processes(manifest := state.manifest(session)):
        if not dry_run:
            with suppress(OSError):
                os.utime(state.live_file(session, "seen"))
        return Verdict(session, "spared", "it has live processes")
    if older_than and (idle := _idle_seconds(state, session)) < older_than:
        return Verdict(session, "spared", f"it has been idle for only {idle:.0f} s")
    if not dry_run:
        clear_up(state, session)
    if manifest and manifest.attached_id:
        return Verdict(session, "reaped", "its supervisor is dead; what it was attached to is left alone")
    return Verdict(session, "reaped", "its supervisor is dead and no process is left")


def reap(
    state: StateFolder,
    *,
    older_than: float = DEFAULT_AGE_SECONDS,
    profile: str | None = None,
    dry_run: bool = False,
    among: list[str] | None = None,
) -> Iterator[Verdict]:
    """Works as it is iterated, and goes on after a failure."""
    for session in state.uncleared() if among is None else among:
        # Without its lock it has ended in good order since the listing.
        if state.is_supervised(session) or not state.is_uncleared(session):
            continue
        manifest = state.manifest(session)
        if profile is None or (manifest and manifest.profile == profile):
            try:
                yield _consider(state, session, older_than, dry_run)
            except (OSError, FumehoodError) as error:
                yield Verdict(session, "failed", explain(error).cause)


def clear_aside(aside: StateFolder) -> None:
    """Removes a state folder that held only trials. What cannot be taken down yet keeps its manifest."""
    import shutil

    list(reap(aside, older_than=0))
    if not aside.uncleared():
        shutil.rmtree(aside.path, ignore_errors=True)


def reap_a_few(state: StateFolder, own: str) -> None:
    """Each session does so as it ends. No fault here may cost it anything."""
    with suppress(Exception):
        dead = [each for each in state.uncleared() if each != own and not state.is_supervised(each)]
        # Each run begins at its own id, so that a few which always fail do not shield the rest.
        verdicts = reap(state, among=sorted(dead, key=lambda each: each < own))
        list(islice((each for each in verdicts if each.outcome != "spared"), _REAPED_PER_RUN))


def remove_stillborn_locks(state: StateFolder) -> None:
    """A supervisor that is killed as it takes its lock leaves the draft, and nothing else."""
    with suppress(FileNotFoundError), os.scandir(state.live) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.name.endswith(".lock.new") and time.time() - entry.stat().st_mtime > _DRAFT_SECONDS:
                    os.unlink(entry.path)


def unload_old_versions() -> None:
    unload_unused(keep=[pins_of(backend).name for backend in BACKENDS])
