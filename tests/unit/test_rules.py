"""What a policy means, and that the table which the probes walk means the same."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.enforce.policy.model import Policy
from fumehood.enforce.policy.rules import ACTIONS, Rules
from fumehood.enforce.rule_table import compile_rules, subject_of
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.probes import layout

paths = st.lists(st.sampled_from(["a", "ab", "a-", "b", "é", "\udcff", "a b"]), max_size=4).map(
    lambda names: "/" + "/".join(names)
)
path_lists = st.lists(paths, max_size=3).map(tuple)
FIELDS = ("roots", "allow_write", "allow_sockets", "deny_sockets", "deny_exec", "only_exec", "records")
policies = st.fixed_dictionaries(dict.fromkeys(FIELDS, path_lists)).map(lambda fields: Policy(**fields))


@st.composite
def mount_tables(draw):
    mounts = [Mount(1, 0, 0x2F, "/", "/", ("rw",), "ext4")]
    for number, point in enumerate(sorted(draw(st.sets(paths, max_size=3)) - {"/"}), 2):
        holder = MountTable(mounts).containing(point)
        mounts.append(Mount(number, holder.number, number << 20, draw(paths), point, ("rw",), "ext4"))
    return MountTable(mounts)


def walk(cells, subject):
    """As judge_subject in probes/bpf/paths.h does."""
    state = layout.STATE_START
    for byte in subject + b"/":
        owner, following, *_ = cells[state + byte]
        if owner != state:
            return cells[state][2:6], False
        state = following
    return cells[state][2:6], bool(cells[state][6])


@given(policies, mount_tables(), st.lists(paths, min_size=5, max_size=20))
def test_the_table_agrees_with_the_rules(policy, mounts, probes):
    rules = Rules(policy)
    table = list(layout.CELL.iter_unpack(compile_rules(rules, mounts)))
    for path in probes:
        verdicts, is_pinned = walk(table, subject_of(mounts.locate(path)))
        assert is_pinned == (path in rules.pinned())
        for action, verdict in zip(ACTIONS, verdicts, strict=True):
            expected = rules.decide(action, path)
            assert bool(verdict & layout.VERDICT_ALLOW) == expected.allows
            assert rules.all[(verdict & layout.VERDICT_RULE) - 1].precedence == expected.precedence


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
    policy = Policy(("/srv/app",), ("/srv/app/cache",), installation=("/srv/app/.venv",), scratch="/tmp/s")
    assert Rules(policy).decide("write", path).name == rule


def test_an_allow_lifts_a_default_refusal():
    engine = "/run/docker.sock"
    policy = Policy(engine_sockets=(engine,))
    assert Rules(policy).decide("connect", engine).hint(engine) == f"allow it with --allow-socket {engine}"
    assert Rules(policy._replace(allow_sockets=(engine,))).allows("connect", engine)
