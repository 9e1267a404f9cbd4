"""Prints a replay's events: which of them, in which form, and how fast."""

import json
import posixpath
import sys
import time
from collections.abc import Mapping, Sequence

from fumehood.base.paths import is_within
from fumehood.base.text import json_text, printable
from fumehood.base.times import seconds_since_epoch
from fumehood.cli.text.timeline_lines import TimelineText
from fumehood.observer.log.shapes import FILE_KINDS
from fumehood.observer.replay.events import KINDS, Replay, ReplayEvent

_PATH_FIELDS = ("path", "old_path", "target", "exe")
_MAX_PAUSE_SECONDS = 30.0
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, allow_nan=False).encode


class Selection:
    def __init__(self, replay: Replay, kinds: Sequence[str], paths: Sequence[str]) -> None:
        self._replay = replay
        self._kinds = {name.strip() for names in kinds for name in names.split(",")}
        if "file" in self._kinds:
            self._kinds = self._kinds - {"file"} | {*FILE_KINDS}
        if "read" in self._kinds:
            self._kinds.add("secret_read")
        self._paths = [self._absolute(path) for path in paths]
        self.strange_kinds = self._kinds - {*KINDS}  # until an event of that kind turns up
        self.is_narrowed = bool(kinds or paths)

    def _absolute(self, path: str) -> str:
        if path.startswith("@"):
            return path
        if is_within(path, "~"):
            path = self._replay.home + path[1:]
        return "/" + posixpath.normpath(posixpath.join(self._replay.cwd, path)).lstrip("/")

    def has(self, event: ReplayEvent) -> bool:
        if self._kinds:
            if (kind := event["kind"]) not in self._kinds:
                return False
            self.strange_kinds.discard(kind)
        if not self._paths:
            return True
        for field in _PATH_FIELDS:
            if type(path := event.get(field)) is str:
                for folder in self._paths:
                    if is_within(path, folder):
                        return True
        return False


class Pace:
    """Holds each event back until its time has come."""

    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._latest: float | None = None
        self._due = time.monotonic()

    def wait_for(self, event: ReplayEvent) -> None:
        if not isinstance(stamp := event.get("time") or event.get("started_at"), str):
            return
        try:
            moment = seconds_since_epoch(stamp)
        except (ValueError, OverflowError, OSError):
            return
        if self._latest is None:
            self._latest = moment
        elif moment > self._latest:
            self._due += min((moment - self._latest) / self._speed, _MAX_PAUSE_SECONDS)
            self._latest = moment
        if (pause := self._due - time.monotonic()) > 0:
            sys.stdout.flush()
            time.sleep(pause)


class Printer:
    def __init__(self, replay: Replay, *, as_json: bool, speed: float | None) -> None:
        self._replay = replay
        self._text = None if as_json else TimelineText(replay)
        self._pace = Pace(speed) if speed else None
        self._write = sys.stdout.write

    def heading(self) -> None:
        for line in self._text.heading() if self._text else ():
            self.say(line)

    def event(
        self, event: ReplayEvent, remark: str = "", verdict: Mapping[str, object] | None = None
    ) -> None:
        """The text gets the remark, and JSON the verdict."""
        if self._pace:
            self._pace.wait_for(event)
        try:
            if self._text:
                line = self._text.line(event, remark)
            else:
                line = json_text({**event, "verdict": verdict} if verdict else event, _encode) + "\n"
        except (ValueError, RecursionError):
            self._replay.reject()
        else:
            self._write(line)

    def say(self, line: str) -> None:
        """Beside JSON, words go to stderr."""
        if self._text:
            print(printable(line))
        else:
            sys.stdout.flush()
            print(f"fumehood: {printable(line)}", file=sys.stderr)
