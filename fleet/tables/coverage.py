"""What an answer cannot know, so that "no rows" is not taken for "did not happen"."""

from collections.abc import Collection

from fumehood.base.text import counted
from fumehood.fleet.tables.database import Database

_OF_EFFECTS = ("execs", "changes", "reads", "connections", "lookups", "denials")
# The words after a count, which sessions are counted, and the tables that it bears on.
_DOUBTS = (
    ("not ended", "state IN ('running', 'kept')", ("sessions", *_OF_EFFECTS)),
    ("recorded no reads", "reads_recorded = 'none'", ("reads",)),
    ("recorded reads of secrets and no others", "reads_recorded = 'secrets'", ("reads",)),
    ("recorded reads of secrets and in the roots", "reads_recorded = 'roots'", ("reads",)),
    ("recorded no host names", "NOT names_recorded", ("connections", "lookups")),
    ("could not see into containers", "list_contains(gaps, 'containers')", _OF_EFFECTS),
    ("attached to what ran already", "list_contains(gaps, 'unknown-past')", _OF_EFFECTS),
)


def coverage(database: Database, tables: Collection[str]) -> str:
    database.use(["sessions"])
    doubts = {words: test for words, test, about in _DOUBTS if not set(about).isdisjoint(tables)}
    counts = "".join(f', count(*) FILTER ({test}) AS "{words}"' for words, test in doubts.items())
    (row,) = database.ask(
        "SELECT count(*) AS sessions, count(DISTINCT host) AS hosts,"
        f" count(*) FILTER (NOT complete) AS incomplete{counts} FROM sessions"
    )
    found = [f"{row['incomplete']:,} incomplete", *(f"{row[each]:,} {each}" for each in doubts if row[each])]
    return f"of {counted(row['sessions'], 'session')} on {counted(row['hosts'], 'host')}: {', '.join(found)}"
