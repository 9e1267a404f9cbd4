"""Deletes records, and tells the journal of each: evidence must not vanish without a trace."""

from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.linux.identity import Identity
from fumehood.observer.log.reader import LogReader, ending_of
from fumehood.service.cleanup import journal
from fumehood.service.record_files import RecordFiles, deletion_lock
from fumehood.state import deletions
from fumehood.state.folder import StateFolder, Summary


def describe(state: StateFolder, session: str) -> Summary | None:
    """If the summary is damaged, as much as the log's header tells."""
    if summary := state.stored_summary(session):
        return summary
    with suppress(OSError, FumehoodError), open(state.log(session), "rb") as file:
        return state.orphaned(Summary.of_header(LogReader(file, file.name).header))
    return None


def seal_of(state: StateFolder, session: str) -> str | None:
    with suppress(OSError):
        if seal := ending_of(state.log(session))[1]:
            return seal["hash"]
    return None


class Remover:
    def __init__(self, state: StateFolder, caller: Identity) -> None:
        self._state, self._caller = state, caller
        self._is_journal_stalled = False

    def remove(self, session: str, reason: str) -> None:
        state = self._state
        summary, seal = describe(state, session), seal_of(state, session)
        facts: dict[str, str | int | None] = {
            "seal": seal,
            "bytes": state.counters.record_bytes(session),
            "reason": reason,
            "deleted_by": self._caller.name,
            "deleted_by_uid": self._caller.uid,
        }
        # A full disk must not keep a record from going.
        with suppress(OSError), deletion_lock(state):
            deletions.note(state, session, summary.uid if summary else None, reason)
        RecordFiles(state, session).remove_record()
        line = journal.line_of_deletion(session, summary, facts)
        # Waiting on it for each of many records would keep a full disk full.
        if not self._is_journal_stalled:
            try:
                journal.send([line])
            except OSError:
                self._is_journal_stalled = True
        if self._is_journal_stalled:
            say(f"fumehood: the journal was not told: {line.message}\n")
