"""One policy from the lessons of several runs."""

from collections.abc import Iterator, Sequence

from fumehood.base.paths import ancestors
from fumehood.base.text import named
from fumehood.observer.learn.learner import Lesson
from fumehood.policy.model import MAX_RULES, RuleSource
from fumehood.policy.table import ROWS

_MOST_COMMENTS = 60
_OF_FOLDERS = ("allow_write", "allow_read")
# More entries in these let more through. Any other rule that only some runs had may refuse the rest.
_WIDENING = (*_OF_FOLDERS, "roots", "allow_sockets", "keep_env", "host_ports")
_LISTS = ("only_hosts", "only_exec")


def _combined(field: str, sources: Sequence[RuleSource]) -> object:
    """As if each run's policy were given with a --policy of its own."""
    kind = ROWS[field].kind
    given = [value for each in sources if (value := getattr(each, field)) != kind.default]
    # A run that names no level has the default one, which is above this.
    if field == "record_reads" and set(given) == {"none"} and len(given) < len(sources):
        return None
    value = kind.combine(given) if given else kind.default
    if field in _OF_FOLDERS:
        paths = {f"/{each}" for each in value}
        return tuple(each for each in value if paths.isdisjoint(ancestors(f"/{each}")))
    return value


def _disputed(sources: Sequence[RuleSource]) -> Iterator[str]:
    for field, row in ROWS.items():
        values = [getattr(each, field) for each in sources]
        values = [*map(bool, values)] if field in _LISTS else values
        if field not in _WIDENING and any(each != values[0] for each in values):
            yield row.key


def merge(lessons: Sequence[Lesson]) -> Lesson:
    if len(lessons) == 1:
        return lessons[0]
    sources = [each.rule_source for each in lessons]
    merged = RuleSource()._replace(**{field: _combined(field, sources) for field in ROWS})
    comments = [
        f"Learnt from {len(lessons):,} records. It allows what any of those runs tried, in all their roots."
    ]
    if disputed := list(_disputed(sources)):
        comments.append(f"The runs differ in {named(disputed, 10)}. What any of them had is kept,")
        comments.append("so check it against the others with `fumehood replay RECORD --policy FILE`.")
    if len(list(merged.entries())) > MAX_RULES:
        comments.append(f"There are more than {MAX_RULES:,} rules here: merge some before use.")
    own = dict.fromkeys(line for each in lessons for line in each.comments)
    # Where there are many, what went wrong matters more than each one's origin.
    lines = sorted(own, key=lambda line: line.startswith("Learnt from session"))
    comments += lines[:_MOST_COMMENTS]
    if more := len(lines[_MOST_COMMENTS:]):
        comments.append(f"{more:,} more such lines are left out.")
    return Lesson(merged, comments, sorted({entry for each in lessons for entry in each.withheld}))
