"""Which sessions and programs changed a file."""

from collections.abc import Sequence
from typing import Any

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import ancestors
from fumehood.base.text import as_unicode
from fumehood.fleet.tables.database import Database

MOST_CHANGES = 100_000

# The file itself, what lies beneath it, and a folder above it that was moved or deleted as a whole.
_CONCERNS_IT = """
path IN ($path, $real) OR old_path IN ($path, $real)
    OR starts_with(path, $inside) OR starts_with(path, $really_inside)
    OR (change IN ('renamed', 'deleted') AND type = 'folder'
        AND (list_contains($above, path) OR list_contains($above, old_path)))
"""
_TOLD = """
WITH actors AS (SELECT rowid AS number, host, session, unnest("by") AS id FROM found),
programs AS (
    SELECT number, list({id: id, exe: exe, argv: argv, tool_call: tool_call} ORDER BY id) AS programs
    FROM actors JOIN execs USING (host, session, id) GROUP BY number
)
SELECT session, host, name, "user", coalesce(time, ended_at) AS time, path, change, old_path, flagged, rule,
    coalesce(programs, []) AS programs, tool_calls, complete
FROM found LEFT JOIN sessions USING (host, session) LEFT JOIN programs ON number = found.rowid
ORDER BY coalesce(time, ended_at) DESC, host, session, path
"""


def blame(database: Database, spellings: Sequence[str]) -> list[dict[str, Any]]:
    """The latest first. `spellings` are the path as it was given, and with its symlinks resolved."""
    path, real = map(as_unicode, spellings)
    parameters = {
        "path": path,
        "real": real,
        "inside": f"{path.rstrip('/')}/",
        "really_inside": f"{real.rstrip('/')}/",
        "above": [*ancestors(path), *ancestors(real), "/"],
    }
    partitions = database.partitions_with("changes", _CONCERNS_IT, parameters)
    database.use(["changes", "execs", "sessions"], partitions)
    database.keep("found", f"FROM changes WHERE {_CONCERNS_IT} LIMIT {MOST_CHANGES + 1}", parameters)
    if database.ask("SELECT count(*) AS n FROM found")[0]["n"] > MOST_CHANGES:
        raise FumehoodError(
            f"more than {MOST_CHANGES:,} changes are at or beneath {path}",
            "Name one file, or ask `fumehood query` about the table changes.",
        )
    database.mark_incomplete(changes := database.ask(_TOLD))
    return changes
