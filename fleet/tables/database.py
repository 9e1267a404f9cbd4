"""The tables as views over Parquet files. A file that turns out to be damaged costs only its own rows."""

import json
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import duckdb

from fumehood.base.errors import FumehoodError
from fumehood.fleet.tables.engine import Connection, damaged_among, first_line, rows_in
from fumehood.fleet.tables.schema import TABLES

_RFC_3339 = "%Y-%m-%dT%H:%M:%S.%fZ"
_ROWS_AT_ONCE = 5000
_LIST = ", ".join(TABLES)
_NOT_FROM_A_FILE = (duckdb.ParserException, duckdb.CatalogException, duckdb.OutOfMemoryException)


class Files(NamedTuple):
    by_table: dict[str, list[str]]
    faults: list[str]  # what was left out, in words
    partition_of: Callable[[str], str] = os.path.dirname  # all of a session's rows lie in one
    set_aside: Sequence[str] = ()  # files that were found damaged earlier


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, connection: Connection, files: Files) -> None:
        self._connection, self._files = connection, files._replace(by_table=dict(files.by_table))
        self.faults = list(files.faults)
        self._shown: dict[str, list[str]] = {}  # each view's files
        self._has_filenames = False
        self._holed = set(map(files.partition_of, files.set_aside))

    def use(self, tables: Iterable[str], partitions: Container[str] | None = None) -> None:
        for table in tables:
            self._shown[table] = [
                file
                for file in self._files.by_table[table]
                if partitions is None or self._files.partition_of(file) in partitions
            ]
            try:
                self._show(table)
            except (duckdb.Error, UnicodeError):
                if not self._drop_damaged([table]):
                    raise

    def partitions_with(self, table: str, condition: str, parameters: Mapping[str, object]) -> set[str]:
        """Each column of each file takes time, so a search first reads only those that it tests."""
        self._has_filenames = True
        self.use([table])
        found = self.ask(f"SELECT DISTINCT filename FROM {table} WHERE {condition}", parameters)
        self._has_filenames = False
        return {self._files.partition_of(each["filename"]) for each in found}

    def mark_incomplete(self, answer: Iterable[dict[str, Any]]) -> None:
        """Its entries for sessions that may have had rows in a damaged file."""
        self.use(["sessions"], self._holed)
        holed = {(each["host"], each["session"]) for each in self.ask("SELECT host, session FROM sessions")}
        for entry in answer:
            entry["complete"] = bool(entry["complete"]) and (entry["host"], entry["session"]) not in holed

    def _show(self, table: str) -> None:
        rows = rows_in(self._connection, table, self._shown[table], with_filename=self._has_filenames)
        rows.create_view(table)

    def _drop_damaged(self, tables: Iterable[str]) -> bool:
        count = len(self.faults)
        for table in tables:
            if damaged := damaged_among(self._connection, table, self._shown[table]):
                self.faults += (f"left out {file}: {why}" for file, why in damaged.items())
                self._holed.update(map(self._files.partition_of, damaged))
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
                    "give one SELECT or DESCRIBE; a PIVOT needs its IN list", f"The tables are {_LIST}."
                )
            self.use(tables)
            self.keep(name, sql)
        except duckdb.Error as error:
            lines = [each for each in str(error).partition("\nLINE ")[0].splitlines() if each]
            raise FumehoodError(
                " ".join(lines)[:1000] or first_line(error),
                f"The tables are {_LIST}. `fumehood query 'DESCRIBE execs'` lists the columns of one."
                + ' Write the column by as "by".'
                * bool(re.search(r"(?i)(?<!group)(?<!order)[ ,(]by\b", sql)),
            ) from None


def named_in(sql: str) -> set[str]:
    return TABLES.keys() & set(re.findall(r"\w+", sql.lower()))
