"""Whether a decision takes longer with more rules. Each round checks that the last rule holds."""

from functools import partial

from benchmarks.name_globs import NAME_GLOBS
from benchmarks.rounds import MICROSECONDS, SECONDS, Result, interleaved
from benchmarks.workbench import Workbench

_OPENS = 20_000
_COUNTS = (10, 1000)


def measure(bench: Workbench, rounds: int) -> list[Result]:
    opens = bench.compile("opens")
    folder = bench.workspace / "src"
    folder.mkdir()
    for number in range(max(_COUNTS)):
        (folder / f"file-{number}.txt").touch()
    # It shares all but its last bytes with the rules, so the walk goes as far as it can.
    (allowed := folder / "file-1.txt.new").touch()
    policies = {}
    for kind, spelling in (("paths", ":roots/src/file-{}.txt"), ("globs", ":roots/**/*-{}.txt")):
        for count in _COUNTS:
            flags = [word for number in range(count) for word in ("--deny-write", spelling.format(number))]
            policies[f"{count:,} {kind}"] = flags, folder / f"file-{count - 1}.txt"
    (secret := folder / "my-service-account.json").touch()
    flags = [word for glob in NAME_GLOBS for word in ("--deny-read", f":roots/{glob}")]
    policies[f"{len(NAME_GLOBS)} name globs"] = flags, secret

    def decision(name: str) -> float:
        flags, denied = policies[name]
        script = '! true 2>/dev/null >"$1" && exec "$0" "$2" "$3"'
        return float(
            bench.call(bench.session(["sh", "-c", script, opens, denied, str(_OPENS), allowed], *flags))
        )

    def start(name: str) -> float:
        return bench.time(bench.session(["true"], *policies[name][0]))

    return [
        Result(title, unit, interleaved({name: partial(trial, name) for name in policies}, rounds), {})
        for title, unit, trial in (
            ("rules: an open for writing and its close, by the number of denies", MICROSECONDS, decision),
            ("rules: `run -- true`, by the number of denies", SECONDS, start),
        )
    ]
