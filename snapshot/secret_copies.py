"""Marks the contents that came from a secret-shaped file, while the index of the whole root is at hand."""

from collections.abc import Iterable, Iterator

from fumehood.observer.receipt.file_states import FileState, Transition
from fumehood.snapshot.hunks import is_binary
from fumehood.snapshot.index import Index, state_in
from fumehood.snapshot.secret_files import is_secret_shaped, secret_shaped_in
from fumehood.snapshot.store import Store

_LARGEST_SECRET, _MOST_SEARCHED = 1 << 20, 256 << 20
_SHORT_LINE, _LONG_LINE = 8, 32
# Lines from these are common property.
_FOREIGN = ("/node_modules/", "/site-packages/", "/.git/")
_SOURCE = (".py", ".js", ".ts", ".tsx", ".go", ".rs", ".java", ".rb", ".c", ".h", ".md")


def _lines(content: bytes | None) -> set[bytes]:
    return set(map(bytes.strip, content.splitlines())) if content and not is_binary(content) else set()


def _telling_lines(content: bytes | None) -> set[bytes]:
    """Not comments, brackets or names without a value."""
    lines = {
        line
        for line in _lines(content)
        if not line.startswith((b"#", b"//", b";", b"["))
        and (len(line) >= _LONG_LINE or not line.endswith((b"=", b":", b"{", b"[")))
    }
    return {line for line in lines if len(line) >= _SHORT_LINE} or {line for line in lines if b"=" in line}


def _is_foreign(path: str) -> bool:
    return any(part in path for part in _FOREIGN)


def _contents(transitions: Iterable[Transition]) -> Iterator[tuple[str, FileState]]:
    return ((each.path, state) for each in transitions for state in each.states if state.sha256)


def mark_secrets(store: Store, indexes: Iterable[Index], transitions: list[Transition]) -> list[Transition]:
    changed = list(_contents(transitions))
    if not changed:
        return transitions
    secrets = [(path, state) for path, state in changed if is_secret_shaped(path)]
    for index in indexes:
        paths = (path for folder, names in index.items() for path in secret_shaped_in(folder, names))
        secrets += [(path, state) for path in paths if (state := state_in(index, path))]
    digests, lines, room = set(), set(), _MOST_SEARCHED
    for path, state in secrets:
        if state.sha256 and state.size:
            digests.add(state.sha256)
            if state.type == "file" and room > 0 and not (_is_foreign(path) or path.endswith(_SOURCE)):
                room -= min(state.size, _LARGEST_SECRET)
                lines |= _telling_lines(store.read(state.sha256, _LARGEST_SECRET))
    room = _MOST_SEARCHED if lines else 0
    for path, state in sorted(changed, key=lambda each: each[1].size):
        if state.sha256 and state.size <= room and not _is_foreign(path):
            room -= state.size
            if not lines.isdisjoint(_lines(store.read(state.sha256))):
                digests.add(state.sha256)

    def marked(state: FileState | None) -> FileState | None:
        return state._replace(secret=True) if state and state.sha256 in digests else state

    return [each._replace(before=marked(each.before), after=marked(each.after)) for each in transitions]
