"""Where a program ran, and what it and its descendants read, reached and planted."""

from typing import Any

from fumehood.base.errors import FumehoodError
from fumehood.base.text import as_unicode
from fumehood.fleet.tables.database import Database
from fumehood.fleet.tables.schema import TABLES

MOST_PROGRAMS, MOST_ROWS = 100_000, 500_000
MOST_OF_A_SESSION = 1000  # in each list

_HAS_TEXT = "contains(exe, $text) OR contains(command_line, $text) OR contains(cwd, $text)"
# A package's install script is `node install.js`, and only its folder names the package.
# The workspace's own path says nothing of a program, so only the part beneath it counts.
_MATCHED = """
SELECT execs.* FROM execs LEFT JOIN sessions USING (host, session)
WHERE contains(exe, $text) OR contains(command_line, $text)
    OR (contains(cwd, $text) AND coalesce(len([
        root FOR root IN roots
        IF starts_with(cwd, root) AND contains(root, $text) AND NOT contains(cwd[len(root) + 1:], $text)
    ]), 0) = 0)
LIMIT $most
"""
_SUSPECTS = """
WITH outermost AS (
    SELECT host, session, tree_index AS first, tree_end AS last FROM matched
    QUALIFY tree_index > coalesce(max(tree_end) OVER (
        PARTITION BY host, session ORDER BY tree_index ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ), 0)
)
SELECT host, session, id FROM execs JOIN outermost USING (host, session)
WHERE tree_index BETWEEN first AND last
"""
_SESSIONS = """
SELECT session, host, name, "user", started_at, complete, reads_recorded, programs
FROM (SELECT host, session, count(*) AS programs FROM suspects GROUP BY ALL)
LEFT JOIN sessions USING (host, session)
ORDER BY started_at DESC, host, session
"""
# Each list of the answer: its table, its columns, and what comes first in it.
_EFFECTS = {
    "read": ("reads", "path, secret, expected, named_as, then_reached, time", "secret DESC, path"),
    "connected": ("connections", "target, remote_host, protocol, outcome, time", "time, target"),
    "lookups": ("lookups", "name, time", "time, name"),
    "changed": ("changes", "path, change, old_path, flagged, time", "flagged NULLS LAST, path"),
    "denied": ("denials", "kind, target, rule, enforced, time", "time, target"),
}
_OF_SUSPECTS = """
SELECT host, session, {columns}, list_intersect("by", ids) AS "by"
FROM {table} JOIN (SELECT host, session, list(id) AS ids FROM suspects GROUP BY ALL) USING (host, session)
WHERE list_has_any("by", ids)
"""
_FIRST_OF_EACH = """
SELECT *, count(*) OVER (PARTITION BY host, session) AS total FROM ({rows})
QUALIFY row_number() OVER (PARTITION BY host, session ORDER BY {order}) <= {most}
ORDER BY host, session, {order} LIMIT {limit}
"""


def _too_many(text: str, what: str) -> FumehoodError:
    return FumehoodError(
        f"'{text}' matches too much: more than {what}", "Give a longer text, or ask `fumehood query`."
    )


def exposure(database: Database, text: str) -> list[dict[str, Any]]:
    """One entry for each session, the latest first."""
    database.use(TABLES, database.partitions_with("execs", _HAS_TEXT, {"text": as_unicode(text)}))
    database.keep("matched", _MATCHED, {"text": as_unicode(text), "most": MOST_PROGRAMS + 1})
    if database.ask("SELECT count(*) AS n FROM matched")[0]["n"] > MOST_PROGRAMS:
        raise _too_many(text, f"{MOST_PROGRAMS:,} programs")
    database.keep("suspects", _SUSPECTS)
    lists = {
        "ran": ("SELECT * EXCLUDE (command_line, tree_index, tree_end) FROM matched", "id"),
        **{
            name: (_OF_SUSPECTS.format(table=table, columns=columns), order)
            for name, (table, columns, order) in _EFFECTS.items()
        },
    }
    sessions = {
        (each["host"], each["session"]): {**each, **{name: [] for name in lists}, "unlisted": {}}
        for each in database.ask(_SESSIONS)
    }
    room = MOST_ROWS
    for name, (rows, order) in lists.items():
        found = database.ask(
            _FIRST_OF_EACH.format(rows=rows, order=order, most=MOST_OF_A_SESSION, limit=room + 1)
        )
        if (room := room - len(found)) < 0:
            raise _too_many(text, f"{MOST_ROWS:,} effects")
        for row in found:
            session, total = sessions[row.pop("host"), row.pop("session")], row.pop("total")
            session[name].append(row)
            if total > MOST_OF_A_SESSION:
                session["unlisted"][name] = total - MOST_OF_A_SESSION
    database.mark_incomplete(sessions.values())
    return list(sessions.values())
