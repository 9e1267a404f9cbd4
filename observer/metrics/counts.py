"""What a session counts, and under which keys. The supervisor and the reaper must agree on both."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import Event


DURATION_BOUNDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 4 * 3600, 24 * 3600)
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
    elif event["kind"] == "deny":
        counts[series_key("denials", event["denied"], event["enforced"])] += event["count"]
        if event["denied"] == "connect" and _is_engine(event["target"], engine_sockets):
            counts["engine_attempts"] += event["count"]


def ended_key(ended_by: str | None, exit_code: int | None) -> str:
    outcomes = {"timeout": "timeout", "stop": "stopped"}
    return series_key("sessions_ended", outcomes.get(ended_by or "", "ok" if exit_code == 0 else "failed"))


def duration_counts(seconds: float) -> dict[str, int]:
    """One observation: a count in the first bucket that holds it, and its part of the sum."""
    bound = next((bound for bound in DURATION_BOUNDS if seconds <= bound), "+Inf")
    return {series_key("duration_bucket", bound): 1, "duration_ms": max(0, round(seconds * 1000))}


def total(counts: dict[str, int], series: str) -> int:
    return sum(count for key, count in counts.items() if key.partition(" ")[0] == series)
