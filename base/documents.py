"""Reads the small text files that people write by hand. `what` names the kind, as in "policy file"."""

import codecs
import os
import re
import select
import stat
from typing import BinaryIO

from fumehood.base.errors import FumehoodError

MAX_BYTES = 1 << 20
# tomllib's time and memory grow with the square of the parts in a dotted key.
_MAX_KEY_PARTS = 64
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_LONG_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}\.){{{_MAX_KEY_PARTS}}}"


def read_document(path: str, what: str) -> str:
    return decode_document(read_bytes(path, what, descriptor_named(path)), path, what)


def descriptor_named(path: str) -> int | None:
    """The number behind a name such as shells give to `<(command)`."""
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", path)
    return int(match[1]) if match else 0 if path == "/dev/stdin" else None


def read_bytes(path: str, what: str, descriptor: int | None = None) -> bytes:
    """From `descriptor`, if given, which stays open and may be a pipe. Imports nothing."""
    try:
        with _open(path, what, descriptor) as stream:
            content = _read_past_limit(stream)
            is_stream = not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not a possible name"
        raise FumehoodError(
            f"cannot read the {what} {path}: {reason}", "Check the path, and that you may read it."
        ) from None
    if len(content) > MAX_BYTES:
        raise FumehoodError(f"the {what} {path} is larger than 1 MiB", "Check that it is the right file.")
    if is_stream and not content and path != os.devnull:
        raise FumehoodError(f"nothing came from the {what} {path}", "Check the command that feeds it.")
    return content


def _open(path: str, what: str, descriptor: int | None) -> BinaryIO:
    if descriptor is not None:
        return open(descriptor, "rb", buffering=0, closefd=False)
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode) and path != os.devnull:
        kinds = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket"}
        raise FumehoodError(
            f"the {what} {path} is {kinds.get(stat.S_IFMT(mode), 'a device')}", "Name an ordinary file."
        )
    # The name may have become a pipe's by now, and opening one would wait for a writer.
    flags = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOCTTY", 0)
    return open(path, "rb", buffering=0, opener=lambda name, usual: os.open(name, usual | flags))


def _read_past_limit(stream: BinaryIO) -> bytes:
    content = bytearray()
    while len(content) <= MAX_BYTES and (chunk := stream.read(1 << 16)) != b"":
        if chunk is None:
            select.select([stream], [], [])
        else:
            content += chunk
    return bytes(content)


def decode_document(content: bytes, path: str, what: str) -> str:
    """Unicode text, with no byte order mark and with `\\n` for each line's end."""
    encoding = _encoding(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "replace").count("\n") + 1
        raise FumehoodError(
            f"the {what} {path} is not {encoding[:6].rstrip('-').upper()} text, at line {line}",
            "Save it as UTF-8.",
        ) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FumehoodError(
            f"the {what} {path} is not text: line {line} holds a NUL byte",
            "Check that it is the right file, and save it as UTF-8.",
        )
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(content: bytes) -> str:
    """With no mark, the first character tells: in TOML and JSON it is ASCII."""
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if content[:2].count(0) == 1 and len(content) > 1:
        return "utf-16-be" if content[0] == 0 else "utf-16-le"
    return "utf-8"


def parse_toml(text: str, path: str) -> dict[str, object]:
    import tomllib

    too_deep = FumehoodError(f"{path} is nested too deeply", "Check that it is the right file.")
    if text.count(".") >= _MAX_KEY_PARTS and re.search(_LONG_KEY, text):
        raise too_deep
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise FumehoodError(f"{path} is not valid TOML: {error}", _toml_fix(text, str(error))) from None


def _toml_fix(text: str, complaint: str) -> str:
    place = re.search(r"at line (\d+), column \d+\)$", complaint)
    line = text.split("\n")[int(place[1]) - 1].strip() if place else ""
    if not line:
        return "Look for a quote or a bracket that is not closed."
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        advice = "Use straight quotes"
    elif "\xa0" in line:
        advice = "Replace the no-break space with a plain one"
    elif "\\" in line:
        advice = "Put text that holds a backslash in single quotes"
    elif complaint.startswith("Cannot"):
        advice = "Give each section and each key once"
    else:
        advice = 'Write key = "text", key = ["a", "b"] or key = true'
    return f"{advice}. The line is: {line[:120]}"
