"""The small files that metrics are made from. They hold no path, argument or name.

Each supervisor publishes its own, and merges it into the totals once, at its end.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fumehood.base.files import read_json, remove_file, replace_json
from fumehood.base.text import Json

_TOTALS = "totals.json"
_SUFFIX = ".counters"


def series_key(name: str, *labels: object) -> str:
    return " ".join((name, *(str(label).lower() for label in labels)))


def count_event(counts: Counter[str], event: Json) -> None:
    """The supervisor counts as it writes, and the reaper as it reads a dead one's log."""
    if event["kind"] == "exec":
        counts["execs"] += 1
    elif event["kind"] == "deny":
        counts[series_key("denials", event["denied"], event["enforced"])] += event["count"]


def ended_key(ended_by: str | None, exit_code: int | None) -> str:
    outcomes = {"timeout": "timeout", "stop": "stopped"}
    return series_key("sessions_ended", outcomes.get(ended_by or "", "ok" if exit_code == 0 else "failed"))


def total(counts: dict[str, int], series: str) -> int:
    return sum(count for key, count in counts.items() if key.partition(" ")[0] == series)


class Published(NamedTuple):
    """One session's figures."""

    profile: str
    backend: str
    counts: dict[str, int]
    gauges: dict[str, int]
    state: str = "running"
    canary: tuple[float, bool] | None = None  # when it last ran, and whether it passed
    pins: str | None = None
    attached: bool = True


class Totals(NamedTuple):
    counts: dict[str, dict[str, int]]  # by profile
    canaries: dict[str, tuple[float, bool]]  # by back end
    # Sessions that are in these figures, although their own file may still be there.
    merged: list[str]

    def add(self, session: Published) -> None:
        counts = Counter(self.counts.get(session.profile))
        counts.update(session.counts)
        self.counts[session.profile] = counts
        if session.canary and session.canary[0] > self.canaries.get(session.backend, (0,))[0]:
            self.canaries[session.backend] = session.canary


def _are_counts(counts: Json) -> bool:
    return all(isinstance(value, int) for value in counts.values())


def _known(fields: Json, names: tuple[str, ...]) -> Json:
    """Supervisors of several versions share these files."""
    return {name: fields[name] for name in names if name in fields}


class CounterFolder:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def _path(self, session: str) -> str:
        return f"{self._folder}/{session}{_SUFFIX}"

    def publish(self, session: str, figures: Published) -> None:
        replace_json(self._path(session), figures._asdict())

    def published(self, session: str) -> Published | None:
        try:
            figures = Published(**_known(read_json(self._path(session)), Published._fields))
            return figures if _are_counts(figures.counts) and _are_counts(figures.gauges) else None
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def _totals(self) -> Totals:
        try:
            totals = Totals(**_known(read_json(f"{self._folder}/{_TOTALS}"), Totals._fields))
            if all(map(_are_counts, totals.counts.values())):
                return totals
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            pass
        return Totals({}, {}, [])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        import fcntl  # not at the top: records are also read where there is none

        # Only root can open it, so no reader can hold up a session's end.
        descriptor = os.open(f"{self._folder}/lock", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def merge(self, session: str, figures: Published) -> None:
        """Safe to repeat after a crash at any point."""
        with self._locked():
            totals = self._totals()
            if session not in totals.merged:
                totals.add(figures)
                lingering = [earlier for earlier in totals.merged if os.path.exists(self._path(earlier))]
                replace_json(
                    f"{self._folder}/{_TOTALS}", totals._replace(merged=[*lingering, session])._asdict()
                )
            self.withdraw(session)

    def withdraw(self, session: str) -> None:
        remove_file(f"{self._path(session)}.new")
        remove_file(self._path(session))

    def count_start_failure(
        self, profile: str, backend: str = "", canary: tuple[float, bool] | None = None
    ) -> None:
        self.merge(os.urandom(6).hex(), Published(profile, backend, {"start_failures": 1}, {}, canary=canary))

    def read(self, correct: Callable[[str, Published], Published]) -> tuple[Totals, list[Published]]:
        """All counts, and the sessions not yet merged. `correct` amends what a dead supervisor last said."""
        while True:
            totals = self._totals()
            names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
            live = [
                correct(session, figures)
                for session in (name.removesuffix(_SUFFIX) for name in names if name.endswith(_SUFFIX))
                if session not in totals.merged and (figures := self.published(session))
            ]
            # A session that ended meanwhile would be counted twice, or not at all.
            if totals == self._totals():
                break
        for figures in live:
            totals.add(figures)
        return totals, live
