"""fumehood diff"""

import os
import posixpath
import shlex
import sys
from collections.abc import Iterable, Iterator

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import ancestors, is_within
from fumehood.base.status import COULD_NOT_TELL, YES
from fumehood.base.text import counted, named, printable
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.record import add_record, open_record
from fumehood.cli.record_contents import RecordedChanges, read_changes, with_live_changes
from fumehood.observer.log.chain_watch import ALTERED, UNVERIFIABLE
from fumehood.snapshot.edits import Edit, Edits
from fumehood.snapshot.patch import patch_of

_MOST_NOTES = 20
_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1"}


def recorded_path(spelling: str, roots: list[str], start: str) -> str:
    """From the current folder if that lies in a root, as git does it; else from `start`."""
    here = os.getcwd() if os.path.exists(".") else "/"
    folder = here if any(is_within(here, root) for root in roots) else start
    return posixpath.normpath(posixpath.join(folder, spelling))


def _choose_root(work: RecordedChanges, given: str | None, paths: list[str]) -> str:
    roots = work.receipt["roots"]
    if given:
        spellings = (given.rstrip("/") or "/", os.path.realpath(given))
        if found := [root for root in roots if root in spellings or posixpath.basename(root) == given]:
            return found[0]
        raise FumehoodError(f"{given} was no root of that session", f"Give --root one of: {', '.join(roots)}")
    wanted = [path for path in paths if path.startswith("/")] or [each.path for each in work.transitions]
    fitting = [root for root in roots if all(is_within(path, root) for path in wanted)]
    if not fitting and len(roots) != 1:
        raise FumehoodError(
            "the session changed several roots, and a patch is for one",
            f"Give --root one of: {', '.join(roots)}",
        )
    return min(fitting or roots, key=len)


def _within(edit: Edit, root: str) -> Edit:
    """A file that came from another root is new to this one. Git takes no patch for its own folder."""

    def is_ours(path: str) -> bool:
        return is_within(path, root) and ".git" not in path[len(root) :].lower().split("/")

    return Edit(*(side if side and is_ours(side.path) else None for side in edit))


def _show(pieces: Iterable[bytes]) -> None:
    """On a terminal, content stays text. Anywhere else it is exact."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(pieces)
        return
    for line in b"".join(pieces).decode(errors="surrogateescape").split("\n")[:-1]:
        text = "\t".join(map(printable, line.split("\t")))
        colour = None if os.environ.get("NO_COLOR") else _COLOURS.get(line[:1])
        print(f"\x1b[{colour}m{text}\x1b[m" if colour else text)


def _hints(work: RecordedChanges, root: str) -> Iterator[str]:
    yield from (gap["text"] for gap in work.receipt["gaps"] if gap["code"] in (ALTERED, UNVERIFIABLE))
    if not work.receipt["settled"]:
        yield f"the session is still {work.receipt['state']}, so these are its changes so far"
    if others := sorted({each["session"] for each in work.receipt["overlaps"]}):
        yield f"session {named(others)} changed some of these files too, and that work may show here"
    tops = [each for each in (root, *ancestors(root)) if os.path.lexists(f"{each}/.git")]
    # Git reads a patch's paths from the top of its repository, and passes over the rest in silence.
    if work.transitions and (top := max(tops, key=len, default=root)) != root:
        inner = shlex.quote(posixpath.relpath(root, top))
        yield f"the root lies inside a repository, so apply this with `git apply --directory={inner}`"


def main(parser: Parser, invocation: Invocation) -> int:
    add_record(parser)
    parser.add_argument("paths", nargs="*", type=not_empty, metavar="PATH", help="only at or beneath these")
    parser.add_argument("--root", type=not_empty, metavar="DIR", help="which root, if it changed several")
    options = parser.parse_intermixed_args(invocation.arguments[1:])
    notes = []
    with open_record(invocation, options) as record:
        work = read_changes(record)
        work.require_snapshot(may_be_live=True)
        if not work.receipt["settled"]:
            work = with_live_changes(work, record)
        root = _choose_root(work, options.root, options.paths)
        paths = [recorded_path(each, [root], root) for each in options.paths] or [root]
        reader = work.reader(withholds=False)
        for edit in (_within(each, root) for each in Edits(work.receipt, work.transitions)):
            if any(is_within(side.path, path) for side in edit if side for path in paths):
                if isinstance(contents := reader.read_both(edit), str):
                    notes.append(f"left out {edit.path}: {contents}")
                else:
                    _show(patch_of(edit, *contents, root))
    if notes[_MOST_NOTES:]:
        notes[_MOST_NOTES:] = [f"left out {counted(len(notes) - _MOST_NOTES, 'more file')}"]
    if not work.receipt["complete"]:
        notes.append("the record is incomplete, so changes may be missing")
    sys.stdout.flush()
    sys.stderr.writelines(f"fumehood: {printable(note)}\n" for note in (*notes, *_hints(work, root)))
    return COULD_NOT_TELL if notes else YES
