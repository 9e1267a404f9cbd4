"""The names of an archive's files. docs/operate/archive.md has the format."""

import json
import re
from collections.abc import Iterable

from fumehood.base.errors import FumehoodError
from fumehood.base.text import as_unicode
from fumehood.fleet.archive.places import Place
from fumehood.fleet.tables.database import Files
from fumehood.fleet.tables.schema import TABLES
from fumehood.observer.log.reader import check_format

FORMAT = 1
MARKER = "fumehood-archive.json"
PARQUET, SET_ASIDE = ".parquet", ".damaged"


def partition(started_at: str, host: str) -> str:
    day = started_at[:10] if re.match(r"\d{4}-\d\d-\d\d", started_at, re.ASCII) else "1970-01-01"
    return f"date={day}/host={re.sub(r'[^A-Za-z0-9.-]', '_', as_unicode(host))[:200]}"


def bundle_folder(part: str) -> str:
    return f"bundles/{part}"


def table_folder(table: str, part: str) -> str:
    return f"tables/{table}/{part}"


def is_archive(place: Place) -> bool:
    if (marker := place.read(MARKER)) is None:
        return False
    try:
        check_format(place.url, json.loads(marker)["format"], FORMAT)
    except (ValueError, TypeError, KeyError):
        raise FumehoodError(f"{place.url}/{MARKER} is damaged", 'It should hold {"format": 1}.') from None
    return True


def _partition_of(file: str) -> str:
    return "/".join(file.split("/")[-3:-1])


def table_files(place: Place, tables: Iterable[str]) -> Files:
    keys = {table: place.keys(f"tables/{table}") for table in tables}
    if not (is_archive(place) or any(keys.values())):
        raise FumehoodError(
            f"{place.url} is not an archive", "Give --from what `fumehood archive` was given as its DEST."
        )
    by_table = {
        table: [f"{place.url}/{key}" for key in keys.get(table, ()) if key.endswith(PARQUET)]
        for table in TABLES
    }
    aside = [f"{place.url}/{key}" for found in keys.values() for key in found if key.endswith(SET_ASIDE)]
    faults = [f"left out {file}: `archive` found it damaged" for file in aside]
    return Files(by_table, faults, _partition_of, aside)
