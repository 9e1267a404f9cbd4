"""python -m benchmarks [NAME...]: exits with 1 if a figure could not be taken; 0 on a missed target."""

import importlib
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable

from benchmarks import (
    accumulation,
    api,
    bcc,
    denials,
    events,
    follower,
    following,
    growth,
    guest,
    hardware,
    large_record,
    listing,
    network,
    options,
    outside,
    overhead,
    programs,
    reads,
    replay,
    report,
    rules,
    scrape,
    snapshot,
    startup,
    supervisor,
    watch,
    workspace,
)
from benchmarks.jobs import JOBS
from benchmarks.rounds import Result
from benchmarks.workbench import BenchmarkError, Workbench, workbench

_Benchmark = Callable[[Workbench, Namespace], Result | str | Iterable[Result | str]]


def _job(name: str) -> _Benchmark:
    return lambda bench, o: overhead.measure(bench, name, o.tools, o.rounds or 5, o.scale, o.workspace)


def _of_fleet(name: str, bench: Workbench, rounds: int, size: float) -> Iterable[Result | str]:
    """Imported late, since DuckDB needs a newer processor than a guest emulates."""
    measure: Callable[..., Iterable[Result | str]] = getattr(
        importlib.import_module("benchmarks.fleet"), name
    )
    return measure(bench, rounds, size)


_BENCHMARKS: dict[str, _Benchmark] = {
    "startup": lambda bench, o: startup.measure(bench, o.tools, o.rounds or 31, o.workspace),
    **{name: _job(name) for name in JOBS},
    "api": lambda bench, o: api.measure(bench, o.rounds or 1000),
    "reads": lambda bench, o: reads.measure(bench, o.rounds or 11, o.scale, o.workspace),
    "network": lambda bench, o: network.measure(bench, o.rounds or 31, o.scale),
    "events": lambda bench, o: events.measure(bench, o.rounds or 3, o.scale),
    "denials": lambda bench, o: denials.measure(bench, o.rounds or 3, o.scale),
    "supervisor": lambda bench, o: supervisor.measure(bench, o.scale),
    "outside": lambda bench, o: outside.measure(bench, o.rounds or 3, o.scale, o.workspace),
    "following": lambda bench, o: following.measure(bench, o.rounds or 11, o.scale),
    "programs": lambda bench, o: programs.measure(bench, o.scale, o.workspace),
    "growth": lambda bench, o: growth.measure(bench, o.rounds or 1, o.scale, o.workspace),
    "guest": lambda _bench, o: guest.measure(o.rounds or 3, o.scale),
    "bcc": lambda bench, o: bcc.measure(bench, o.rounds or 3, o.scale),
    "workspace": lambda bench, o: workspace.measure(bench, o.rounds or 31, o.tree),
    "ls": lambda bench, o: listing.measure(bench, o.rounds or 7, o.sessions),
    "scrape": lambda bench, o: scrape.measure(bench, o.rounds or 31, o.sessions, o.live),
    "watch": lambda bench, o: watch.measure(bench, o.rounds or 3),
    "snapshot": lambda bench, o: snapshot.measure(bench, o.rounds or 7),
    "store": lambda bench, o: accumulation.snapshot_store(bench, o.scale),
    "links": lambda bench, o: accumulation.hard_links(bench, o.rounds or 3, o.scale),
    "rules": lambda bench, o: rules.measure(bench, o.rounds or 7),
    "archive": lambda bench, o: _of_fleet("archive", bench, o.rounds or 5, o.scale),
    "query": lambda bench, o: _of_fleet("local", bench, o.rounds or 5, o.sessions),
    "follower": lambda bench, o: follower.measure(bench, o.live),
    "replay": lambda bench, o: replay.measure(bench, o.rounds or 3, o.events),
    "report": lambda bench, o: report.measure(bench, o.rounds or 7),
    "large": lambda bench, o: large_record.measure(bench, o.rounds or 1, o.scale),
}
# `bcc` is what `guest` runs inside.
_GROUPS = {"jobs": list(JOBS), "all": [name for name in _BENCHMARKS if name != "bcc"]}


def _version_and_backend(backend: str) -> tuple[str, str]:
    with workbench(backend) as bench:
        bench.call(bench.session(["true"]))
        receipt = json.loads(bench.call(bench.fumehood("show", bench.only_record().name, "--json")))
    return receipt["version"], receipt["backend"]


def _report(name: str, chosen: Namespace) -> bool:
    try:
        with workbench(chosen.backend) as bench:
            results = _BENCHMARKS[name](bench, chosen)
            for result in [results] if isinstance(results, Result | str) else results:
                print(f"\n{result}", flush=True)
    except (BenchmarkError, OSError) as error:
        print(f"\n{name}: no figure, since {error}", file=sys.stderr)
        return False
    return True


def main() -> int:
    chosen = options.parse(_BENCHMARKS, _GROUPS)
    names = [name for given in chosen.names or ["all"] for name in _GROUPS.get(given, [given])]
    try:
        machine = hardware.describe()
        version, backend = _version_and_backend(chosen.backend)
        print(f"{machine}\nfumehood {version}, {backend} back end")
        chosen.backend = backend
        print("Medians of interleaved rounds, with the lowest and the highest.", flush=True)
        outcomes = [_report(name, chosen) for name in names]
    except (BenchmarkError, OSError) as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
