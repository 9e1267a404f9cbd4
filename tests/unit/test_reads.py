"""Secrets, their filter, expected reads, and the fold of reads. No session runs."""

import io
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fumehood.enforce.resolve.secrets import secret_spellings
from fumehood.enforce.tables.name_filter import compile_name_filter
from fumehood.linux.mount_table import Mount, MountTable
from fumehood.observer.live.expected_reads import Program, is_expected
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.text import render
from fumehood.policy import globs
from fumehood.policy.secrets import WATCHED, Secrets
from fumehood.probes import layout
from tests.unit.records import EVENTS, LOG, call_on, written

pytestmark = pytest.mark.native

names = st.sampled_from(
    ["a", "ab", ".env", ".env.x.local", "key.pem", "a-long-name-1", "a-long-name-2", "\udcff"]
)
wild = st.sampled_from(["*", "**", "*.pem", ".env*", "a*", "*ong*", "a-l*-2"])
paths = st.lists(names, min_size=1, max_size=4).map(lambda parts: "/" + "/".join(parts))
patterns = st.lists(names | wild, min_size=1, max_size=3).map(lambda parts: "/" + "/".join(parts))


def mix(state, value):
    state = (state ^ value) * 0x9E3779B97F4A7C15 % 2**64
    return state ^ state >> 29


