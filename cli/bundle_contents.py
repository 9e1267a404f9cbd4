"""The contents that `diff` needs, as members of a bundle."""

import io
from collections.abc import Iterator, Mapping
from typing import BinaryIO

from fumehood.cli.record_contents import Work, member_for
from fumehood.observer.events import LeftOut
from fumehood.observer.log.bundle_writer import ContentFacts
from fumehood.snapshot.edits import edits_of

# The manifest lists each, and has a size limit of its own.
MAX_CONTENTS = 100_000
_MAX_NAMED = 1_000


class Members(Mapping[str, BinaryIO]):
    """Each content is read when its turn comes, so that no more than one is in memory."""

    def __init__(self, others: Mapping[str, BinaryIO], work: Work) -> None:
        self._others, self._work = others, work
        self._digests: dict[str, str] = {}
        left_out: dict[str, str] = {}
        reader = work.reader(withholds=True)
        for edit in edits_of(work.receipt, work.transitions):
            if ".git" in edit.path.split("/"):
                continue
            contents = reader.read_both(edit)
            if len(self._digests) >= MAX_CONTENTS:
                contents = f"past the first {MAX_CONTENTS:,} contents"
            if isinstance(contents, str):
                left_out[edit.path] = contents
                continue
            # A patch for one of several roots needs even a file that only moved between them.
            for state in (side.state for side in edit if side):
                is_needed = any(contents) or not state.size or len(work.receipt["roots"]) > 1
                if state.sha256 and is_needed and not isinstance(reader.read(state), str):
                    self._digests[member_for(state.sha256)] = state.sha256
        named: list[LeftOut] = [{"path": path, "reason": reason} for path, reason in left_out.items()]
        self.facts: ContentFacts = {
            "content_left_out": named[:_MAX_NAMED],
            "content_left_out_count": len(left_out),
        }

    def __getitem__(self, name: str) -> BinaryIO:
        if name in self._others:
            return self._others[name]
        return io.BytesIO(self._work.contents(self._digests[name]) or b"")

    def __iter__(self) -> Iterator[str]:
        return iter((*self._others, *self._digests))

    def __len__(self) -> int:
        return len(self._others) + len(self._digests)
