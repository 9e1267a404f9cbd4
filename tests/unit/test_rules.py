"""What a policy means, and that the table which the probes walk means the same."""

import json
import os
import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.errors import FumehoodError
from fumehood.base.text import exact, portable
from fumehood.enforce.tables.automaton import subject_of
from fumehood.enforce.tables.rule_table import compile_rules, name_bit
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.policy.combine import HostView, combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import ACTIONS, Rules
from fumehood.probes import layout

paths = st.lists(st.sampled_from(["a", "ab", "a-", "b", "é", "\udcff", "a b"]), max_size=4).map(
    lambda names: "/" + "/".join(names)
)
path_lists = st.lists(paths, max_size=3).map(tuple)
FIELDS = ("roots", "allow_write", "allow_sockets", "deny_sockets", "deny_exec", "only_exec", "records")
patterns = st.lists(
    st.sampled_from(["a", "ab", "b", "é", "*", "**", "a*", "*b", "*a*", "a*b"]), max_size=4
).map(lambda names: "/" + "/".join(names))
pattern_lists = st.lists(patterns, max_size=3).map(tuple)
policies = st.fixed_dictionaries(
    {**dict.fromkeys(FIELDS, path_lists), "deny_write": pattern_lists, "deny_read": pattern_lists}
).map(lambda fields: Policy(**fields))


@st.composite
def mount_tables(draw):
    mounts = [Mount(1, 0, 0x2F, "/", "/", ("rw",), "ext4")]
    for number, point in enumerate(sorted(draw(st.sets(paths, max_size=3)) - {"/"}), 2):
        holder = MountTable(mounts).containing(point)
        mounts.append(Mount(number, holder.number, number << 20, draw(paths), point, ("rw",), "ext4"))
    return MountTable(mounts)


def walk(cells, state, subject):
    """As walk_from in probes/bpf/paths.h does. Returns the last cell, and whether it read to the end."""
    for byte in subject:
        owner, following, *_ = cells[state + byte]
        if not (following := following if owner == state else cells[state][7]):
            return cells[state], False
        state = following
    return cells[state], True


def judge(cells, subject):
    """As judge_subject does: the verdicts, whether it is pinned, whether a waypoint, and the outlook."""
    cell, is_whole = walk(cells, layout.STATE_START, subject)
    verdicts, is_guarded, is_waypoint, outlook = cell[2:6], is_whole and bool(cell[6]), False, [0, 0]
    for index, start in enumerate(cells[0][2:4]):
        while start:
            (cell, is_whole), start = walk(cells, start, subject), cells[start][8]
            verdicts = [
                new if new and not old & layout.VERDICT_FINAL else old
                for old, new in zip(verdicts, cell[2:6], strict=True)
            ]
            if is_whole and not verdicts[0] & layout.VERDICT_FINAL:
                is_waypoint, outlook[index] = is_waypoint or bool(cell[6]), outlook[index] | cell[8]
    return verdicts, is_guarded, is_waypoint, outlook


@given(policies, mount_tables(), st.lists(paths, min_size=5, max_size=20))
def test_the_table_agrees_with_the_rules(policy, mounts, probes):
    rules = Rules(policy)
    table = list(layout.CELL.iter_unpack(compile_rules(rules, mounts)))
    for path in probes:
        verdicts, is_guarded, _, _ = judge(table, subject_of(mounts.locate(path)))
        assert is_guarded == (path in rules.rename_guards)
        for action, verdict in zip(ACTIONS, verdicts, strict=True):
            expected = rules.decide(action, path)
            assert bool(verdict & layout.VERDICT_ALLOW) == expected.allows
            assert rules.all[(verdict & layout.VERDICT_RULE) - 1].precedence == expected.precedence


def has_only_free_names(table, location):
    """As the function of that name in probes/bpf/lsm_files.h."""
    free, names = table[0][5] << 32 | table[0][4], filter(None, os.fsencode(location.path).split(b"/"))
    return bool(free) and all(free & name_bit(name) for name in names)


@given(policies, mount_tables(), st.lists(paths, min_size=5, max_size=20))
def test_a_read_that_skips_the_walk_would_have_passed_it(policy, mounts, probes):
    table = list(layout.CELL.iter_unpack(compile_rules(Rules(policy), mounts)))
    for location in filter(partial(has_only_free_names, table), map(mounts.locate, probes)):
        assert judge(table, subject_of(location))[0][layout.ACTION_READ] & layout.VERDICT_ALLOW


def test_only_reads_near_a_deny_take_the_walk():
    mounts = MountTable([Mount(1, 0, 0x2F, "/", "/", ("rw",), "ext4")])
    rules = Rules(Policy(records=("/var/lib/fumehood",), deny_read=("/srv/app/**/*.pem",)))
    table = list(layout.CELL.iter_unpack(compile_rules(rules, mounts)))
    paths = ("/usr/include/stdio.h", "/var/lib/fumehood/key", "/srv/app/main.c")
    assert [has_only_free_names(table, mounts.locate(path)) for path in paths] == [True, False, False]


