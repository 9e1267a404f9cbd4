"""Sends the stream as OTLP log records. The body of each is the line that stdout would get."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from opentelemetry.logs import LogRecord, SeverityNumber
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from fumehood.base.errors import FumehoodError
from fumehood.base.times import seconds_since_epoch
from fumehood.base.version import VERSION
from fumehood.fleet.stream.lines import MISSED, Line
from fumehood.observer.otlp.attributes import fit
from fumehood.observer.otlp.receiver import LOGS, Receiver, RejectedError
from fumehood.observer.otlp.sender import MAX_BATCH_BYTES

_SCOPE = InstrumentationScope("fumehood", VERSION)
_WARNINGS = ("deny", "gap", "lost", "limit", MISSED)
_BESIDE_THE_BODY = 300  # bytes
_LONGEST_PAUSE_SECONDS = 10


@lru_cache(maxsize=16)
def _resource(host: str) -> Resource:
    recorded = {"service.name": "fumehood", "host.name": host}
    return Resource(fit(recorded | dict(OTELResourceDetector().detect().attributes)))


def _nanoseconds(line: Line) -> int | None:
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        if 0 < (nanoseconds := round(seconds_since_epoch(line.event["time"]) * 1e6) * 1000) < 1 << 63:
            return nanoseconds
    return None


def _record(line: Line) -> ReadableLogRecord:
    kind = line.event["kind"]
    severity = SeverityNumber.WARN if kind in _WARNINGS else SeverityNumber.INFO
    record = LogRecord(
        timestamp=_nanoseconds(line),
        severity_number=severity,
        severity_text=severity.name,
        body=line.text,
        attributes=fit(
            {"fumehood.session": line.session, "fumehood.seq": line.event["seq"], "fumehood.kind": kind}
        ),
    )
    return ReadableLogRecord(record, _resource(line.host), _SCOPE)


def _batches(lines: Sequence[Line]) -> Iterator[list[ReadableLogRecord]]:
    batch: list[ReadableLogRecord] = []
    size = 0
    for line in lines:
        added = len(line.text) + _BESIDE_THE_BODY
        if batch and size + added > MAX_BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(_record(line))
        size += added
    yield batch


class LogSender:
    def __init__(self, url: str, say: Callable[[str], None], *, outlasts_outages: bool) -> None:
        self._receiver, self._say, self._outlasts_outages = Receiver(url, LOGS), say, outlasts_outages
        self.has_lost_some = False

    def deliver(self, lines: Sequence[Line]) -> None:
        for batch in _batches(lines):
            self._send(batch)

    def _send(self, batch: list[ReadableLogRecord]) -> None:
        pause, told = 0.5, ""
        while True:
            try:
                self._receiver.send(batch)
                break
            except RejectedError as error:
                self._say(error.cause)
                self.has_lost_some = True
                break
            except FumehoodError as error:
                if not self._outlasts_outages:
                    raise
                if error.cause != told:
                    self._say(f"{(told := error.cause)}; trying again until it works. {error.fix}")
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
        if told:
            self._say(f"{self._receiver.name} takes events again")
