"""fumehood query"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice

from fumehood.base.status import YES
from fumehood.base.text import as_unicode, counted, json_text, printable
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.cli.tables import add_source, open_database, say_limits

# The columns' widths come from the first rows, so that a long answer need not fit in memory.
_MEASURED_ROWS, _WIDEST = 1000, 80


def _cell(value: object) -> str:
    if value is None:
        return "-"
    return printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def _table(columns: list[str], rows: Iterable[Mapping[str, object]]) -> Iterator[str]:
    cells = ([*map(_cell, row.values())] for row in rows)
    first = [[*map(printable, columns)], *islice(cells, _MEASURED_ROWS)]
    widths = [min(_WIDEST, max(map(len, column))) for column in zip(*first, strict=True)]
    count = -1
    for row in chain(first, cells):
        count += 1
        yield "  ".join(map(str.ljust, row, widths)).rstrip() + "\n"
    yield f"{counted(count, 'row')}, "


def _array(rows: Iterable[Mapping[str, object]]) -> Iterator[str]:
    yield "["
    for number, row in enumerate(rows):
        yield ",\n " * bool(number) + json_text(row)
    yield "]\n"


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "sql", type=not_empty, metavar="SQL", help="one SELECT in DuckDB's dialect; `-` is stdin"
    )
    add_source(parser)
    options = invocation.parse(parser)
    with needing("query", "query"):
        from fumehood.fleet.tables.database import named_in
        from fumehood.fleet.tables.schema import TABLES

    sql = as_unicode(
        sys.stdin.buffer.read().decode("utf-8-sig", "replace") if options.sql == "-" else options.sql
    )
    tables = named_in(sql) or set(TABLES)
    with open_database(invocation, options, tables) as (database, finish):
        database.keep_users("fumehood_answer", sql, tables)
        covered = finish()
        columns, rows = database.columns("fumehood_answer"), database.rows("fumehood_answer")
        sys.stdout.writelines(_array(rows) if options.json else _table(columns, rows))
        say_limits(database, covered, as_json=options.json)
    return YES
