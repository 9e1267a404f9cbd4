"""Where tools are compared: all get one workspace, one bare environment, a fresh home and no network."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from benchmarks import tools
from benchmarks.offline import offline
from benchmarks.tools import Tool
from benchmarks.workbench import BenchmarkError, Workbench

PLACES = ("disk", "tmpfs")


@contextmanager
def arena(bench: Workbench, place: str) -> Iterator[Workbench]:
    environment = {name: value for name, value in os.environ.items() if name.startswith("FUMEHOOD_")}
    environment |= {"PATH": tools.PATH, "HOME": str(bench.folder_named("home")), "LANG": "C.UTF-8"}
    workspace = bench.folder_named("workspace") if place == "disk" else bench.workspace
    with offline():
        yield replace(bench, workspace=workspace, environment=environment)


def _try_out(bench: Workbench, tool: Tool) -> None:
    inside, outside = bench.workspace / "written", bench.folder_named("outside") / "written"
    try:
        bench.time(tool.wrap(bench, ["sh", "-c", 'echo >"$0"; echo >"$1"; true', inside, outside]))
        if not inside.exists():
            raise BenchmarkError(f"{tool.name} let nothing be written in the workspace")
        if outside.exists() == tool.confines:
            outcome = "allowed" if tool.confines else "refused"
            raise BenchmarkError(f"{tool.name} {outcome} a write outside the workspace")
    finally:
        for path in (inside, outside, bench.folder / "receipt.json"):
            path.unlink(missing_ok=True)
        for record in bench.state.glob("sessions/*"):
            shutil.rmtree(record)


def excuse(tool: Tool, error: Exception) -> str:
    """A rival's failure, as a line of the table. Any other is raised again."""
    if not tool.is_rival:
        raise error
    return f"{tool.name:24}no figure: {' '.join(str(error).splitlines()[-3:])[-300:]}"


def admit(bench: Workbench, entrants: Iterable[Tool]) -> tuple[list[Tool], list[str]]:
    """Those that run a command and confine it as they should, and a line on each of the others."""
    admitted, excuses = [], []
    for tool in entrants:
        try:
            _try_out(tool.bench(bench), tool)
            admitted.append(tool)
        except (BenchmarkError, OSError) as error:
            excuses.append(excuse(tool, error))
    return admitted, excuses
