"""DuckDB, set up so that it fetches nothing, and spills only into a private folder."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import duckdb

from fumehood.fleet.tables.schema import no_rows, select_list

Connection = duckdb.DuckDBPyConnection
# Past this it works on disk. What it uses beside that takes the process to about 1 GiB.
_MEMORY = "600MB"


@contextmanager
def connect() -> Iterator[tuple[Connection, str]]:
    """With a folder that lasts as long."""
    with tempfile.TemporaryDirectory(prefix="fumehood-tables-") as folder:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": _MEMORY,
            "temp_directory": f"{folder}/spilt",
        }
        with duckdb.connect(config=settings) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield connection, folder


def rows_in(
    connection: Connection, table: str, files: Sequence[str], *, with_filename: bool = False
) -> duckdb.DuckDBPyRelation:
    columns = select_list(table) + ", filename" * with_filename
    if not files:
        return connection.sql(no_rows(table)).project(columns)
    names = [*map(glob.escape, files)] if glob.has_magic("".join(files)) else list(files)
    return connection.read_parquet(names, hive_partitioning=False, filename=with_filename).project(columns)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


def damaged_among(connection: Connection, table: str, files: Sequence[str]) -> dict[str, str]:
    """Why each cannot be read. DuckDB does not always name the file, so this halves the list."""
    try:
        rows_in(connection, table, files).aggregate("max(hash(COLUMNS(*)))").fetchall()
    except duckdb.OutOfMemoryException:
        raise
    except (duckdb.Error, UnicodeError) as error:
        if len(files) == 1:
            return {files[0]: first_line(error)}
        halves = files[: len(files) // 2], files[len(files) // 2 :]
        return damaged_among(connection, table, halves[0]) | damaged_among(connection, table, halves[1])
    return {}
