"""The Prometheus series, from the counter files alone."""

import itertools
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fumehood.observer.counters import Published, Totals, series_key

_LABEL_VALUES = {
    "outcome": ("ok", "failed", "timeout", "stopped", "abandoned"),
    "kind": ("write", "read", "connect", "exec", "docker", "tamper"),
    "enforced": ("true", "false"),
    "change": ("created", "modified", "deleted", "renamed", "metadata"),
}
_COUNTERS = (
    ("sessions_started", "Sessions that started.", ()),
    ("start_failures", "Sessions that could not start.", ()),
    ("sessions_ended", "Sessions that ended.", ("outcome",)),
    ("execs", "Programs run in sessions.", ()),
    ("events_lost", "Events that are missing from effect logs.", ()),
    ("denials", "Operations that a rule refused.", ("kind", "enforced")),
    ("file_changes", "Net changes to files, added when a session settles.", ("change",)),
)
_GAUGES = (
    ("leftover_processes", "Processes that outlived their session's command and still run."),
    ("asks_pending", "Questions that wait for a person."),
)
_STATES = ("running", "kept", "abandoned")


class _Sessions(Collector):
    def __init__(
        self, totals: Totals, live: list[Published], is_attached: Callable[[Published], bool]
    ) -> None:
        self._totals = totals
        self._live = live
        self._is_attached = is_attached
        self._profiles = sorted({"default", *totals.counts})

    def collect(self) -> Iterator[Metric]:
        yield from self._gauges()
        yield from self._counters()
        yield from self._enforcement()

    def _gauges(self) -> Iterator[Metric]:
        sessions = GaugeMetricFamily(
            "fumehood_sessions", "Sessions that have not exited.", labels=["profile", "state"]
        )
        for labels in itertools.product(self._profiles, _STATES):
            sessions.add_metric(labels, sum((each.profile, each.state) == labels for each in self._live))
        yield sessions
        for name, text in _GAUGES:
            gauge = GaugeMetricFamily(f"fumehood_{name}", text, labels=["profile"])
            for profile in self._profiles:
                gauge.add_metric(
                    [profile], sum(each.gauges.get(name, 0) for each in self._live if each.profile == profile)
                )
            yield gauge

    def _counters(self) -> Iterator[Metric]:
        for name, text, labels in _COUNTERS:
            counter = CounterMetricFamily(f"fumehood_{name}", text, labels=["profile", *labels])
            for profile, *values in itertools.product(
                self._profiles, *(_LABEL_VALUES[label] for label in labels)
            ):
                count = self._totals.counts.get(profile, {}).get(series_key(name, *values), 0)
                counter.add_metric([profile, *values], count)
            yield counter

    def _enforcement(self) -> Iterator[Metric]:
        up = GaugeMetricFamily(
            "fumehood_enforcement_up",
            "1 if the last canary passed and each live session's rules are attached.",
            labels=["backend"],
        )
        checked = GaugeMetricFamily(
            "fumehood_canary_timestamp_seconds", "When the last canary ran.", labels=["backend"]
        )
        for backend, (time, passed) in sorted(self._totals.canaries.items()):
            attached = all(self._is_attached(each) for each in self._live if each.backend == backend)
            up.add_metric([backend], int(passed and attached))
            checked.add_metric([backend], time)
        yield up
        yield checked


def exposition(totals: Totals, live: list[Published], is_attached: Callable[[Published], bool]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Sessions(totals, live, is_attached))
    return generate_latest(registry)
