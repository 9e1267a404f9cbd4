"""Each reader of text that comes from the kernel or from an agent."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.base.text import exact, portable, printable
from fumehood.enforce.namespace.sockets import parse_bound_paths
from fumehood.enforce.resolve import git
from fumehood.linux.mount_table import Location, MountTable, parse_mountinfo
from fumehood.observer.log.redact import REDACTED, redact
from fumehood.observer.receipt.runs_later import runs_later

raw_text = st.binary(max_size=12).map(lambda data: data.decode(errors="surrogateescape"))
names = raw_text.filter(lambda name: name and not set(name) & set("/\0"))


def _escaped(path):
    return "".join(f"\\{ord(each):03o}" if each in " \t\n\\" else each for each in path)


def _table(*rows):
    return MountTable(parse_mountinfo("".join(f"{row} rw shared:1 - ext4 /dev/x rw\n" for row in rows)))


@given(names, names)
def test_mountinfo_gives_back_any_name(root, point):
    table = _table("1 0 8:1 / /", f"2 1 259:3 {_escaped(f'/{root}')} {_escaped(f'/{point}')}")
    location = table.locate(f"/{point}/file")
    assert location == Location(259 << 20 | 3, f"/{root}/file")
    assert table.paths_to(location) == [f"/{point}/file"]


def test_covered_mounts_are_left_out_and_aliases_found():
    rows = (
        "1 0 8:1 / /",
        "2 1 8:2 / /a/b",
        "3 1 8:3 / /a",
        "4 3 8:4 / /a",
        "5 3 8:5 / /a/c",
        "6 1 8:1 /srv /alias",
    )
    table = _table(*rows)
    assert {mount.number for mount in table.mounts} == {1, 4, 6}
    assert table.paths_to(table.locate("/alias/x")) == ["/srv/x", "/alias/x"]
    assert table.paths_to(Location(8 << 20 | 1, "/a/hidden")) == []


@given(st.lists(names.filter(lambda name: "\n" not in name)))
def test_bound_socket_paths(found):
    row = "0000: 00000002 00000000 00010000 0001 01  1302"
    lines = [
        "Num RefCount",
        row,
        f"{row} @abstract",
        f"{row} relative",
        *(f"{row} /{name}" for name in found),
    ]
    assert parse_bound_paths("\n".join(lines)) == {f"/{name}" for name in found}


@given(raw_text, st.lists(raw_text))
def test_raw_bytes_survive_json(path, argv):
    value = {"path": path, "nested": [{"argv": argv}]}
    text = json.dumps(portable(value), ensure_ascii=False).encode()
    assert exact(json.loads(text)) == value


@given(raw_text | st.text())
def test_nothing_printed_is_a_control_character(text):
    assert printable(text).isprintable()


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        (["--token=S3", "x"], ["--token=#", "x"]),
        (["--api-key", "S3", "x"], ["--api-key", "#", "x"]),
        (["DB_PASSWORD=S3 more", "x"], ["DB_PASSWORD=#", "x"]),
        (["https://me:S3@host/x"], ["https://me:#@host/x"]),
        (["https://host/?access_token=S3&x=1"], ["https://host/?access_token=#&x=1"]),
        (["-H", "Authorization: Bearer S3"], ["-H", "Authorization: Bearer #"]),
        (["-c", "TOKEN=S3 make all && x --secret 'S 3'"], ["-c", "TOKEN=# make all && x --secret #"]),
        (['{"password":"S3","user":"me"}'], ['{"password":#,"user":"me"}']),
        (["ghp_" + "a1" * 18], ["#"]),
        (["--author=me", "SSH_AUTH_SOCK=/x", "keys.txt", "http://host:80/a@b"], None),
    ],
)
def test_secrets_are_redacted(argv, expected):
    assert redact(argv) == [each.replace("#", REDACTED) for each in expected or argv]


@given(
    st.lists(st.lists(st.sampled_from(["--", "key", "=", ":", "@", "://", " ", "'", '"', "x"])).map("".join))
)
def test_redaction_keeps_the_number_of_arguments(argv):
    assert len(redact(argv)) == len(argv)


@given(st.binary(max_size=40), st.sampled_from([b"", b"gitdir: ", b"gitdir: ../"]))
def test_no_content_of_a_git_pointer_opens_a_folder(tmp_path_factory, content, start):
    root = tmp_path_factory.mktemp("root")
    (root / ".git").write_bytes(start + content)
    assert git.outside_folders(os.path.realpath(root)) == []


@pytest.mark.parametrize(
    ("path", "kind"),
    [
        ("/app/.git/hooks/pre-commit", "git hook"),
        ("/app/.git/modules/lib/hooks/post-merge", "git hook"),
        ("/app/.git/hooks/pre-commit.sample", None),
        ("/app/.git/config", "git config"),
        ("/app/sub/.git", "git config"),
        ("/app/.git/index", None),
        ("/app/.claude/settings.local.json", "agent settings"),
        ("/app/.github/workflows/ci.yml", "CI workflow"),
        ("/app/src/hooks/config", None),
    ],
)
def test_files_that_run_later(path, kind):
    assert runs_later(path) == kind
