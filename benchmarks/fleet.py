"""Questions over a large archive and over many local records, all cloned from one real session."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb

from benchmarks.process_use import peak_until_exit
from benchmarks.rounds import MEBIBYTES, SECONDS, Result, interleaved, scaled
from benchmarks.workbench import BenchmarkError, Command, Workbench, require_success
from fumehood.fleet.tables.schema import TABLES
from fumehood.observer.log.writer import LogWriter

_SESSIONS, _HOSTS, _DAYS, _POISONED_ONE_IN = 100_000, 200, 30, 1000
# 200 rows: about 100 execs and 100 changes.
_WORK = (
    "mkdir -p src/pkg-1.0; cat .env; touch /refused; cd src/pkg-1.0;"
    " for i in $(seq 97); do cp /etc/hostname module-$i.py; done"
)
# Each clone gets names of its own, or the files would pack far better than a fleet's.
_SALTED = {
    "sessions": "started_at + to_days(day) AS started_at, sha256(clone) AS seal",
    "execs": "replace(cwd, 'pkg-1.0', package) AS cwd, [each || clone[:4] FOR each IN argv] AS argv,"
    " command_line || clone[:4] AS command_line,"
    " pid + number AS pid, started_at + to_microseconds((hash(clone, id) % 1e9)::BIGINT) AS started_at",
    "changes": "replace(path, 'pkg-1.0', package) AS path,"
    " time + to_microseconds((hash(clone, path) % 1e9)::BIGINT) AS time",
}


def _record(bench: Workbench) -> Path:
    (bench.workspace / ".env").write_text("KEY=none\n")
    bench.call(bench.session(["sh", "-c", _WORK]))
    bench.wait_for_supervisors()
    return bench.only_record()


def _clone_archive(one: Path, archive: Path, sessions: int) -> int:
    """One file for each table, day and host, as `archive` leaves them. Returns the count of rows."""
    database, rows = duckdb.connect(), 0
    database.execute(
        f"""CREATE TABLE clones AS SELECT number, md5(number::VARCHAR)[:12] AS clone,
        'host-' || number % {_HOSTS} AS machine, (number // {_HOSTS} % {_DAYS})::INT AS day,
        CASE WHEN number % {_POISONED_ONE_IN + 1} = 0 THEN 'poisoned' ELSE 'pkg-' || clone[:3] END AS package
        FROM range({sessions}) numbers(number)"""
    )
    for table in TABLES:
        for source in one.glob(f"tables/{table}/*/*/*.parquet"):
            first = source.parent.parent.name.removeprefix("date=")
            replaced = ", ".join(filter(None, ("clone AS session", "machine AS host", _SALTED.get(table))))
            (folder := archive / "tables" / table).mkdir(parents=True)
            for day in range(_DAYS):
                (count,) = database.execute(
                    f"""COPY (SELECT one.* REPLACE ({replaced}), machine
                    FROM read_parquet('{source}', hive_partitioning = false) one, clones WHERE day = {day}
                    ORDER BY machine, number) TO '{folder}/day'
                    (FORMAT parquet, COMPRESSION zstd, PARTITION_BY machine)"""
                ).fetchall()[0]
                rows += count
                for part in (folder / "day").glob("*"):
                    part.rename(part.with_name(part.name.replace("machine=", "host=")))
                date = database.execute(f"SELECT DATE '{first}' + {day}").fetchall()[0][0]
                if count:
                    (folder / "day").rename(folder / f"date={date}")
    return rows


def _answer(command: Command, expected: int, peaks: list[float]) -> float:
    start = time.perf_counter()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True)
        peak = peak_until_exit(process.pid)
        errors = process.communicate()[1]
        seconds = time.perf_counter() - start
        require_success(command, process.returncode, errors)
        output.seek(0)
        if (found := len(json.load(output))) != expected:
            raise BenchmarkError(f"`{command[1]}` gave {found:,} rows, and not {expected:,}")
    peaks.append(peak / (1 << 20))
    return seconds


def _bytes(folder: Path, pattern: str) -> int:
    return sum(path.stat().st_size for path in folder.rglob(pattern))


def archive(bench: Workbench, rounds: int, scale: float) -> Iterator[Result]:
    record, one, many = _record(bench), bench.folder / "one", bench.folder / "many"
    bench.call(bench.fumehood("archive", one))
    rows = _clone_archive(one, many, sessions := scaled(_SESSIONS, scale))
    poisoned, peaks = len(range(0, sessions, _POISONED_ONE_IN + 1)), dict[str, list[float]]()
    questions = {"blame": f"{bench.workspace}/src/poisoned/module-1.py", "exposure": "poisoned"}
    trials = {
        name: partial(
            _answer,
            bench.fumehood(name, about, "--json", "--from", many),
            poisoned,
            peaks.setdefault(name, []),
        )
        for name, about in questions.items()
    }
    streams = {
        form: len(bench.call(bench.fumehood("events", "--format", form))) for form in ("native", "ocsf")
    }
    sizes = {"log": _bytes(record, "*.jsonl"), "bundle": _bytes(one, "*.zip"), **streams}
    sizes["Parquet"] = _bytes(many, "*.parquet") // sessions
    note = "bytes for each session: " + ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    title = f"archive: {sessions:,} sessions and {rows:,} rows in {len([*many.rglob('*.parquet')]):,} files"
    yield Result(title, SECONDS, interleaved(trials, rounds), dict.fromkeys(trials, 5.0), [note])
    yield Result("archive: peak memory", MEBIBYTES, peaks, dict.fromkeys(peaks, 1024.0))


def _clone_record(record: Path) -> None:
    """With seals of its own, so that it is whole."""
    clone = record.with_name(os.urandom(6).hex())
    clone.mkdir(0o700)
    lines = (record / "effects.jsonl").read_text().replace(record.name, clone.name).splitlines()
    with (clone / "effects.jsonl").open("wb") as log:
        LogWriter(log.fileno()).append_lines(
            [each.rpartition(',"seq":')[0] for each in lines if ',"seq":' in each]
        )


def local(bench: Workbench, rounds: int, sessions: int) -> Result:
    record = _record(bench)
    for _ in range(sessions - 1):
        _clone_record(record)
    os.sync()
    query = bench.fumehood(
        "query", "--json", "SELECT exe, count(DISTINCT session) AS n FROM execs GROUP BY exe"
    )
    first = bench.time(query)
    if {row["n"] for row in json.loads(bench.call(query))} != {sessions}:
        raise BenchmarkError("the answer does not count every session")

    def after_a_new_session() -> float:
        _clone_record(record)
        return bench.time(query)

    trials = {"a repeat": lambda: bench.time(query), "after a new session": after_a_new_session}
    title = f"query: {sessions:,} local sessions of 200 rows"
    return Result(
        title, SECONDS, interleaved(trials, rounds), {"a repeat": 2.0}, [f"the first took {first:.1f} s"]
    )
