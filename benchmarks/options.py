"""The command line."""

import argparse
import math
import os
from collections.abc import Collection

from benchmarks import replay, workspace
from benchmarks.arena import PLACES
from benchmarks.tools import TOOLS, Tool
from benchmarks.workbench import FUMEHOOD


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _factor(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")


def _tools(text: str) -> list[Tool]:
    known, names = [tool.name for tool in TOOLS], text.split(",")
    for name in names:
        if name not in known:
            raise argparse.ArgumentTypeError(f"no tool is called '{name}'. Choose from: {', '.join(known)}")
    return [tool for tool in TOOLS if tool.name in names]


def parse(benchmarks: Collection[str], groups: Collection[str]) -> argparse.Namespace:
    names = ", ".join([*benchmarks, *groups])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Run it on an idle machine.")
    option = parser.add_argument
    option("names", nargs="*", metavar="NAME", help=f"{names}; default: all")
    option("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")
    option("--rounds", type=_count, help="default: from 31 for the shortest to 1 for the longest")
    tools = ",".join(tool.name for tool in TOOLS)
    option("--tools", type=_tools, default=tools, help="for startup and the jobs; default: %(default)s")
    option(
        "--scale",
        type=_factor,
        default=1.0,
        help="multiplies the work of each job, wherever it runs, and of events, denials and supervisor",
    )
    option(
        "--workspace", choices=PLACES, default="disk", help="for startup and the jobs; default: %(default)s"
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
        if name not in benchmarks and name not in groups:
            parser.error(f"no benchmark is called '{name}'. Choose from: {names}")
    if os.geteuid() != 0 or not FUMEHOOD.exists():
        parser.error("this needs root, and fumehood installed beside this Python. Run `make bench`.")
    return options
