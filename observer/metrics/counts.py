"""What a session counts, and under which keys. The supervisor and the reaper must agree on both."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import Event, Usage


DURATION_BOUNDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600)
MEMORY_BOUNDS = tuple(1 << power for power in (26, 28, 29, 30, 31, 32, 33, 34, 36))
PROTOCOLS = ("tcp", "udp", "unix", "other")
# Beside the policy's own list: an engine's socket in an unusual folder, or another user's, and its ports.
_ENGINE_ENDINGS = ("/docker.sock", "/podman.sock", "/containerd.sock", "/buildkitd.sock", "/crio.sock")
_ENGINE_PORTS = (":2375", ":2376")


def series_key(name: str, *labels: object) -> str:
    return " ".join((name, *(str(label).lower() for label in labels)))


def _is_engine(target: str, engine_sockets: Collection[str]) -> bool:
    if target.startswith(("/", "@")):
        return target in engine_sockets or target.endswith(_ENGINE_ENDINGS)
    return target.endswith(_ENGINE_PORTS)


def _bucket(name: str, bounds: tuple[int, ...], value: float) -> str:
    return series_key(f"{name}_bucket", next((bound for bound in bounds if value <= bound), "+Inf"))


def _count_usage(counts: Counter[str], usage: Usage, *, is_final: bool) -> None:
    counts["cpu_ms"] = max(counts["cpu_ms"], usage["cpu_ms"] or 0)
    if is_final and (peak := usage["peak_memory_bytes"]) is not None:
        counts[_bucket("peak_memory", MEMORY_BOUNDS, peak)], counts["peak_memory_bytes"] = 1, peak


def count_event(counts: Counter[str], event: Event, engine_sockets: Collection[str]) -> None:
    """The supervisor counts as it writes, and the reaper as it reads a dead one's log."""
    if event["kind"] == "exec":
        counts["execs"] += 1
    elif event["kind"] == "connect":
        protocol = event["protocol"] if event["protocol"] in PROTOCOLS else "other"
        counts[series_key("connects", protocol)] += event["count"]
    elif event["kind"] == "fetch" and event["outcome"] == "opened":
        counts["fetches"] += 1
    elif event["kind"] == "lookup":
        counts["lookups"] += 1
    elif event["kind"] == "publish" and event["published"]:
        counts["ports_published"] += 1
    elif event["kind"] == "gap" and event["code"] in ("gateway-died", "pasta-died"):
        counts["gateway_failures"] += 1
    elif event["kind"] == "secret_read":
        counts[series_key("secret_reads", event["expected"])] += 1
    elif event["kind"] == "limit":
        counts[series_key("limits_hit", event["limit"])] += event["count"]
    elif event["kind"] == "usage":
        _count_usage(counts, event, is_final=False)
    elif (event["kind"] == "command_end" or event["kind"] == "end") and "usage" in event:
        _count_usage(counts, event["usage"], is_final=event["kind"] == "end")
    elif event["kind"] == "deny":
        counts[series_key("denials", event["denied"], event["enforced"])] += event["count"]
        if event["denied"] == "connect" and _is_engine(event["target"], engine_sockets):
            counts["engine_attempts"] += event["count"]


def ended_key(ended_by: str | None, exit_code: int | None) -> str:
    outcomes = {"timeout": "timeout", "stop": "stopped"}
    # An attached session has no status of its own.
    is_ok = exit_code == 0 or (ended_by, exit_code) == ("exit", None)
    return series_key("sessions_ended", outcomes.get(ended_by or "", "ok" if is_ok else "failed"))


def duration_counts(seconds: float) -> dict[str, int]:
    """One observation: a count in the first bucket that holds it, and its part of the sum."""
    return {_bucket("duration", DURATION_BOUNDS, seconds): 1, "duration_ms": max(0, round(seconds * 1000))}


def total(counts: dict[str, int], series: str) -> int:
    return sum(count for key, count in counts.items() if key.partition(" ")[0] == series)
