"""A record together with the contents that its snapshot kept."""

import os
from contextlib import nullcontext
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import within_any
from fumehood.cli.record import Record
from fumehood.observer.log.bundle_writer import member_for
from fumehood.observer.receipt.file_states import Transition
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.model import Receipt
from fumehood.snapshot.edits import Contents, Reader
from fumehood.snapshot.store import MAX_FILE, Store, digest_of
from fumehood.state.folder import StateFolder


class RecordedChanges(NamedTuple):
    receipt: Receipt
    transitions: list[Transition]  # in the roots
    contents: Contents
    transitions_in_git: list[Transition] = []  # noqa: RUF012 - of git's folders elsewhere; only for `undo`

    def reader(self, *, withholds: bool) -> Reader:
        return Reader.of(self.receipt, self.transitions, self.contents, withholds=withholds)

    def require_snapshot(self, *, may_be_live: bool = False) -> None:
        session, state = self.receipt["session"], self.receipt["state"]
        if self.receipt["attached"]:
            raise FumehoodError(
                f"session {session} was attached to what ran already, so no content was kept",
                f"`fumehood show {session}` lists what it changed. Only `fumehood run` takes a snapshot.",
            )
        if not self.receipt["snapshot"]:
            raise FumehoodError(
                f"session {session} ran without --snapshot, so no content was kept",
                f"`fumehood show {session}` lists what it changed. Add --snapshot to the next run.",
            )
        if state == "abandoned":
            raise FumehoodError(
                f"the record of session {session} stops before its end, so its changes were never settled",
                f"`fumehood show {session}` lists what is known of them.",
            )
        for gap in self.receipt["gaps"]:
            if gap["code"] == "snapshot-failed":
                raise FumehoodError(gap["text"], f"`fumehood show {session}` lists what it changed.")
        if not (self.receipt["settled"] or may_be_live):
            raise FumehoodError(
                f"session {session} is still {state}", f"End it with `fumehood stop {session}`."
            )


def _store_beside(record: Record) -> Store:
    state = StateFolder(os.path.dirname(os.path.dirname(os.path.dirname(os.path.realpath(record.log.name)))))
    return Store(state.store(record.log.header.get("uid", 0)))


def contents_of(record: Record) -> Contents:
    """From its bundle, from the folder that one was unpacked to, or from the store beside its log."""
    folder = os.path.dirname(os.path.realpath(record.log.name))
    store, is_unpacked = _store_beside(record), os.path.isdir(os.path.join(folder, member_for("")))

    def read(digest: str) -> bytes | None:
        member = member_for(digest)
        unpacked = f"{folder}/{member}"
        if record.bundle:
            file = record.bundle.open(member) if member in record.bundle else None
        elif is_unpacked and os.path.isfile(unpacked) and not os.path.islink(unpacked):
            file = open(unpacked, "rb")  # noqa: SIM115 - closed below
        else:
            return store.read(digest)
        if file is None:
            return None
        with file:
            content = file.read(MAX_FILE)
        return content if digest_of(content) == digest else None

    return read


def read_changes(record: Record) -> RecordedChanges:
    transitions: list[Transition] = []
    receipt = fold_receipt(record.log, is_supervised=record.is_supervised, transitions=transitions)
    inside, elsewhere, is_in_roots = list[Transition](), list[Transition](), within_any(receipt["roots"])
    for each in transitions:
        (inside if is_in_roots(each.path) else elsewhere).append(each)
    return RecordedChanges(receipt, inside, contents_of(record), elsewhere)


def with_live_changes(work: RecordedChanges, record: Record) -> RecordedChanges:
    """The log says which files to look at, and the disk what they hold now."""
    from fumehood.linux.identity import file_rights_of, named_user
    from fumehood.snapshot.live import LiveContents

    receipt, uid = work.receipt, record.log.header.get("uid", 0)
    if os.geteuid() not in (0, uid):
        raise FumehoodError(
            f"session {receipt['session']} is live, and another user's",
            "Wait for its end, or run this as root.",
        )
    paths = {path for each in receipt["changed"] for path in (each["path"], each.get("old_path")) if path}
    contents = LiveContents(_store_beside(record))
    with file_rights_of(named_user(str(uid))) if os.geteuid() == 0 else nullcontext():
        transitions = contents.transitions(receipt["session"], receipt["roots"], paths)
    return work._replace(transitions=transitions, contents=contents)
