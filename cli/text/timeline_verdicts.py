"""replay --policy: the events that another policy would have treated differently, and the answer."""

import argparse
from collections import Counter
from collections.abc import Iterator

from fumehood.base.status import COULD_NOT_TELL, NO, YES
from fumehood.base.text import counted
from fumehood.cli.text.timeline import Printer, Selection
from fumehood.observer.replay.events import Replay
from fumehood.observer.replay.policy import Verdict, WhatIf
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.gather import gather

_RULES_SHOWN = 20
_MAX_RULES_COUNTED = 10_000
_REFUSED, _MAYBE, _AGAIN, _ALLOWED = "WOULD REFUSE", "might refuse", "would refuse again", "would let through"


def _label(verdict: Verdict) -> str:
    if verdict.would == "refuse":
        return _REFUSED if verdict.happened else _AGAIN
    return _MAYBE if verdict.would == "maybe" else _ALLOWED


class Verdicts:
    def __init__(self, replay: Replay, options: argparse.Namespace) -> None:
        rule_sources = gather(RuleSource(presets=tuple(options.preset)), options.policy).rule_sources
        self._replay = replay
        self._what_if = WhatIf(replay, rule_sources)
        self._counts = {label: Counter[str]() for label in (_REFUSED, _MAYBE, _AGAIN, _ALLOWED)}

    def print_events(self, selection: Selection, printer: Printer) -> None:
        for event in self._replay.events():
            verdict = self._what_if.verdict(event)
            if (selection.is_narrowed and not selection.has(event)) or verdict is None:
                continue
            label = _label(verdict)
            counts = self._counts[label]
            has_room = len(counts) < _MAX_RULES_COUNTED or verdict.rule in counts
            counts[verdict.rule if has_room else "other rules"] += 1
            doubt = f", {verdict.note}" if label == _MAYBE else ""
            printer.event(event, f"  => {label}: {verdict.rule}{doubt}", verdict._asdict())

    def _tallies(self) -> Iterator[str]:
        for label, counts in self._counts.items():
            if counts:
                noun = "event" if label in (_REFUSED, _MAYBE) else "recorded denial"
                yield f"{label.lower()}: {counted(counts.total(), noun)}"
                yield from (f"{count:9,}  {rule}" for rule, count in counts.most_common(_RULES_SHOWN))
                if len(counts) > _RULES_SHOWN:
                    yield f"{'':11}and {counted(len(counts) - _RULES_SHOWN, 'more rule')}"

    def conclude(self, selection: Selection, printer: Printer, *, is_whole: bool) -> int:
        blind_spots = list(self._what_if.blind_spots())
        for line in self._tallies():
            printer.say(line)
        for line in self._what_if.assumptions():
            printer.say(f"note: {line}")
        for line in blind_spots:
            printer.say(f"unknown: {line}")
        among = ", among the chosen events" * selection.is_narrowed
        if self._counts[_REFUSED]:
            printer.say(f"this policy would have refused something that happened{among}")
            return NO
        if blind_spots or self._counts[_MAYBE] or not is_whole:
            printer.say(
                f"could not tell: no sure refusal was found{among}, but the record leaves room for one"
            )
            return COULD_NOT_TELL
        printer.say(f"this policy would have refused nothing that happened{among}")
        return YES
