"""The tables' columns. docs/reference/tables.md describes them, and deploy/clickhouse/ repeats them.

Archives keep their files for years, so a column is never renamed, retyped or removed.
"""

TEXT, TEXTS, TIME = "VARCHAR", "VARCHAR[]", "TIMESTAMP"
NUMBER, NUMBERS, YES_OR_NO = "BIGINT", "BIGINT[]", "BOOLEAN"

_OWN = {
    "sessions": {
        **dict.fromkeys(("name", "profile", "user"), TEXT),
        "labels": "MAP(VARCHAR, VARCHAR)",
        **dict.fromkeys(("command", "roots"), TEXTS),
        **dict.fromkeys(("started_at", "ended_at"), TIME),
        **dict.fromkeys(("state", "ended_by"), TEXT),
        "exit_code": NUMBER,
        "complete": YES_OR_NO,
        "lost_events": NUMBER,
        "gaps": TEXTS,
        "reads_recorded": TEXT,
        "names_recorded": YES_OR_NO,
        "cpu_seconds": "DOUBLE",
        "peak_memory_bytes": NUMBER,
        **dict.fromkeys(("backend", "kernel", "version", "seal"), TEXT),
    },
    "execs": {
        **dict.fromkeys(("id", "parent", "pid"), NUMBER),
        "exe": TEXT,
        "argv": TEXTS,
        **dict.fromkeys(("cwd", "container"), TEXT),
        "started_at": TIME,
        "exit_code": NUMBER,
        **dict.fromkeys(("command_line", "tool_call"), TEXT),
        **dict.fromkeys(("tree_index", "tree_end"), NUMBER),
    },
    "changes": {
        **dict.fromkeys(("path", "change", "type", "old_path", "rule", "flagged"), TEXT),
        "by": NUMBERS,
        "time": TIME,
        "tool_calls": TEXTS,
    },
    "reads": {
        "path": TEXT,
        **dict.fromkeys(("secret", "expected"), YES_OR_NO),
        "named_as": TEXT,
        "then_reached": TEXTS,
        "by": NUMBERS,
        "time": TIME,
    },
    "connections": {
        **dict.fromkeys(("target", "remote_host", "protocol", "outcome"), TEXT),
        **dict.fromkeys(("count", "failed"), NUMBER),
        "by": NUMBERS,
        "time": TIME,
    },
    "lookups": {"name": TEXT, "server": TEXT, "addresses": TEXTS, "by": NUMBERS, "time": TIME},
    "denials": {
        **dict.fromkeys(("kind", "target", "rule"), TEXT),
        "enforced": YES_OR_NO,
        "count": NUMBER,
        "hint": TEXT,
        "by": NUMBERS,
        "time": TIME,
    },
}
TABLES = {table: {"session": TEXT, "host": TEXT, **columns} for table, columns in _OWN.items()}


def select_list(table: str) -> str:
    """With the types, so that a stranger's Parquet file is noticed."""
    return ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in TABLES[table].items())


def no_rows(table: str) -> str:
    columns = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in TABLES[table].items())
    return f"SELECT {columns}, '' AS filename WHERE false"
