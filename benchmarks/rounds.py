"""Takes samples, and sums them up."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

_T = TypeVar("_T")


def turns(entrants: Sequence[_T], rounds: int) -> Iterator[tuple[int, _T]]:
    """Each round has every entrant, starting one further on, so that drift falls on all alike."""
    for number in range(rounds):
        first = number % len(entrants)
        for entrant in (*entrants[first:], *entrants[:first]):
            yield number, entrant


def interleaved(trials: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    for warm_up in trials.values():
        warm_up()
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _, name in turns(list(trials), rounds):
        samples[name].append(trials[name]())
    return samples


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


def verdict(target: str, is_met: bool) -> str:
    return f"target {target}: {'met' if is_met else 'MISSED'}"


def section(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([title, *lines])


@dataclass(frozen=True)
class Unit:
    name: str
    digits: int
    more_is_better: bool

    def number(self, value: float) -> str:
        return f"{value:,.{self.digits}f}"


SECONDS = Unit("s", 3, more_is_better=False)
MICROSECONDS = Unit("us", 2, more_is_better=False)
MEBIBYTES = Unit("MiB", 1, more_is_better=False)
EVENTS_A_SECOND = Unit("events/s", 0, more_is_better=True)


@dataclass(frozen=True)
class Result:
    title: str
    unit: Unit
    samples: dict[str, list[float]]
    targets: dict[str, float]
    notes: Sequence[str] = ()

    def _line(self, name: str) -> str:
        samples, unit = self.samples[name], self.unit
        median = statistics.median(samples)
        spread = f"({unit.number(min(samples))} to {unit.number(max(samples))}, n={len(samples)})"
        line = f"{name:24}{unit.number(median):>10} {unit.name}  {spread}"
        if (target := self.targets.get(name)) is None:
            return line
        is_met = median >= target if unit.more_is_better else median <= target
        return f"{line}  {verdict(unit.number(target), is_met)}"

    def __str__(self) -> str:
        return section(self.title, [*map(self._line, self.samples), *self.notes])
