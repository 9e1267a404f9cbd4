"""Tells which execs ran a project's tests, by the well-known spellings."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import TYPE_CHECKING

from fumehood.policy.tool_habits import script_name

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import RunEntry


_LAUNCHERS = r"env|node|(?:ba|da|z)?sh|python[\d.]*|pypy\d*|ruby|php|perl|npx|uvx"
_RUNNERS = {
    *("pytest", "py.test", "pytest-3", "py.test-3", "unittest", "tox", "nox"),
    *("jest", "vitest", "mocha", "ava", "rspec", "phpunit", "ctest", "bats", "prove"),
}
_TAKE_SEVERAL_TARGETS = {"mvn", "mvnw", "gradle", "gradlew", "sbt", "make", "gmake", "ninja", "rake"}
_TOOLS = {
    *("npm", "npm-cli", "pnpm", "yarn", "bun", "deno", "cargo", "go", "dotnet", "mix", "swift", "zig"),
    *("flutter", "dart", "meson", "bazel", "bazelisk", "playwright", "just", "rails", "manage"),
    *_TAKE_SEVERAL_TARGETS,
}
_TARGETS = r"(?:tests?|check|nextest)(?:[:_-][\w:-]+)?"
_SCRIPTS = r"(?:run[_-]?)?tests?\.(?:sh|py)|run[_-]?tests?"
_ONLY_ASKS = frozenset(("--version", "--help", "-h", "--collect-only"))
_DRY_RUN = frozenset(("-n", "-q", "--dry-run", "--just-print", "--question"))
_LOOKED_AT = 12


def is_test(argv: list[str]) -> bool:
    words = argv[:_LOOKED_AT]
    # The kernel puts a script's interpreter in front of it.
    while words and re.fullmatch(_LAUNCHERS, launcher := posixpath.basename(words[0])):
        del words[0]
        while words and (words[0].startswith("-") or "=" in words[0]):
            flag = words.pop(0)
            if (launcher, flag) == ("node", "--test"):
                return True
            if re.fullmatch(r"-[a-z]*[ce]", flag) and flag != "-e":
                return False
    if not words or not _ONLY_ASKS.isdisjoint(words):
        return False
    name = posixpath.basename(words[0])
    program = script_name(name)
    if program in _RUNNERS or ("test" in name and re.fullmatch(_SCRIPTS, name)):
        return True
    if program not in _TOOLS or (program.endswith("make") and not _DRY_RUN.isdisjoint(words)):
        return False
    operands = [
        word
        for before, word in pairwise(words)
        if not word.startswith(("-", "+"))
        and "=" not in word
        and word != "run"
        and before not in ("-C", "-f", "-j")
    ]
    takes_several = program in _TAKE_SEVERAL_TARGETS
    return any(
        re.fullmatch(_TARGETS, word) and (takes_several or word != "check")
        for word in (operands if takes_several else operands[:1])
    )


def runs_of_tests(ran: Iterable[RunEntry]) -> list[int]:
    """The ids of the outermost: `make test` counts, and the runner that it starts does not."""
    found, within = [], set[int | None]()
    for run in ran:
        if run["parent"] in within:
            within.add(run["id"])
        elif is_test(run["argv"]):
            within.add(run["id"])
            found.append(run["id"])
    return found


def suites_of(ran: Iterable[RunEntry], tests: Iterable[int]) -> list[list[RunEntry]]:
    """Each suite's runs, oldest first. A suite is one whole command line in one folder."""
    runs = {run["id"]: run for run in ran}
    suites: dict[tuple[str, ...], list[RunEntry]] = {}
    for run in map(runs.__getitem__, tests):
        suites.setdefault((run["cwd"], *run["argv"]), []).append(run)
    return list(suites.values())
