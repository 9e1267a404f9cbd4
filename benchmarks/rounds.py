"""Takes samples, and sums them up."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass


def interleaved(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each round runs every trial, starting one further on, so that drift falls on all alike."""
    for warm_up in trials.values():
        warm_up()
    names = list(trials)
    samples: dict[str, list[float]] = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(trials[name]())
    return samples


@dataclass(frozen=True)
class Unit:
    name: str
    digits: int
    more_is_better: bool

    def number(self, value: float) -> str:
        return f"{value:,.{self.digits}f}"


SECONDS = Unit("s", 3, more_is_better=False)
MICROSECONDS = Unit("us", 2, more_is_better=False)
EVENTS_A_SECOND = Unit("events/s", 0, more_is_better=True)


@dataclass(frozen=True)
class Result:
    title: str
    unit: Unit
    samples: dict[str, list[float]]
    targets: dict[str, float]

    def _line(self, name: str) -> str:
        samples, unit = self.samples[name], self.unit
        median = statistics.median(samples)
        spread = f"({unit.number(min(samples))} to {unit.number(max(samples))}, n={len(samples)})"
        line = f"  {name:24}{unit.number(median):>10} {unit.name}  {spread}"
        if (target := self.targets.get(name)) is None:
            return line
        is_met = median >= target if unit.more_is_better else median <= target
        return f"{line}  target {unit.number(target)}: {'met' if is_met else 'MISSED'}"

    def text(self) -> str:
        return "\n".join([self.title, *map(self._line, self.samples)])
