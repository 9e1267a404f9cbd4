"""A session's changes to files, each with its content before and after: what a patch or a report shows."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.secret_files import holds_private_key, secret_digests

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt


# Gives the content that has a digest, or None.
Contents = Callable[[str], bytes | None]
WITHHELD = "secret-shaped or hidden, so it is not passed on"
MISSING = "its content is not at hand"


class Side(NamedTuple):
    path: str
    state: FileState


class Edit(NamedTuple):
    """Of a file or a symlink. The paths differ if it was renamed."""

    old: Side | None
    new: Side | None

    @property
    def path(self) -> str:
        side = self.new or self.old
        assert side
        return side.path


def _side(path: str, state: FileState | None) -> Side | None:
    return Side(path, state) if state and state.type in ("file", "symlink", "unknown") else None


class Edits:
    """A file that became a symlink is removed by one edit and made by the next."""

    def __init__(self, receipt: "Receipt", transitions: Iterable[Transition]) -> None:
        self.transitions = {each.path: each for each in transitions}
        self._old_sides: dict[str, Side | None] = {}  # where a rename has moved one
        for change in receipt["changed"]:
            if change.get("old_path") in self.transitions and change["path"] in self.transitions:
                (old, stays), (displaced, new) = self._sides(change["old_path"]), self._sides(change["path"])
                if old and new and not (stays or displaced) and old.state.type == new.state.type:
                    self._old_sides |= {change["path"]: old, change["old_path"]: None}

    def _sides(self, path: str) -> tuple[Side | None, Side | None]:
        _, before, after, _ = self.transitions[path]
        return self._old_sides[path] if path in self._old_sides else _side(path, before), _side(path, after)

    def at(self, path: str) -> list[Edit]:
        old, new = self._sides(path) if path in self.transitions else (None, None)
        if old and new and {old.state.type, new.state.type} == {"file", "symlink"}:
            return [Edit(old, None), Edit(None, new)]
        return [] if old == new else [Edit(old, new)]

    def __iter__(self) -> Iterator[Edit]:
        """In the order of their paths."""
        return (edit for path in sorted(self.transitions) for edit in self.at(path))


class Reader:
    """Gives an edit's two contents, or says why it cannot."""

    def __init__(self, contents: Contents, secrets: set[str], *, withholds: bool) -> None:
        """`secrets` explains what a bundle lacks, even where nothing more is to be withheld."""
        self._contents, self._secrets, self._withholds = contents, secrets, withholds

    @classmethod
    def of(
        cls, receipt: "Receipt", transitions: list[Transition], contents: Contents, *, withholds: bool
    ) -> "Reader":
        return cls(contents, secret_digests(receipt, transitions), withholds=withholds)

    def read(self, state: FileState) -> bytes | str:
        if state.sha256 is None:
            return state.left_out or MISSING
        is_secret = state.sha256 in self._secrets
        content = None if is_secret and self._withholds else self._contents(state.sha256)
        if content is None:
            return WITHHELD if is_secret else MISSING
        return WITHHELD if self._withholds and holds_private_key(content) else content

    def read_both(self, edit: Edit) -> tuple[bytes, bytes] | str:
        """An absent side is empty, and so are both if the content did not change."""
        if edit.old and edit.new and edit.old.state.has_content_of(edit.new.state):
            return b"", b""
        old, new = (self.read(side.state) if side else b"" for side in edit)
        if isinstance(old, str):
            return old
        return new if isinstance(new, str) else (old, new)
