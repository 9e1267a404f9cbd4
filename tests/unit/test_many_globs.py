"""Large sets of globs: the table and the matcher against regular expressions."""

import random
import re

import pytest

from benchmarks.name_globs import NAME_GLOBS
from fumehood.enforce.tables import glob_passes
from fumehood.enforce.tables.automaton import subject_of
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.probes import layout
from tests.unit.test_rules import judge

pytestmark = pytest.mark.native

ONE_DISK = [Mount(1, 0, 0x2F, "/", "/", ("rw",), "ext4")]


def expression(patterns):
    def of(pattern):
        names = filter(None, pattern.split("/"))
        return "".join(
            "(/[^/]+)*" if name == "**" else "/" + re.escape(name).replace(r"\*", "[^/]*") for name in names
        )

    return re.compile(f"({'|'.join(map(of, patterns))})(/.*)?")


def compare(hidden, read_only, paths, mounts):
    """Returns how many of the paths are hidden, and how many passes that takes."""
    rules, mounts = Rules(Policy(roots=("/",), deny_read=hidden, deny_write=read_only)), MountTable(mounts)
    table = list(layout.CELL.iter_unpack(compile_rules(rules, mounts)))
    expected = {"write": expression(hidden + read_only), "read": expression(hidden)}
    last = None
    for path in paths:
        verdicts, is_guarded, is_waypoint, outlook = judge(table, subject_of(mounts.locate(path)))
        for (action, pattern), verdict in zip(expected.items(), verdicts, strict=False):
            is_allowed = not pattern.fullmatch(path)
            assert bool(verdict & layout.VERDICT_ALLOW) == rules.allows(action, path) == is_allowed, path
        if rules.allows("write", path) and not is_guarded and len(mounts.mounts) == 1:
            assert is_waypoint == bool(rules.judge_link(path)), path
            assert not last or (outlook != last[1]) == bool(rules.judge_move(last[0], path)), (last, path)
            last = path, outlook
    passes, start = 0, table[0][2]
    while start:
        passes, start = passes + 1, table[start][8]
    return sum(not rules.allows("read", path) for path in paths), passes


def test_200_ordinary_globs_match_what_they_say():
    chance = random.Random(0)
    words = [word for glob in NAME_GLOBS for word in re.split(r"[*/]+", glob) if word]

    def near(glob):
        path = re.sub(r"\*+", lambda _: chance.choice(("", "x", "a/b", chance.choice(words)[1:])), glob)
        cut = chance.randrange(len(path) * 2)
        return "/".join(["/srv/app", *filter(None, (path[:cut] + path[cut + 1 :]).split("/"))])

    patterns = tuple(f"{root}/{glob}" for root in ("/srv/app", "/srv/lib") for glob in NAME_GLOBS)
    hidden, passes = compare(patterns, (), [near(glob) for glob in NAME_GLOBS * 8], ONE_DISK)
    assert len(set(NAME_GLOBS)) == 200 and 400 < hidden < 1400 and 1 < passes <= layout.MAX_GLOB_PASSES


@pytest.mark.parametrize("one_pass_states", [1, glob_passes.ONE_PASS_STATES])
def test_random_globs_match_what_they_say(monkeypatch, one_pass_states):
    monkeypatch.setattr(glob_passes, "ONE_PASS_STATES", one_pass_states)
    chance = random.Random(one_pass_states)

    def name(letters, longest):
        return re.sub(r"\*+", "*", "".join(chance.choices(letters, k=chance.randint(1, longest))))

    def patterns():
        def one():
            folders = (chance.choice(("**", "**", "a", name("ab*", 3))) for _ in range(chance.randint(0, 3)))
            return "/".join(["", *folders, name("aabbc**", 5) + chance.choice(("c", "c*", "bc", "*c*"))])

        return tuple(one() for _ in range(chance.randint(1, 12)))

    for round_ in range(48):
        paths = ["".join(f"/{name('aabbc', 4)}" for _ in range(chance.randint(1, 4))) for _ in range(80)]
        beneath = [Mount(2, 1, 7, "/b", "/a", ("rw",), "ext4")] * (round_ % 4 == 0)
        compare(patterns(), patterns(), paths, ONE_DISK + beneath)
