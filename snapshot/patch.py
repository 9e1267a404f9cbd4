"""One edit in the form that `git apply` takes."""

import base64
import hashlib
import string
import zlib
from collections.abc import Iterator

from fumehood.snapshot.edits import Edit, Side
from fumehood.snapshot.hunks import hunks, is_binary

_LENGTH_LETTERS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_NO_BLOB = b"0" * 40


def git_mode(side: Side) -> bytes:
    if side.state.type == "symlink":
        return b"120000"
    return b"100755" if side.state.mode & 0o100 else b"100644"


def _quoted(prefix: bytes, side: Side, root: str) -> bytes:
    name = prefix + side.path[len(root.rstrip("/")) + 1 :].encode(errors="surrogateescape")
    plain = [0x20 <= byte < 0x7F and byte not in b'"\\' for byte in name]
    if all(plain) and b" " not in name:
        return name
    return b'"%b"' % b"".join(
        b"%c" % byte if ok else b"\\%03o" % byte for byte, ok in zip(name, plain, strict=True)
    )


def _blob_id(content: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest().encode()


def _literal(content: bytes) -> Iterator[bytes]:
    packed = zlib.compress(content)
    yield b"literal %d\n" % len(content)
    for start in range(0, len(packed), len(_LENGTH_LETTERS)):
        piece = packed[start : start + len(_LENGTH_LETTERS)]
        yield b"%c%b\n" % (_LENGTH_LETTERS[len(piece) - 1], base64.b85encode(piece, pad=True))
    yield b"\n"


def _headers(old: Side | None, new: Side | None, root: str) -> Iterator[bytes]:
    if old and new:
        if git_mode(old) != git_mode(new):
            yield b"old mode %b\nnew mode %b\n" % (git_mode(old), git_mode(new))
        if old.path != new.path:
            yield b"rename from %b\nrename to %b\n" % (_quoted(b"", old, root), _quoted(b"", new, root))
    elif side := old or new:
        yield b"%b file mode %b\n" % (b"deleted" if old else b"new", git_mode(side))


def patch_of(edit: Edit, before: bytes, after: bytes, root: str) -> Iterator[bytes]:
    """Nothing, if all that changed is what a patch cannot hold."""
    old, new = edit
    first, second = old or new, new or old
    headers = list(_headers(old, new, root))
    if not (first and second) or (before == after and not headers):
        return
    old_name, new_name = _quoted(b"a/", first, root), _quoted(b"b/", second, root)
    yield b"diff --git %b %b\n" % (old_name, new_name)
    yield from headers
    if before == after and old and new:
        return
    mode = b" " + git_mode(first) if old and new and git_mode(old) == git_mode(new) else b""
    yield b"index %b..%b%b\n" % (
        _blob_id(before) if old else _NO_BLOB,
        _blob_id(after) if new else _NO_BLOB,
        mode,
    )
    if is_binary(before) or is_binary(after):
        yield b"GIT binary patch\n"
        yield from (*_literal(after), *_literal(before))
    elif before != after:
        yield b"--- %b\n+++ %b\n" % (old_name if old else b"/dev/null", new_name if new else b"/dev/null")
        for *numbers, lines in hunks(before, after):
            yield b"@@ -%d,%d +%d,%d @@\n" % tuple(numbers)
            yield from (
                line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
            )
