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
        return next(side.path for side in (self.new, self.old) if side)


def _side(path: str, state: FileState | None) -> Side | None:
    return Side(path, state) if state and state.type in ("file", "symlink", "unknown") else None


def edits_of(receipt: "Receipt", transitions: Iterable[Transition]) -> Iterator[Edit]:
    """In the order of their paths. A file that became a symlink is removed by one and made by the next."""
    sides = {each.path: [_side(each.path, each.before), _side(each.path, each.after)] for each in transitions}
    for change in receipt["changed"]:
        source, target = sides.get(change.get("old_path", "")), sides.get(change["path"])
        if not (source and target) or source[1] or target[0]:
            continue
        if (old := source[0]) and (new := target[1]) and old.state.type == new.state.type:
            target[0], source[0] = old, None
    for _, (old, new) in sorted(sides.items()):
        if old and new and {old.state.type, new.state.type} == {"file", "symlink"}:
            yield from (Edit(old, None), Edit(None, new))
        elif old != new:
            yield Edit(old, new)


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
