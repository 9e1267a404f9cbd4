"""The Prometheus series, from the counter files alone."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from fumehood.base.version import VERSION
from fumehood.observer.metrics.counter_files import OTHER
from fumehood.observer.metrics.counters import Reading
from fumehood.observer.metrics.counts import DURATION_BOUNDS, MEMORY_BOUNDS, PROTOCOLS, series_key
from fumehood.observer.receipt.resources import LIMITS

_LABEL_VALUES = {
    "outcome": ("ok", "failed", "timeout", "stopped", "abandoned"),
    "kind": ("write", "read", "connect", "exec", "docker", "tamper"),
    "enforced": ("true", "false"),
    "expected": ("true", "false"),
    "change": ("created", "modified", "deleted", "renamed", "metadata"),
    "protocol": PROTOCOLS,
    "limit": LIMITS,
}
_COUNTERS = (
    ("sessions_started", "Sessions that started.", ()),
    ("start_failures", "Sessions that could not start.", ()),
    ("sessions_ended", "Sessions that ended.", ("outcome",)),
    ("execs", "Programs run in sessions.", ()),
    ("events_lost", "Events that are missing from effect logs.", ()),
    ("denials", "Operations that a rule refused.", ("kind", "enforced")),
    ("file_changes", "Net changes to files, added when a session settles.", ("change",)),
    ("connects", "Connects that were let through.", ("protocol",)),
    ("fetches", "Connections that a gateway made for a session.", ()),
    ("lookups", "Names that were looked up, once for each program and answer.", ()),
    ("ports_published", "Ports of private networks that were put on the host's loopback.", ()),
    ("gateway_failures", "Times that a session lost its gateway or pasta, and so its network.", ()),
    ("secret_reads", "Secrets that were opened, once for each program and file.", ("expected",)),
    ("engine_attempts", "Refused or audited connects to a container engine.", ()),
    ("limits_hit", "Processes killed, periods slowed or forks refused by a limit.", ("limit",)),
)
_HISTOGRAMS = (
    ("duration", "seconds", "How long ended sessions lasted.", DURATION_BOUNDS, "duration_ms", 1000),
    ("peak_memory", "bytes", "The most that ended sessions held.", MEMORY_BOUNDS, "peak_memory_bytes", 1),
)
_SUMMED_GAUGES = (
    ("leftover_processes", "Processes that outlived their session's command and still run."),
    ("asks_pending", "Questions that wait for a person."),
)
_STATES = ("running", "kept", "abandoned")


def _gauge(name: str, text: str, labels: list[str], values: dict[tuple[str, ...], float]) -> Metric:
    gauge = GaugeMetricFamily(f"fumehood_{name}", text, labels=labels)
    for label_values, value in values.items():
        gauge.add_metric(label_values, value)
    return gauge


class Series(Collector):
    """One reading, for any of prometheus_client's encoders."""

    def __init__(self, reading: Reading, host_policy_hash: str = "none") -> None:
        self._reading, self._host_policy_hash = reading, host_policy_hash
        # `other` shows at zero before anything is folded into it.
        known = {"default", OTHER} if reading.totals.is_full() else {"default"}
        self._counts = {
            profile: reading.totals.counts.get(profile, {})
            for profile in sorted(known.union(reading.totals.counts))
        }

    def collect(self) -> Iterator[Metric]:
        yield from self._live_gauges()
        yield from self._counters()
        yield self._cpu_time()
        yield from self._histograms()
        yield from self._enforcement()
        yield from self._host_gauges()
        yield from self._shipping()

    def _live_gauges(self) -> Iterator[Metric]:
        live = self._reading.live
        states = Counter((each.profile, each.state) for each in live)
        yield _gauge(
            "sessions",
            "Sessions that have not exited.",
            ["profile", "state"],
            {labels: states[labels] for labels in itertools.product(self._counts, _STATES)},
        )
        gauges = {
            profile: [each.gauges for each in live if each.profile == profile] for profile in self._counts
        }

        def values(name: str) -> Iterator[tuple[tuple[str], list[int]]]:
            return (((profile,), [each.get(name, 0) for each in found]) for profile, found in gauges.items())

        for name, text in _SUMMED_GAUGES:
            yield _gauge(name, text, ["profile"], {labels: sum(found) for labels, found in values(name)})
        yield _gauge(
            "event_lag_seconds",
            "How long events wait to be logged, in the live session where that is longest.",
            ["profile"],
            {labels: max(found, default=0) / 1000 for labels, found in values("event_lag_ms")},
        )

    def _counters(self) -> Iterator[Metric]:
        for name, text, labels in _COUNTERS:
            counter = CounterMetricFamily(f"fumehood_{name}", text, labels=["profile", *labels])
            combinations = itertools.product(*(_LABEL_VALUES[label] for label in labels))
            keys = {values: series_key(name, *values) for values in combinations}
            for profile, counts in self._counts.items():
                for values, key in keys.items():
                    counter.add_metric([profile, *values], counts.get(key, 0))
            yield counter

    def _cpu_time(self) -> Metric:
        counter = CounterMetricFamily(
            "fumehood_cpu_seconds", "CPU time that sessions used.", labels=["profile"]
        )
        for profile, counts in self._counts.items():
            counter.add_metric([profile], counts.get("cpu_ms", 0) / 1000)
        return counter

    def _histograms(self) -> Iterator[Metric]:
        for name, unit, text, finite, sum_key, per_unit in _HISTOGRAMS:
            histogram = HistogramMetricFamily(f"fumehood_session_{name}_{unit}", text, labels=["profile"])
            bounds = (*finite, "+Inf")
            keys = [series_key(f"{name}_bucket", bound) for bound in bounds]
            spellings = [floatToGoString(bound) for bound in bounds]  # type: ignore[no-untyped-call]
            for profile, counts in self._counts.items():
                totals = itertools.accumulate(counts.get(key, 0) for key in keys)
                buckets = list(zip(spellings, totals, strict=True))
                histogram.add_metric([profile], buckets, counts.get(sum_key, 0) / per_unit)
            yield histogram

    def _enforcement(self) -> Iterator[Metric]:
        canaries = sorted(self._reading.totals.canaries.items())
        detached = {each.backend for each in self._reading.live if not each.attached}
        is_broken = self._reading.is_host_policy_broken
        up = {
            backend: passed and backend not in detached and not is_broken for backend, (_, passed) in canaries
        }
        yield _gauge(
            "enforcement_up",
            "1 if the last canary passed, sessions can start, and each live session's rules are attached.",
            ["backend"],
            {(backend,): int(is_up) for backend, is_up in up.items()},
        )
        yield _gauge(
            "host_policy_broken",
            "1 if no session can start under the host's policy.",
            [],
            {(): int(is_broken)},
        )
        yield _gauge(
            "canary_timestamp_seconds",
            "When the last canary ran.",
            ["backend"],
            {(backend,): ran_at for backend, (ran_at, _) in canaries},
        )

    def _host_gauges(self) -> Iterator[Metric]:
        reading = self._reading
        yield _gauge("build_info", "Always 1; the label tells the version.", ["version"], {(VERSION,): 1})
        yield _gauge(
            "host_policy_info",
            "Always 1; the label is the hash of the host's policy files, or none.",
            ["sha256"],
            {(self._host_policy_hash,): 1},
        )
        yield _gauge("state_bytes", "The size of all records.", [], {(): reading.record_bytes()})
        yield _gauge("damaged_files", "Counter files that cannot be read.", [], {(): reading.damaged})

    def _shipping(self) -> Iterator[Metric]:
        followers, moment = self._reading.followers, time.time()
        for kind, text, found in (
            ("follower", "Since `events --cursor` last had delivered every event.", followers),
            ("archive", "Since `archive` last had copied every ended session.", self._reading.archives),
        ):
            lags: dict[tuple[str, ...], float] = {
                (name,): round(max(0, moment - each.caught_up_at), 3) for name, each in found.items()
            }
            yield _gauge(f"{kind}_lag_seconds", text, [kind], lags)
        text = "Times that a follower found a record deleted or damaged before it had read it."
        missed = CounterMetricFamily("fumehood_follower_missed", text, labels=["follower"])
        for name, progress in followers.items():
            missed.add_metric([name], progress.missed)
        yield missed
