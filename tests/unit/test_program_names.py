"""Which exec rules are held by name, and what the names decide."""

import os

import pytest

from fumehood.base.errors import FumehoodError
from fumehood.enforce.resolve.resolver import Resolver
from fumehood.linux.mount_table import MountTable
from fumehood.policy import lock
from fumehood.policy.combine import combine
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.program_names import judge, with_name

pytestmark = pytest.mark.native

LINKS = {
    "busybox": ("ls", "rm", "ash"),
    "rustup": ("cargo", "rustc"),
    "python3.11": ("python", "python3"),
    "dash": ("sh",),
    "xz": ("xzcat", "unxz"),
    "tools": tuple(f"{letter}-tool-{letter}" for letter in "abcdefghi"),
}


@pytest.fixture
def resolved(tmp_path):
    for file, links in LINKS.items():
        (tmp_path / file).touch()
        for link in links:
            (tmp_path / link).symlink_to(file)
    (tmp_path / "perl").touch()
    os.link(tmp_path / "perl", tmp_path / "perl5.36")

    def resolve(**rules):
        host = Resolver({}, "/", 0, MountTable([]))
        spelt = {field: tuple(f"./{name}" for name in names.split()) for field, names in rules.items()}
        return combine([RuleSource(roots=("/usr",), **spelt)], host, Policy(cwd=str(tmp_path)))

    return resolve


@pytest.mark.parametrize(
    ("rule", "names", "is_held", "is_said"),
    [
        *(("only_exec", each, True, True) for each in ("ls", "cargo", "a-tool-a")),
        *(("only_exec", each, False, False) for each in ("python", "sh", "perl", "xz", "tools", "rustup")),
        *(("only_exec", each, False, False) for each in ("busybox ls", "ls .")),
        ("only_exec", "xzcat", False, True),
        *(("deny_exec", each, False, True) for each in ("rm", "cargo", "xzcat")),
        *(("deny_exec", each, False, False) for each in ("python", "sh", "busybox")),
        ("deny_exec", "perl", True, True),
        ("deny_exec", "perl perl5.36", True, False),
    ],
)
def test_what_is_held_by_name_and_what_is_said(resolved, rule, names, is_held, is_said):
    policy, gaps = resolved(**{rule: names})
    assert (policy.holds_execs, [each.code for each in gaps]) == (is_held, ["shared-program"] * is_said)


@pytest.mark.parametrize(
    ("argv", "is_rm"),
    [
        *((each, True) for each in ("rm f", "/x/rm", "-rm", "busybox rm", "busybox.static busybox /rm")),
        *((each, True) for each in ("toybox rm", "coreutils --coreutils-prog=rm", "uu_rm", "unknown rm")),
        *((each, False) for each in ("ls", "-ls", "ls rm", "busybox ls", "/bin/coreutils ls -l")),
    ],
)
def test_each_way_to_pick_a_program_is_read(argv, is_rm):
    only = Policy(only_exec=("/b/ls",), only_exec_names=("/b/ls/ls",))
    deny = Policy(deny_exec=("/b/rm",), deny_exec_names=("/b/rm/rm",))
    for policy in (only, deny):
        assert bool(judge(policy, "/b/ls", "/b/ls", argv.split(), same=["/b/rm"])) == is_rm


def test_a_listed_shell_of_the_same_file_is_named(resolved):
    assert "Its ash may run them without an exec" in resolved(only_exec="ls ash")[1][0].text
    assert "without an exec" not in resolved(only_exec="ls sh")[1][0].text


def test_a_locked_list_takes_no_other_name(resolved, tmp_path):
    host, file = resolved(only_exec="ls rustup")[0], f"{tmp_path}/busybox"
    for names in ("ls", "busybox", "cargo"):
        bound = lock.bind(resolved(only_exec=names)[0], host, ())[0]
        assert bound.only_exec_names == (f"{file}/ls",)
    for wider in (resolved(only_exec="rm")[0], with_name(host, file, "rm")):
        with pytest.raises(FumehoodError, match="only-exec rm is refused"):
            lock.bind(wider, host, ())
