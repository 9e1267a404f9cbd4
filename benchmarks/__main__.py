"""python -m benchmarks [NAME...]: exits with 1 if a figure could not be taken; 0 on a missed target."""

import argparse
import json
import os
import sys
from collections.abc import Callable

from benchmarks import events, hardware, listing, replay, report, rules, scrape, snapshot, startup, workspace
from benchmarks.rounds import Result
from benchmarks.workbench import FUMEHOOD, BenchmarkError, Workbench, workbench

_BENCHMARKS: dict[str, Callable[[Workbench, argparse.Namespace], Result | list[Result]]] = {
    "startup": lambda bench, options: startup.measure(bench, options.rounds or 31),
    "workspace": lambda bench, options: workspace.measure(bench, options.rounds or 31, options.tree),
    "events": lambda bench, options: events.measure(bench, options.rounds or 7, options.files),
    "ls": lambda bench, options: listing.measure(bench, options.rounds or 7, options.sessions),
    "scrape": lambda bench, options: scrape.measure(
        bench, options.rounds or 31, options.sessions, options.live
    ),
    "snapshot": lambda bench, options: snapshot.measure(bench, options.rounds or 7),
    "rules": lambda bench, options: rules.measure(bench, options.rounds or 7),
    "replay": lambda bench, options: replay.measure(bench, options.rounds or 3, options.events),
    "report": lambda bench, options: report.measure(bench, options.rounds or 7),
}


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    names = ", ".join(_BENCHMARKS)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run it on an idle machine.")
    option = parser.add_argument
    option("names", nargs="*", metavar="NAME", help=f"{names}; default: all")
    option("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")
    option(
        "--rounds",
        type=_count,
        help="default: 31 for snapshot, startup, workspace and scrape, 3 for replay, 7 for the others",
    )
    option(
        "--files", type=_count, default=200_000, help="for events, three events each; default: %(default)s"
    )
    option(
        "--tree",
        type=_count,
        default=workspace.TARGET_FILES,
        help="files for workspace; default: %(default)s",
    )
    option("--sessions", type=_count, default=10_000, help="ended, for ls and scrape; default: %(default)s")
    option("--live", type=_count, default=100, help="live sessions for scrape; default: %(default)s")
    option("--events", type=_count, default=replay.TARGET_EVENTS, help="for replay; default: %(default)s")
    options = parser.parse_intermixed_args()
    for name in options.names:
        if name not in _BENCHMARKS:
            parser.error(f"no benchmark is called '{name}'. Choose from: {names}")
    if os.geteuid() != 0 or not FUMEHOOD.exists():
        parser.error("this needs root, and fumehood installed beside this Python. Run `make bench`.")
    return options


def _describe_fumehood(backend: str) -> str:
    with workbench(backend) as bench:
        bench.call(bench.session(["true"]))
        receipt = json.loads(bench.call(bench.fumehood("show", bench.only_record().name, "--json")))
    return f"fumehood {receipt['version']}, {receipt['backend']} back end"


def _report(name: str, options: argparse.Namespace) -> bool:
    try:
        with workbench(options.backend) as bench:
            results = _BENCHMARKS[name](bench, options)
            for result in results if isinstance(results, list) else [results]:
                print(f"\n{result.text()}", flush=True)
    except (BenchmarkError, OSError) as error:
        print(f"\n{name}: no figure, since {error}", file=sys.stderr)
        return False
    return True


def main() -> int:
    options = _parse_arguments()
    try:
        print(hardware.describe(), _describe_fumehood(options.backend), sep="\n")
        print("Medians of interleaved rounds, with the lowest and the highest.", flush=True)
        outcomes = [_report(name, options) for name in options.names or _BENCHMARKS]
    except (BenchmarkError, OSError) as error:
        print(f"benchmarks: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