@given(pattern_lists, pattern_lists, st.lists(st.tuples(paths, paths), min_size=5, max_size=20))
def test_the_table_guards_the_moves_that_the_rules_do(hidden, read_only, moves):
    rules = Rules(Policy(roots=("/",), deny_read=hidden, deny_write=read_only))
    mounts = MountTable([Mount(1, 0, 0x2F, "/", "/", ("rw",), "ext4")])
    table = list(layout.CELL.iter_unpack(compile_rules(rules, mounts)))
    for move in moves:
        if all(rules.allows("write", path) for path in move):
            (_, old_guard, waypoint, before), (_, new_guard, _, after) = (
                judge(table, subject_of(mounts.locate(path))) for path in move
            )
            assert (old_guard or new_guard or before != after) == bool(rules.judge_move(*move))
            assert (old_guard or waypoint) == bool(rules.judge_link(move[0]))


@given(pattern_lists, paths, paths, paths)
def test_a_move_that_is_let_through_sheds_no_deny(patterns, old, new, rest):
    rules = Rules(Policy(roots=("/",), deny_write=patterns))
    if rules.allows("write", old) and rules.allows("write", new) and not rules.judge_move(old, new):
        before, after = ((folder.rstrip("/") + rest).rstrip("/") or "/" for folder in (old, new))
        assert rules.allows("write", before) == rules.allows("write", after)


@given(patterns, paths)
def test_a_glob_means_what_its_regular_expression_does(pattern, path):
    names = filter(None, pattern.split("/"))
    pieces = (
        "(/[^/]+)*" if name == "**" else "/" + re.escape(name).replace(r"\*", "[^/]*") for name in names
    )
    expected = re.fullmatch("".join(pieces) + "(/.*)?", path.rstrip("/"))
    assert Rules(Policy(deny_read=(pattern,))).allows("read", path) == (not expected)


def test_a_star_in_a_roots_name_is_no_wildcard():
    requests = [RuleSource(roots=("/srv/a*",), deny_read=(":roots/.env", ":roots/*.pem"))]
    rules = Rules(combine(requests, HostView(), Policy())[0])
    assert [
        rules.allows("read", f"/srv/{path}") for path in ("a*/.env", "a*/k.pem", "ab/.env", "ab/k.pem")
    ] == [*(False, False, True, True)]


def test_globs_that_would_take_too_many_states_are_refused():
    patterns = tuple(f"/r/**/a{number}/**/b{number}" for number in range(40))
    with pytest.raises(FumehoodError, match="too intricate"):
        compile_rules(
            Rules(Policy(deny_read=patterns)), MountTable([Mount(1, 0, 1, "/", "/", ("rw",), "ext4")])
        )


@given(policies)
def test_a_policy_comes_back_from_its_json(policy):
    policy = policy._replace(sources={"deny-read /\udcff": "preset x"}, max_execs=3, audit=True)
    assert Policy.from_json(exact(json.loads(json.dumps(portable(policy.to_json()))))) == policy


@given(policies, paths, paths)
def test_no_allow_lifts_a_deny(policy, denied, rest):
    path = (denied.rstrip("/") + rest).rstrip("/") or "/"
    allowing = policy._replace(allow_sockets=(path,), only_exec=(path,), allow_write=(path,))
    rules = Rules(allowing._replace(deny_sockets=(denied,), deny_exec=(denied,), records=(denied,)))
    assert not any(rules.allows(action, path) for action in ACTIONS)


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("/srv/app", "root /srv/app"),
        ("/srv/app/x", "root /srv/app"),
        ("/srv/app/cache/x", "allow-write /srv/app/cache"),
        ("/srv/app-old", "default: no writes outside the roots"),
        ("/srv", "default: no writes outside the roots"),
        ("/srv/app/.venv/bin/fumehood", "Fumehood's installation"),
        ("/tmp/s/tmp/x", "default: private temporary folder"),
        ("/tmp/s/decoy-file", "Fumehood's own files"),
    ],
)
def test_the_deciding_rule_is_named(path, rule):
    policy = Policy(
        roots=("/srv/app",),
        allow_write=("/srv/app/cache",),
        installation=("/srv/app/.venv",),
        scratch="/tmp/s",
    )
    assert Rules(policy).decide("write", path).name == rule


def test_an_allow_lifts_a_default_refusal():
    engine = "/run/docker.sock"
    policy = Policy(engine_sockets=(engine,))
    assert Rules(policy).decide("connect", engine).hint(engine) == f"allow it with --allow-socket {engine}"
    assert Rules(policy._replace(allow_sockets=(engine,))).allows("connect", engine)
