"""Gathers records' rows, and writes them as Parquet."""

import json
import os
from collections.abc import Collection, Sequence

from fumehood.base.errors import FumehoodError
from fumehood.base.text import as_unicode
from fumehood.fleet.tables.engine import Connection, rows_in
from fumehood.fleet.tables.rows import RecordRows
from fumehood.fleet.tables.schema import TABLES

_MOST_ROW_BYTES = 8 << 20
_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class NewRows:
    """They wait on disk, as JSON Lines."""

    def __init__(self, connection: Connection, folder: str) -> None:
        self._connection, self._folder = connection, folder
        for table in TABLES:
            open(self._path(table), "wb").close()

    def _path(self, table: str) -> str:
        return f"{self._folder}/{table}.jsonl"

    def add(self, session: str, record: RecordRows) -> None:
        """All of them, or with a FumehoodError none."""
        key = {"session": session, "host": record.receipt["host"]}
        lines: dict[str, list[bytes]] = {}
        for table, row in record:
            text = _encode({name: row.get(name) for name in TABLES[table]} | key)
            lines.setdefault(table, []).append(line := as_unicode(text, "\\\\").encode() + b"\n")
            if len(line) > _MOST_ROW_BYTES:
                raise FumehoodError(f"one of its {table} takes more than {_MOST_ROW_BYTES >> 20} MiB", "")
        for table, own in lines.items():
            with open(self._path(table), "ab") as file:
                file.writelines(own)

    def has_any(self, table: str) -> bool:
        return os.path.getsize(self._path(table)) > 0

    def write(
        self,
        table: str,
        output: str,
        earlier: Sequence[str],
        *,
        dropped: Collection[str] = (),
        skipped: Collection[str] = (),
    ) -> None:
        """The rows in the files `earlier` but for the sessions `dropped`, and these but for `skipped`."""
        rows_in(self._connection, table, earlier).create_view("earlier")
        # With ignore_errors, a time or a number that does not fit its column becomes null.
        self._connection.execute(
            """COPY (
                SELECT * FROM earlier WHERE session NOT IN (SELECT unnest($dropped::VARCHAR[]))
                UNION ALL
                SELECT * FROM read_json($new, columns = $columns, format = 'nd', ignore_errors = true)
                WHERE session NOT IN (SELECT unnest($skipped::VARCHAR[]))
            ) TO $output (FORMAT parquet, COMPRESSION zstd, USE_TMP_FILE false)""",
            {
                "new": self._path(table),
                "columns": TABLES[table],
                "dropped": list(dropped),
                "skipped": list(skipped),
                "output": output,
            },
        )
