"""What each change did to content, as far as the page has room. Secrets are always withheld."""

import re
from collections import Counter
from collections.abc import Iterator

from fumehood.base.text import counted
from fumehood.cli.record_contents import RecordedChanges
from fumehood.cli.report import limits
from fumehood.cli.report.limits import shown
from fumehood.cli.report.model import DiffFields
from fumehood.observer.log.redact import redact
from fumehood.observer.receipt.model import ChangeEntry
from fumehood.snapshot.edits import Edit, Edits, Reader
from fumehood.snapshot.hunks import hunks, is_binary

_TOO_LARGE = f"over {limits.MOST_FILE_BYTES >> 20} MiB; `fumehood diff RECORD` has it"
NO_ROOM = "the page has no more room for diffs; `fumehood diff RECORD` has it"
HOUSEKEEPING = "folded as housekeeping, such as `.git`, `node_modules` and caches"
_NOT_KEPT = "outside the roots, where no content is kept"
# A change to it is worth reading, but remotes' URLs and headers there often hold credentials.
_GIT_CONFIG = re.compile(r"/\.git/(?:.*/)?config(?:\.worktree)?$")


def _line(line: bytes, *, redacts: bool) -> str:
    """Tabs stay tabs. A carriage return is spelled out, since it may be all that changed."""
    text = line.removesuffix(b"\n").decode(errors="surrogateescape")
    if redacts:
        text = text[0] + redact([text[1:]])[0]
    if len(text) > limits.MOST_CHARACTERS:
        return shown(text.expandtabs(4))
    return "\t".join(map(shown, text.split("\t")))


def _remarks(edit: Edit) -> Iterator[str]:
    old, new = (side.state if side else None for side in edit)
    if any(state and state.type == "symlink" for state in (old, new)):
        yield "A symbolic link; its content is its target."
    elif old and new and old.mode != new.mode and "unknown" not in (old.type, new.type):
        yield f"Mode {old.mode & 0o7777:o} → {new.mode & 0o7777:o}."
    elif new and not old and new.mode & 0o111:
        yield f"Executable, mode {new.mode & 0o7777:o}."


class _Diff:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.lines: list[str] = []
        self.added = self.removed = 0

    def fields(self) -> DiffFields:
        """Only those that say something."""
        fields: DiffFields = {}
        if self.notes:
            fields["notes"] = self.notes
        if self.lines:
            fields["lines"] = self.lines
        if self.added:
            fields["added"] = self.added
        if self.removed:
            fields["removed"] = self.removed
        return fields


class Diffs:
    def __init__(self, work: RecordedChanges, reader: Reader) -> None:
        self._reader, self._edits = reader, Edits(work.receipt, work.transitions)
        changes = work.receipt["changed"]
        # The names that renames have left, until one of them has told of it.
        self._sources = {change["old_path"] for change in changes if "old_path" in change}
        self._sources.difference_update(change["path"] for change in changes)
        self._compared = self._characters = 0
        self.left_out = Counter[str]()
        self.cut = 0

    def of(self, change: ChangeEntry, excuse: str | None) -> DiffFields:
        """What a change's row gains. Ask for the most important first. An excuse spares a diff."""
        if excuse and change["type"] != "folder" and "old_path" not in change:
            return {"notes": [self._note(excuse)]}
        edits = self._edits.at(change["path"])
        if (source := change.get("old_path")) and source in self._sources:
            self._sources.remove(source)
            edits = self._edits.at(source) + edits
        diff = _Diff()
        if change["type"] == "folder" and not edits:
            return {}
        if excuse:
            diff.notes.append(self._note(excuse))
        elif edits:
            for edit in edits:
                diff.notes += _remarks(edit)
                self._add(diff, edit)
        elif change["path"] in self._edits.transitions or change["rule"].startswith("root "):
            diff.notes.append("No difference in content or mode was recorded.")
        else:
            diff.notes.append(self._note(_NOT_KEPT))
        return diff.fields()

    def _note(self, reason: str) -> str:
        """Counts a diff as left out."""
        self.left_out[reason := shown(reason)] += 1
        return f"No diff: {reason}."

    def _contents(self, edit: Edit) -> tuple[bytes, bytes] | str:
        if self._compared >= limits.MOST_COMPARED_BYTES or self._characters >= limits.MOST_DIFF_CHARACTERS:
            return NO_ROOM
        if isinstance(contents := self._reader.read_both(edit), str):
            return contents
        # Sizes in a log may lie, so the content is measured.
        self._compared += sum(min(len(each), limits.MOST_FILE_BYTES) for each in contents)
        is_text = not any(map(is_binary, contents))
        return _TOO_LARGE if is_text and max(map(len, contents)) > limits.MOST_FILE_BYTES else contents

    def _add(self, diff: _Diff, edit: Edit) -> None:
        if isinstance(contents := self._contents(edit), str):
            diff.notes.append(self._note(contents))
        elif any(map(is_binary, contents)):
            sizes = (counted(len(each), "byte") for side, each in zip(edit, contents, strict=True) if side)
            diff.notes.append(f"Binary, {' → '.join(sizes)}.")
        elif not any(contents):
            diff.notes.append("The content is the same." if all(edit) else "An empty file.")
        else:
            self._add_lines(diff, edit, *contents)

    def _add_lines(self, diff: _Diff, edit: Edit, old: bytes, new: bytes) -> None:
        is_file = all(side.state.type == "file" for side in edit if side)
        redacts = any(_GIT_CONFIG.search(side.path) for side in edit if side)
        lines = []
        for hunk in hunks(old, new):
            lines.append(b"@@ -%d,%d +%d,%d @@" % hunk[:4])
            for line in hunk.lines:
                lines.append(line)
                if is_file and not line.endswith(b"\n"):
                    lines.append(b"\\ No newline at the end")
        diff.added += sum(line.startswith(b"+") for line in lines)
        diff.removed += sum(line.startswith(b"-") for line in lines)
        kept = [_line(line, redacts=redacts) for line in lines[: limits.MOST_FILE_LINES]]
        diff.lines += kept
        self._characters += sum(map(len, kept)) + len(kept)
        if rest := len(lines) - len(kept):
            self.cut += 1
            diff.notes.append(f"Cut short by {counted(rest, 'line')}; `fumehood diff RECORD` has all.")
