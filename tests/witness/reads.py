"""The opens that a witness saw, against a log at level `all`, by program run and file."""

import base64
import os
import re
from collections import defaultdict
from typing import NamedTuple

READS = ("read", "secret_read")
# By what the open was for, the kinds of event that tell of it.
_KINDS = {"reading": READS, "reading or making": (*READS, "create"), "writing": ("open", "create")}


class Seen(NamedTuple):
    program: str
    by: int | None  # None if the log has no such run
    flags: int
    path: str


def _plain(path):
    """A process has one number in the session and another on the host."""
    return re.sub(r"^/proc/\d+/", "/proc/self/", path)


def _path_of(event):
    exact = event.get("path_base64")
    return _plain(os.fsdecode(base64.b64decode(exact)) if exact else event["path"])


def _purposes(flags):
    if not flags & os.O_WRONLY:
        yield "reading or making" if flags & os.O_CREAT else "reading"
    if flags & (os.O_WRONLY | os.O_RDWR):
        yield "writing"


class Comparison:
    def __init__(self, opens, events, private):
        """`private` is the session's own $TMPDIR."""
        self.events, self._private = events, private
        made = {(each["type"], _path_of(each)) for each in events if each["kind"] == "create"}
        # The disk no longer shows those that were removed. A name that a file had too is compared.
        self._folders = {path for kind, path in made if kind == "folder" and ("file", path) not in made}
        self.compared, self.left_out = [], defaultdict(list)
        for each in opens:
            reason = self._reason_to_leave_out(each)
            (self.left_out[reason] if reason else self.compared).append(each)
        self.wanted = {
            (each.program, each.by, _plain(each.path), purpose)
            for each in self.compared
            for purpose in _purposes(each.flags)
        }

    def _reason_to_leave_out(self, seen):
        """Every one, as docs/reference/reads.md has them."""
        if seen.path.startswith(f"{self._private}/"):
            return "in the private $TMPDIR"
        if seen.flags & os.O_TMPFILE == os.O_TMPFILE:
            return "a file without a name"
        if seen.flags & os.O_PATH:
            return "O_PATH, which cannot be read"
        if seen.path in self._folders or os.path.isdir(seen.path):
            return "a folder"
        if seen.path in ("/dev/null", "/dev/urandom"):
            return "a device"
        return None

    def missed(self, events):
        """(program, its run, path, purpose) of each open that these events lack."""
        opens = (each for each in events if each["kind"] in (*READS, "open", "create"))
        recorded = {(each["by"], _path_of(each), each["kind"]) for each in opens}
        return {
            (program, by, path, purpose)
            for program, by, path, purpose in self.wanted
            if not any((by, path, kind) in recorded for kind in _KINDS[purpose])
        }

    def pairs(self, *purposes):
        """(run, path) of each open that was compared, or of those for one of these purposes."""
        return {(by, path) for _, by, path, purpose in self.wanted if not purposes or purpose in purposes}

    def missed_without(self, lost):
        numbers = {each["seq"] for each in lost}
        rest = [each for each in self.events if each.get("seq") not in numbers]
        return {(by, path) for _, by, path, _ in self.missed(rest)}

    def reads(self):
        """(run, path) -> its events. There are several if the file changed in between."""
        reads = defaultdict(list)
        for event in self.events:
            if event["kind"] in READS:
                reads[event["by"], _path_of(event)].append(event)
        return reads
