"""A repeat snapshot of an unchanged tree, against `git status` there."""

import json
import statistics

from benchmarks.rounds import SECONDS, Result, interleaved
from benchmarks.workbench import BenchmarkError, Workbench

FILES = 100_000
_IN_A_FOLDER = 50


def measure(bench: Workbench, rounds: int) -> list[Result]:
    tree = bench.folder / "tree"
    for number in range(FILES):
        folder = tree / str(number // _IN_A_FOLDER**2) / str(number // _IN_A_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file-{number}.txt").write_text(f"line {number}\n" * 100)
    git = ["git", "-C", str(tree), "-c", "user.name=b", "-c", "user.email=b@example.org", "-c", "gc.auto=0"]
    for words in (["init"], ["add", "."], ["commit", "-qm", "all"], ["gc", "-q", "--prune=now"]):
        bench.call([*git, *words])
    run = bench.fumehood("run", "--backend", bench.backend, "--root", tree, "--snapshot", "--", "true")
    first = bench.time(run)
    samples = interleaved(
        {
            "run --snapshot -- true": lambda: bench.time(run),
            "git status": lambda: bench.time([*git, "status"]),
        },
        rounds,
    )
    kept = json.loads(bench.call(bench.fumehood("show", "last", "--json")))["snapshot"]
    if kept["files"] < FILES or kept["left_out"]:
        raise BenchmarkError(f"the snapshot is not whole: {kept}")
    target = 2 * statistics.median(samples["git status"]) + 1
    return [
        Result(
            f"snapshot: the first of {FILES:,} files, on disk",
            SECONDS,
            {"run --snapshot -- true": [first]},
            {},
        ),
        Result("snapshot: again, with nothing changed", SECONDS, samples, {"run --snapshot -- true": target}),
    ]
