"""The tables as views over Parquet files. A file that turns out to be damaged costs only its own rows."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import duckdb

from fumehood.base.errors import FumehoodError
from fumehood.fleet.tables.engine import Connection, damaged_among, first_line, rows_in
from fumehood.fleet.tables.schema import TABLES

_RFC_3339 = "%Y-%m-%dT%H:%M:%S.%fZ"
_ROWS_AT_ONCE = 5000
_KNOWN = (
    'session, host, name, "user", roots, started_at, ended_at, state, complete, gaps, reads_recorded,'
    " names_recorded"
)
_LIST = ", ".join(TABLES)
_NOT_FROM_A_FILE = (duckdb.ParserException, duckdb.CatalogException, duckdb.OutOfMemoryException)


class Files(NamedTuple):
    by_table: dict[str, list[str]]
    faults: list[str]  # what was left out, in words
    # Whether a file can have rows of sessions that started on these days and hosts.
    may_hold: Callable[[Iterable[tuple[str, str]]], Callable[[str], bool]] = lambda _: lambda _: True


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, connection: Connection, files: Files) -> None:
        self._connection, self._files = connection, files
        self.faults = list(files.faults)
        self._shown: dict[str, list[str]] = {}  # each view's files

    def use(self, tables: Iterable[str], only: Iterable[tuple[str, str]] | None = None) -> None:
        """`only` has the day and the host of each session that the next statements can be about."""
        is_wanted = None if only is None else self._files.may_hold(only)
        for table in tables:
            self._shown[table] = list(filter(is_wanted, self._files.by_table[table]))
            try:
                self._show(table)
            except (duckdb.Error, UnicodeError):
                if not self._drop_damaged([table]):
                    raise

    def narrow(self, kept: str, tables: Iterable[str]) -> None:
        """To the files that can hold the sessions in a table that was kept."""
        places = self.ask(
            "SELECT DISTINCT strftime(known.started_at, '%Y-%m-%d') AS day, host"
            f" FROM {kept} LEFT JOIN known USING (host, session)"
        )
        is_known = all(each["day"] for each in places)
        self.use(tables, [(each["day"], each["host"]) for each in places] if is_known else None)

    def keep_sessions(self) -> None:
        """As the table `known`: the columns that most questions need, so that the files are read once."""
        self.use(["sessions"])
        self.keep("known", f"SELECT {_KNOWN} FROM sessions")

    def _show(self, table: str) -> None:
        rows_in(self._connection, table, self._shown[table]).create_view(table)

    def _drop_damaged(self, tables: Iterable[str]) -> bool:
        count = len(self.faults)
        for table in tables:
            if damaged := damaged_among(self._connection, table, self._shown[table]):
                self.faults += (f"left out {file}: {why}" for file, why in damaged.items())
                for files in (self._shown, self._files.by_table):
                    files[table] = [each for each in files[table] if each not in damaged]
                self._show(table)
        return len(self.faults) > count

    def keep(self, name: str, sql: str, parameters: Mapping[str, object] | None = None) -> None:
        """Stores a statement's answer as the table `name`. Raises duckdb.Error."""
        while True:
            try:
                if parameters:
                    self._connection.execute(f"CREATE OR REPLACE TABLE {name} AS {sql}", parameters)
                else:
                    self._connection.sql(sql).create(name)
                return
            except _NOT_FROM_A_FILE:
                raise
            except (duckdb.Error, UnicodeError) as error:
                is_the_users = isinstance(error, duckdb.BinderException)
                if is_the_users or not self._drop_damaged(named_in(sql) & self._shown.keys()):
                    raise

    def columns(self, name: str) -> list[str]:
        return self._connection.table(name).columns

    def rows(self, name: str) -> Iterator[dict[str, Any]]:
        """Of a table that was kept, as JSON has them."""
        table = self._connection.table(name)
        spelt = (
            f"strftime({column}, '{_RFC_3339}') AS {column}"
            if str(kind).startswith("TIMESTAMP") and "[" not in str(kind)
            else column
            for column, kind in zip(map(_quoted, table.columns), table.types, strict=True)
        )
        answer = self._connection.execute(
            f"SELECT to_json(fumehood_row)::VARCHAR FROM (SELECT {', '.join(spelt)} FROM {name}) fumehood_row"
        )
        while batch := answer.fetchmany(_ROWS_AT_ONCE):
            # JSON has no NaN.
            yield from (json.loads(text, parse_constant=lambda _: None) for (text,) in batch)

    def ask(self, sql: str, parameters: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        self.keep("asked", sql, parameters)
        rows = list(self.rows("asked"))
        self._connection.execute("DROP TABLE asked")
        return rows

    def keep_users(self, name: str, sql: str, tables: Iterable[str]) -> None:
        """For a statement from the command line."""
        try:
            statements = self._connection.extract_statements(sql)
            if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
                raise FumehoodError(
                    "give one statement that reads, such as SELECT or DESCRIBE", f"The tables are {_LIST}."
                )
            self.use(tables)
            self.keep(name, sql)
        except duckdb.Error as error:
            lines = [each for each in str(error).partition("\nLINE ")[0].splitlines() if each]
            raise FumehoodError(
                " ".join(lines)[:1000] or first_line(error),
                f"The tables are {_LIST}. `fumehood query 'DESCRIBE execs'` lists the columns of one.",
            ) from None


def named_in(sql: str) -> set[str]:
    return TABLES.keys() & set(re.findall(r"\w+", sql.lower()))