def passes(bits, place):
    """As probes/bpf/reads.h decides."""
    hashes = [mix(mix(0, place.device), place.device)]
    for name in filter(None, os.fsencode(place.path).split(b"/")):
        start, end = (int.from_bytes(each, "little") for each in (name[:8], name[-8:]))
        hashes += (
            mix(mix(len(name), start), end),
            mix(layout.FILTER_PREFIX << 24, start & 0xFFFFFF),
            mix(layout.FILTER_SUFFIX << 24, int.from_bytes(name[-3:], "little")),
        )
    number = int.from_bytes(bits, "little")
    probes = range(layout.FILTER_PROBES)
    return any(
        all(number >> each // layout.FILTER_BITS**probe % layout.FILTER_BITS & 1 for probe in probes)
        for each in hashes
    )


@given(st.lists(patterns, max_size=3), st.dictionaries(paths, paths | st.just("/"), max_size=2), paths)
def test_the_filter_lets_every_secret_through_whatever_is_mounted(watched, mounted, path):
    secrets = Secrets(dict.fromkeys(watched, WATCHED))
    others = (Mount(n, 1, n, root, point, (), "ext4") for n, (point, root) in enumerate(mounted.items(), 2))
    mounts = MountTable([Mount(1, 1, 1, "/", "/", (), "ext4"), *others])
    plain = globs.GlobSet((*globs.split(each), True) for each in watched)
    is_secret = bool(plain.match(path)) or any(globs.split(each) == ("/", ()) for each in watched)
    assert (secrets.origin(path) is not None) == is_secret
    assert not is_secret or passes(compile_name_filter(secrets, (), mounts), mounts.locate(path))


def test_the_filter_keeps_ordinary_names_out():
    secrets = Secrets({f"/home/a/{each.rpartition('/')[2]}": each for each in secret_spellings()})
    mounts = MountTable([Mount(1, 1, 1, "/", "/", (), "ext4")])
    bits = compile_name_filter(secrets, (), mounts)
    assert not any(passes(bits, mounts.locate(f"/home/a/src/file-{n}.c")) for n in range(300))


NPM = ("/usr/bin/node", ["node", "/usr/lib/node_modules/npm/bin/npm", "install"])


@pytest.mark.parametrize(
    ("exe", "argv", "origin", "above", "expected"),
    [
        ("/usr/bin/ssh", ["ssh"], ":ssh-keys", None, True),
        ("/usr/bin/ssh", ["ssh"], "~/.aws", None, False),
        ("/app/ssh", ["ssh"], ":ssh-keys", None, False),
        ("/usr/bin/cat", ["ssh"], ":ssh-keys", None, False),
        (*NPM, "~/.npmrc", None, True),
        ("/usr/bin/node", ["node", "-r", "./a.js", "/usr/bin/npm"], "~/.npmrc", None, False),
        ("/usr/bin/node", ["node", "install.js"], "~/.npmrc", NPM, False),
        ("/usr/bin/node", ["node", "/app/node_modules/.bin/npm"], "~/.npmrc", NPM, False),
        ("/usr/bin/python3.11", ["python3", "-m", "pip", "install"], "~/.netrc", None, True),
        ("/home/a/.local/share/claude/versions/2.1", ["claude"], "~/.claude.json", None, True),
        ("/home/a/.local/share/claude/versions/2.1", ["claude"], "~/.codex/auth.json", None, False),
        ("/usr/bin/doctl", ["doctl"], "${XDG_CONFIG_HOME:-~/.config}/doctl", None, True),
        ("/usr/bin/node", ["node", "/app/node_modules/.bin/vite"], ":roots/**/.env", None, True),
        ("/usr/bin/node", ["node", "/app/node_modules/.bin/vite"], ":roots/**/.env", NPM, False),
        ("/usr/bin/python3.11", ["python3", "-c", "pytest"], ":roots/**/.env", None, False),
        ("/usr/bin/node", ["node", "--env-file=.env", "app.js"], ":roots/**/.env", None, True),
        ("/usr/bin/curl", ["curl", "--netrc-file", "/h/.netrc", "-d@body", "a.test"], "~/.netrc", None, True),
        ("/usr/bin/curl", ["curl", "-n", "--data-binary", "@/h/.netrc", "a.test"], "~/.netrc", None, False),
        ("/usr/bin/git", ["git"], WATCHED, None, False),
    ],
)
def test_who_is_expected(exe, argv, origin, above, expected):
    program = Program.started(exe, argv, "/app", above and Program.started(*above, "/app", None))
    assert is_expected(program, "/somewhere", origin, lambda path: not path.startswith("/app/")) == expected


def test_a_log_without_reads_says_so():
    text = call_on(LOG, "show")[1]
    assert "reads were not recorded" in text and "no secret" not in text


ROOT, TIME = EVENTS[0]["roots"][0], EVENTS[1]["time"]
FILES = [f"{ROOT}/{name}" for name in ("a", "b", "sub/c")]
TEST, ITS_CHILD, EDITOR = 1, 2, 3
steps = st.tuples(
    st.sampled_from(["read", "write", "delete", "attr", "move"]),
    st.sampled_from([TEST, ITS_CHILD, EDITOR]),
    st.sampled_from(FILES),
)


def event_of(kind, by, path):
    event = {"kind": kind, "time": TIME, "by": by, "path": path, "rule": "root", "type": "file"}
    return (
        event | {"kind": "rename", "old_path": f"{ROOT}/sub", "path": f"{ROOT}/new"}
        if kind == "move"
        else event
    )


@given(st.lists(steps, max_size=10))
def test_a_file_is_stale_if_another_program_changed_it_after_the_test_opened_it(history):
    runs = [(TEST, None, "pytest"), (ITS_CHILD, TEST, "sh"), (EDITOR, None, "vi")]
    shared = {"time": TIME, "pid": 1, "exe": "/x", "cwd": ROOT}
    execs = [
        {"kind": "exec", "id": id, "parent": parent, "argv": [name], **shared} for id, parent, name in runs
    ]
    log = written([EVENTS[0] | {"reads": "roots"}, *execs, *(event_of(*step) for step in history)])
    opened, stale, own = set(), set(), set()
    for kind, by, path in history:
        if kind == "read" and by != EDITOR and path not in own:
            opened.add(path)
        elif kind not in ("read", "attr"):
            changed = FILES[2] if kind == "move" else path
            stale |= opened & {changed} if by == EDITOR else set()
            opened.discard(changed)
            own |= {path} if by != EDITOR and kind != "move" else set()
    receipt = fold_receipt(LogReader(io.BytesIO(log), "log"))
    assert receipt["test_runs"][0]["stale"] == sorted(stale)
    assert {each["path"] for each in receipt["read"]} == {path for kind, _, path in history if kind == "read"}
    assert "no secret was opened" not in render(receipt, brief=False)
