"""Adding a deny never uncovers a path: on real trees, with limits so small that each is reached."""

import os
import random
import sys

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.enforce.namespace.held import held_policy
from fumehood.enforce.resolve import glob_walk, link_targets
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.rules import Rules

pytestmark = pytest.mark.native

NAMES = ("a", "b", "ab", "ba", "c")
PIECES = (*NAMES, "*", "**", "**", "a*", "*b", "*a*")


def grow_tree(top, chance):
    folders, paths = [f"{top}/{name}" for name in ("app", "home", "other")], []
    for folder in folders:
        os.makedirs(folder)
    for _ in range(70):
        path = f"{chance.choice(folders)}/{chance.choice(NAMES)}"
        if os.path.lexists(path):
            continue
        if (kind := chance.random()) < 0.3 and paths:
            os.symlink(chance.choice(paths), path)
        elif kind < 0.75:
            os.mkdir(path)
            folders.append(path)
        else:
            os.close(os.open(path, os.O_CREAT))
        paths.append(path)
    return paths


def any_deny(top, paths, chance):
    folder = chance.choice([top, f"{top}/app", f"{top}/app", os.path.dirname(chance.choice(paths))])
    glob = "/".join(
        [folder, *chance.choices(PIECES, k=chance.randint(1, 2)), chance.choice(("a", "*b", "*a*"))]
    )
    return chance.choice(("deny_read", "deny_write")), glob if chance.random() < 0.7 else chance.choice(paths)


def refused(top, paths, denies):
    """What each back end refuses."""
    lists = {field: tuple(each for kind, each in denies if kind == field) for field in dict(denies)}
    rules = Rules(Policy(roots=(f"{top}/app",), allow_write=(f"{top}/other/a",), home=f"{top}/home", **lists))
    matches = glob_walk.find_matches(rules)
    policy, gaps = link_targets.with_link_targets(rules, matches)
    back_ends = {"bpf-lsm": Rules(policy), "namespace": Rules(held_policy(policy, matches))}
    found = {
        (name, action, path)
        for name, each in back_ends.items()
        for action in ("read", "write")
        for path in paths
        if not each.allows(action, path)
    }
    return found, bool(matches.unsearched), bool(gaps)


def test_adding_a_deny_uncovers_nothing(tmp_path, monkeypatch):
    cut = set()
    for seed in range(25):
        chance, top = random.Random(seed), f"{tmp_path}/{seed}"
        paths = grow_tree(top, chance)
        monkeypatch.setattr(glob_walk, "MAX_NAMES", chance.randint(4, 30))
        monkeypatch.setattr(glob_walk, "MAX_MATCHES", chance.randint(1, 5))
        monkeypatch.setattr(link_targets, "MAX_NAMES", chance.randint(2, 12))
        monkeypatch.setattr(link_targets, "MAX_TARGETS", chance.randint(1, 3))
        for _ in range(3):
            denies, before = [], set()
            for _ in range(6):
                denies.insert(chance.randint(0, len(denies)), any_deny(top, paths, chance))
                after, *was_cut = refused(top, paths, denies)
                assert before <= after, (seed, denies)
                before = after
                cut.add(tuple(was_cut))
    assert len(cut) == 4


def test_within_its_limits_the_walk_finds_all_that_the_rules_refuse(tmp_path):
    for seed in range(20):
        chance, top = random.Random(seed), f"{tmp_path}/{seed}"
        paths = grow_tree(top, chance)
        found, is_cut, _ = refused(top, paths, [any_deny(top, paths, chance) for _ in range(5)])
        by_probes, by_mounts = (
            {each[1:] for each in found if each[0] == n} for n in ("bpf-lsm", "namespace")
        )
        assert by_probes == by_mounts and not is_cut, seed


def test_hiding_a_large_folder_leaves_more_names_for_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(glob_walk, "MAX_NAMES", 10)
    for path in (*(f"big/{number}" for number in range(20)), "a/b/c/.env"):
        (tmp_path / path).mkdir(parents=True)
    for others, is_found in (((), False), ((f"{tmp_path}/**/big",), True)):
        matches = glob_walk.find_matches(Rules(Policy(deny_read=(f"{tmp_path}/**/.env", *others))))
        assert (f"{tmp_path}/a/b/c/.env" in matches.paths) == is_found


def test_too_many_targets_are_refused_and_not_left_open(tmp_path, monkeypatch):
    monkeypatch.setattr(link_targets, "MAX_RULES", 2)
    (tmp_path / "links").mkdir()
    for name in "abc":
        (tmp_path / "links" / name).symlink_to(tmp_path / name)
    rules = Rules(Policy(home=str(tmp_path), deny_read=(f"{tmp_path}/links",)))
    with pytest.raises(FumehoodError, match="more than 2 other places"):
        link_targets.with_link_targets(rules, glob_walk.Matches({}))


def test_a_link_that_cannot_be_followed_gives_a_gap_or_an_error(tmp_path, monkeypatch):
    """As when a session removes it between two looks, or has made a very long chain."""
    app = tmp_path / "app"
    (app / "hidden").mkdir(parents=True)
    for link in (app / "gone", app / "hidden/gone"):
        link.symlink_to("elsewhere")
    readlink = os.readlink
    monkeypatch.setattr(os, "readlink", lambda path: readlink(str(path).replace("gone", "absent")))
    monkeypatch.setattr(sys, "argv", ["fumehood"])

    def resolve(**rules):
        resolver = Resolver({"XDG_RUNTIME_DIR": f"{app}/gone"}, str(tmp_path), 0, MountTable([]))
        return resolver.resolve([RuleSource(roots=(str(app),), **rules)], [], "/var/absent")

    assert [each.code for each in resolve(deny_read=(f"{app}/hidden",)).gaps] == ["link-not-followed"]
    assert list(link_targets.links_on(f"{app}/gone/a")) == [f"{app}/gone"]
    for field in ("deny_read", "allow_write", "deny_exec"):
        with pytest.raises(FumehoodError, match="cannot be followed"):
            resolve(**{field: (f"{app}/gone/a",)})
