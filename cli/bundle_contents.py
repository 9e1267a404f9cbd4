"""What a bundle holds beside its log. `export` makes it here, and `verify` makes it again."""

import unicodedata
from contextlib import ExitStack
from itertools import islice
from typing import BinaryIO, NamedTuple

from fumehood.base.text import json_list, json_text
from fumehood.base.version import VERSION
from fumehood.cli.record import Record
from fumehood.cli.record_contents import RecordedChanges
from fumehood.cli.report.page import read_for_report, scratch_file, write_page
from fumehood.observer.log.bundle_members import BundleMembers
from fumehood.observer.log.bundle_writer import BundleFacts
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.model import Receipt
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.observer.receipt.summary import ReceiptSummary
from fumehood.observer.receipt.text import render
from fumehood.snapshot.edits import Contents, Edits, Reader
from fumehood.snapshot.secret_files import secret_digests

# The manifest lists each, and has a size limit of its own.
MAX_CONTENTS = 100_000
_PAST_THE_MOST = f"past the first {MAX_CONTENTS:,} contents"
_MAX_NAMED = 1_000
_SMALL, _MOST_KEPT = 4 << 10, 16 << 20
RECEIPT_JSON, RECEIPT_TEXT, REPORT = DERIVED = "receipt.json", "receipt.txt", "report.html"
LIVE = ("running", "kept")


class Selection(NamedTuple):
    sizes: dict[str, int]  # of the contents, by digest
    left_out: dict[str, str]  # why, by the file's path


def _is_carried(path: str) -> bool:
    """A planted hook belongs in the report. The rest of `.git` is bulk, or holds remotes' credentials."""
    return "/.git/" not in f"/{path}/" or runs_later(path) == "git hook"


def _select_contents(work: RecordedChanges, reader: Reader) -> Selection:
    """Those that `diff` and the report need. From a bundle, it selects the same as `export` did."""
    sizes: dict[str, int] = {}
    left_out: dict[str, str] = {}
    has_more_roots = len(work.receipt["roots"]) > 1
    for edit in Edits(work.receipt, work.transitions):
        if not _is_carried(edit.path):
            continue
        contents = _PAST_THE_MOST if len(sizes) >= MAX_CONTENTS else reader.read_both(edit)
        if isinstance(contents, str):
            left_out[edit.path] = contents
            continue
        for side, content in zip(edit, contents, strict=True):
            # A patch for one of several roots needs even a file that only moved between them.
            if side and side.state.sha256 and (any(contents) or not side.state.size or has_more_roots):
                whole = content or reader.read(side.state)
                if not isinstance(whole, str):
                    sizes[side.state.sha256] = len(whole)
    return Selection(sizes, left_out)


def _facts_of(receipt: Receipt, stated: str | None, selection: Selection) -> BundleFacts:
    """A log without an end cannot tell why it has none, so there `stated` is believed."""
    state: str | None = receipt["state"]
    if state == "abandoned":
        state = stated if stated in ("abandoned", "exited") else None
    named = islice(selection.left_out.items(), _MAX_NAMED)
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


def _write_receipt(receipt: Receipt, output: BinaryIO) -> None:
    """As `json_text` would, but the changes a few at a time."""
    for number, (name, value) in enumerate(receipt.items()):
        output.write(b", " if number else b"{")
        if name == "changed":
            output.write(b'"changed": ')
            output.writelines(json_list(receipt["changed"], json_text))
        else:
            output.write(json_text({name: value})[1:-1].encode())
    output.write(b"}\n")


def _keeping_small(contents: Contents) -> Contents:
    """Each is read to be chosen and again to be packed, and for a small one the opening is most of that."""
    kept: dict[str, bytes] = {}
    room = _MOST_KEPT

    def read(digest: str) -> bytes | None:
        nonlocal room
        if (content := kept.get(digest)) is None:
            content = contents(digest)
            if content is not None and len(content) <= min(_SMALL, room):
                kept[digest], room = content, room - len(content)
        return content

    return read


class Derived(NamedTuple):
    """What follows from a log, and from the contents that go with it."""

    facts: BundleFacts
    sizes: dict[str, int]  # of the contents, by digest
    contents: Contents
    files: dict[str, BinaryIO]  # the members for people


def derive(record: Record, stated: str | None, stack: ExitStack) -> Derived:
    """Nothing but what a bundle carries may go into its members. The files last as long as `stack`."""
    with scratch_file() as copy:
        files = {name: stack.enter_context(scratch_file()) for name in DERIVED}
        work = read_for_report(record, copy)
        receipt, contents = work.receipt, _keeping_small(work.contents)
        secrets = secret_digests(receipt, work.transitions)
        selection = _select_contents(work, Reader(contents, secrets, withholds=True))
        sizes, summary = selection.sizes, ReceiptSummary(receipt)
        _write_receipt(receipt, files[RECEIPT_JSON])
        files[RECEIPT_TEXT].write(render(receipt, brief=False, summary=summary).encode())
        carried = Reader(
            lambda digest: contents(digest) if digest in sizes else None, secrets, withholds=True
        )
        write_page(work, carried, summary, copy, files[REPORT])
        for file in files.values():
            file.seek(0)
    return Derived(_facts_of(receipt, stated, selection), sizes, contents, files)
