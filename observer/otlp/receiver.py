"""The OTLP/HTTP receiver: its URL, and whether it took all that it was sent."""

import json
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import ReadableLogRecord
from opentelemetry.sdk.trace import ReadableSpan

from fumehood.base.errors import FumehoodError
from fumehood.base.text import counted

_QUOTED = 300
_CHECK_URL = "Give --otlp the URL of a running OTLP/HTTP receiver; its port is usually 4318, not gRPC's 4317."
_CHECK_HEADERS = "Set OTEL_EXPORTER_OTLP_HEADERS to `name=value,name=value`, with the receiver's credentials."
_CHECK_RECEIVER = "See the receiver's log and its limits."


class Signal(NamedTuple):
    path: str
    exporter: Callable[..., Any]
    response: Any  # the protobuf class
    noun: str
    rejected: tuple[str, str]  # the field's name in protobuf, and in JSON


TRACES = Signal(
    "/v1/traces", OTLPSpanExporter, ExportTraceServiceResponse, "span", ("rejected_spans", "rejectedSpans")
)
LOGS = Signal(
    "/v1/logs",
    OTLPLogExporter,
    ExportLogsServiceResponse,
    "event",
    ("rejected_log_records", "rejectedLogRecords"),
)


class RejectedError(FumehoodError):
    """The receiver took a part, and OTLP forbids sending the rest again."""


def _endpoint(url: str, signal: Signal) -> tuple[str, str]:
    """In full, and without the parts that may hold a secret."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            path = parts.path.rstrip("/").removesuffix(signal.path) + signal.path
            host = parts.netloc.rpartition("@")[2]
            return parts._replace(path=path).geturl(), f"{parts.scheme}://{host}{path}"
    raise FumehoodError("--otlp needs an http or https URL", "Give one such as http://localhost:4318.")


class _Witness(requests.Session):
    """The exporter says only yes or no, and says yes to a redirect and to a partial success."""

    outcome: requests.Response | Exception | None = None

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        # Left unsaid, `verify` would let REQUESTS_CA_BUNDLE beat the CA that the exporter was given.
        options |= {"allow_redirects": False, "verify": self.verify}
        try:
            self.outcome = response = super().request(*arguments, **options)
        except Exception as error:
            self.outcome = error
            raise
        return response


class _Complaints(logging.Handler):
    """Keeps the SDK's log off the terminal: it quotes a malformed header, secret and all."""

    about_headers = False

    def emit(self, record: logging.LogRecord) -> None:
        self.about_headers |= record.name == "opentelemetry.util.re"


def _unreached(error: BaseException | None) -> tuple[str, str]:
    if isinstance(error, requests.exceptions.InvalidHeader | UnicodeError):
        return "cannot be sent these headers", _CHECK_HEADERS
    if isinstance(error, requests.Timeout):
        return "did not answer in time", "Check the receiver, or raise OTEL_EXPORTER_OTLP_TIMEOUT (seconds)."
    is_tls = isinstance(error, requests.exceptions.SSLError)
    while error and (inner := error.__cause__ or error.__context__):
        error = inner
    reason = str(getattr(error, "strerror", None) or error or "the exporter gave up")[:_QUOTED]
    fix = "Check the scheme; name a private CA in OTEL_EXPORTER_OTLP_CERTIFICATE." if is_tls else _CHECK_URL
    return f"cannot be reached: {reason}", fix


def _refusal(response: requests.Response) -> tuple[str, str]:
    status, detail = response.status_code, ""
    if response.headers.get("content-type", "").startswith(("text/plain", "application/json")):
        detail = response.text.strip()
    else:
        with suppress(DecodeError):
            detail = Status.FromString(response.content).message
    cause = f"answered {status} {response.reason}" + (f": {detail[:_QUOTED]}" if detail else "")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return cause, _CHECK_HEADERS
    is_elsewhere = response.is_redirect or status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
    return cause, _CHECK_URL if is_elsewhere else _CHECK_RECEIVER


def _partial_success(response: requests.Response, signal: Signal) -> tuple[int, str]:
    """How many were rejected, and the message. Some receivers answer protobuf with JSON or a word."""
    content_type = response.headers.get("content-type", "")
    if not response.content or content_type.startswith("text/plain"):
        return 0, ""
    if content_type.startswith("application/json"):
        fields = json.loads(response.content).get("partialSuccess") or {}
        return int(fields.get(signal.rejected[1]) or 0), str(fields.get("errorMessage") or "")
    partial = signal.response.FromString(response.content).partial_success
    return getattr(partial, signal.rejected[0]), partial.error_message


class Receiver:
    def __init__(self, url: str, signal: Signal = TRACES) -> None:
        endpoint, self.name = _endpoint(url, signal)
        self._signal = signal
        self.accepted = 0
        self.warning = ""
        self._witness, complaints = _Witness(), _Complaints()
        logging.getLogger("opentelemetry").addHandler(complaints)
        self._exporter = signal.exporter(endpoint, session=self._witness)
        if complaints.about_headers:
            raise FumehoodError("the OTLP headers in the environment are malformed", _CHECK_HEADERS)

    def send(self, batch: Sequence[ReadableSpan] | Sequence[ReadableLogRecord]) -> None:
        self._witness.outcome = None
        result = self._exporter.export(batch)
        self._judge(result.name == "SUCCESS", len(batch))

    def _judge(self, is_exported: bool, sent: int) -> None:
        response = self._witness.outcome
        if not isinstance(response, requests.Response):
            raise self._failure(*_unreached(response))
        if not is_exported or response.status_code >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._failure(*_refusal(response))
        try:
            rejected, message = _partial_success(response, self._signal)
        except (DecodeError, ValueError, TypeError, AttributeError):
            raise self._failure("answered with something other than OTLP", _CHECK_URL) from None
        self.accepted += max(0, sent - rejected)
        if rejected:
            reason = message[:_QUOTED] or "it gave no reason"
            cause = f"rejected {counted(rejected, self._signal.noun)}: {reason}"
            raise RejectedError(*self._failure(cause, _CHECK_RECEIVER).args)
        self.warning = message[:_QUOTED] or self.warning

    def _failure(self, cause: str, fix: str) -> FumehoodError:
        so_far = f" (it has only {counted(self.accepted, 'span')} of the trace)"
        return FumehoodError(
            f"{self.name} {cause}{so_far * bool(self.accepted and self._signal is TRACES)}", fix
        )

    def close(self) -> None:
        self._exporter.shutdown()
