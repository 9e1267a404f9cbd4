"""Times as multiples of a baseline's. Each is divided by that of its own round, which cancels drift."""

import statistics
from collections.abc import Mapping, Sequence

from benchmarks.race import Timing
from benchmarks.rounds import verdict
from benchmarks.tools import NONE, OURS


def ratio_text(times: Sequence[float], baseline: Sequence[float], target: float | None = None) -> str:
    ratios = [time / base for time, base in zip(times, baseline, strict=False)]
    median = statistics.median(ratios)
    text = f"{median:5.2f}x ({min(ratios):.2f} to {max(ratios):.2f}, n={len(ratios)})"
    return text if target is None else f"{text}  {verdict(f'{target:.2f}x', median <= target)}"


def _seconds_text(times: Sequence[float]) -> str:
    return f"{statistics.median(times):8.3f} s ({min(times):.3f} to {max(times):.3f})"


def table(timings: Mapping[str, Sequence[Timing]], targets: Mapping[str, float]) -> list[str]:
    """Against no tool, if that ran."""
    baseline = timings.get(NONE.name, ())
    lines = []
    for name, runs in timings.items():
        times = [run.whole for run in runs]
        line = f"{name:24}{_seconds_text(times):32}"
        if baseline and name != NONE.name:
            line += ratio_text(times, [run.whole for run in baseline], targets.get(name))
        lines.append(line.rstrip())
        cpu, of_none = [run.cpu for run in runs], [run.cpu for run in baseline]
        ratio = ratio_text(cpu, of_none) if baseline and all(of_none) and name != NONE.name else ""
        lines.append(f"{'  CPU time':24}{_seconds_text(cpu):32}{ratio}".rstrip())
        if baseline and any(name == tool.name for tool in OURS):
            alone = [run.alone for run in runs]
            ratio = ratio_text(alone, [run.alone for run in baseline])
            lines.append(f"{'  less start and end':24}{_seconds_text(alone):32}{ratio}")
    return lines
