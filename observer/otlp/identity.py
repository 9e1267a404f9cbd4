"""Which trace a session belongs to, and the ids of its spans."""

import hashlib
from collections.abc import Mapping

from opentelemetry.trace import SpanContext, TraceFlags, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from fumehood.observer.events import Header


def _context(traceparent: object, tracestate: object) -> SpanContext | None:
    given = {"traceparent": traceparent, "tracestate": tracestate}
    carrier = {name: value.strip() for name, value in given.items() if isinstance(value, str)}
    context = get_current_span(TraceContextTextMapPropagator().extract(carrier)).get_span_context()
    return context if context.is_valid else None


class Identity:
    """Ids follow from the record, so that sending it again makes no second trace."""

    def __init__(self, header: Header, environment: Mapping[str, str]) -> None:
        self._seed = ascii((header["session"], header["started_at"]))
        self.notes: list[str] = []
        self.caller: SpanContext | None = None
        for whose, traceparent, tracestate in (
            ("this command's", environment.get("TRACEPARENT"), environment.get("TRACESTATE")),
            ("the session's", header.get("traceparent"), header.get("tracestate")),
        ):
            if traceparent and not self.caller:
                self.caller = _context(traceparent, tracestate)
                if not self.caller:
                    self.notes.append(f"{whose} TRACEPARENT is not valid, and was ignored")
        if self.caller and not self.caller.trace_flags.sampled:
            self.notes.append("the caller's trace is not sampled, so the parent span may be missing")
        self.trace_id = self.caller.trace_id if self.caller else self._number("", 16)

    def _number(self, key: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(f"{self._seed}{key}".encode()).digest()[:size]) or 1

    def of(self, key: str) -> SpanContext:
        state = self.caller.trace_state if self.caller else None
        return SpanContext(self.trace_id, self._number(key, 8), False, TraceFlags(TraceFlags.SAMPLED), state)
