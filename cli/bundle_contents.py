"""What a bundle holds beside its log. `export` makes it here, and `verify` makes it again."""

import io
import unicodedata
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from fumehood.base.text import json_text
from fumehood.base.version import VERSION
from fumehood.cli.record import Record
from fumehood.cli.record_contents import RecordedChanges, member_for
from fumehood.cli.report.page import report_of
from fumehood.observer.log.bundle_members import BundleMembers, Manifest
from fumehood.observer.log.bundle_writer import LOG, BundleFacts
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.model import Receipt
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.observer.receipt.text import render
from fumehood.snapshot.edits import edits_of

# The manifest lists each, and has a size limit of its own.
MAX_CONTENTS = 100_000
_MAX_NAMED = 1_000
RECEIPT_JSON, RECEIPT_TEXT, REPORT = DERIVED = "receipt.json", "receipt.txt", "report.html"
LIVE = ("running", "kept")


class Selection(NamedTuple):
    digests: dict[str, str]  # by the member's name
    left_out: dict[str, str]  # why, by the file's path


def _is_carried(path: str) -> bool:
    """A planted hook belongs in the report. The rest of `.git` is bulk, or holds remotes' credentials."""
    return ".git" not in path.split("/") or runs_later(path) == "git hook"


def select_contents(work: RecordedChanges) -> Selection:
    """Those that `diff` and the report need. From a bundle, it selects the same as `export` did."""
    digests: dict[str, str] = {}
    left_out: dict[str, str] = {}
    reader = work.reader(withholds=True)
    for edit in edits_of(work.receipt, work.transitions):
        if not _is_carried(edit.path):
            continue
        contents = reader.read_both(edit)
        if len(digests) >= MAX_CONTENTS:
            contents = f"past the first {MAX_CONTENTS:,} contents"
        if isinstance(contents, str):
            left_out[edit.path] = contents
            continue
        # A patch for one of several roots needs even a file that only moved between them.
        for state in (side.state for side in edit if side):
            is_needed = any(contents) or not state.size or len(work.receipt["roots"]) > 1
            if state.sha256 and is_needed and not isinstance(reader.read(state), str):
                digests[member_for(state.sha256)] = state.sha256
    return Selection(digests, left_out)


def facts_of(receipt: Receipt, stated: str | None, selection: Selection) -> BundleFacts:
    """A log without an end cannot tell why it has none, so there `stated` is believed."""
    state: str | None = receipt["state"]
    if state == "abandoned":
        state = stated if stated in ("abandoned", "exited") else None
    named = list(selection.left_out.items())[:_MAX_NAMED]
    return {
        "session": receipt["session"],
        "state": state,
        "seal": receipt["seal"],
        "version": VERSION,
        "unicode": unicodedata.unidata_version,
        "content_left_out": [{"path": path, "reason": reason} for path, reason in named],
        "content_left_out_count": len(selection.left_out),
    }


def record_in(bundle: BundleMembers, log: BinaryIO) -> Record:
    is_live = bundle.manifest is not None and bundle.manifest.state in LIVE
    return Record(LogReader(log, bundle.name), is_live, bundle=bundle)


def derive(bundle: BundleMembers, receipt: Receipt) -> dict[str, bytes]:
    """The members for people. Nothing but what the bundle carries may go into them."""
    with bundle.open_log() as log:
        page = report_of(record_in(bundle, log))
    return {
        RECEIPT_JSON: json_text(receipt).encode() + b"\n",
        RECEIPT_TEXT: render(receipt, brief=False).encode(),
        REPORT: page,
    }


class Draft(BundleMembers):
    """A bundle that is about to be written. Each content is read in its turn, so only one is in memory."""

    def __init__(
        self, name: str, open_log: Callable[[], BinaryIO], work: RecordedChanges, stated: str | None
    ) -> None:
        self.name, self._open_log, self._contents = name, open_log, work.contents
        selection = select_contents(work)
        self._digests = selection.digests
        self.facts = facts_of(work.receipt, stated, selection)
        self.manifest = Manifest(self.facts["state"], self.facts["seal"], {}, self.facts)
        self._derived: dict[str, bytes] = {}
        self.members = dict.fromkeys((LOG, *self._digests))
        self._derived = derive(self, work.receipt)
        self.members = dict.fromkeys((LOG, *self._derived, *self._digests))

    def open(self, member: str) -> BinaryIO:
        if member == LOG:
            return self._open_log()
        if member in self._derived:
            return io.BytesIO(self._derived[member])
        return io.BytesIO(self._contents(self._digests[member]) or b"")
