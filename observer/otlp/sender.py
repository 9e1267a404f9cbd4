"""Hands spans to the SDK's exporter, a batch at a time.

A tracer would put a sampler, limits and a queue in between, and each of those drops silently.
"""

from collections.abc import Iterable

from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Status, StatusCode

from fumehood.base.version import VERSION
from fumehood.observer.otlp.attributes import encoded_size, fit
from fumehood.observer.otlp.identity import Identity
from fumehood.observer.otlp.receiver import Receiver
from fumehood.observer.otlp.spans import Span
from fumehood.observer.receipt.model import Receipt

MAX_BATCH_BYTES = 1_000_000
_SCOPE = InstrumentationScope("fumehood", VERSION)


def _resource(receipt: Receipt) -> Resource:
    """The host that recorded the session, which need not be this one."""
    recorded = {
        "service.name": "fumehood",
        "service.version": receipt["version"],
        "host.name": receipt["host"],
        "os.type": "linux",
    }
    return Resource(fit(recorded | dict(OTELResourceDetector().detect().attributes)))


def _readable(span: Span, identity: Identity, resource: Resource) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        context=identity.of(span.key),
        parent=identity.of(span.parent) if span.parent else identity.caller,
        resource=resource,
        attributes=span.attributes,
        events=[Event(event.name, event.attributes, event.time) for event in span.events],
        status=Status(StatusCode.ERROR, span.error) if span.error else Status(),
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=_SCOPE,
    )


def send_spans(spans: Iterable[Span], receipt: Receipt, identity: Identity, receiver: Receiver) -> None:
    resource = _resource(receipt)
    room = MAX_BATCH_BYTES - encoded_size([dict(resource.attributes), _SCOPE.name, VERSION])
    trace_state = len(identity.caller.trace_state.to_header()) if identity.caller else 0
    batch: list[ReadableSpan] = []
    size = 0
    for span in spans:
        added = encoded_size(span) + trace_state
        if batch and size + added > room:
            receiver.send(batch)
            batch, size = [], 0
        batch.append(_readable(span, identity, resource))
        size += added
    receiver.send(batch)
