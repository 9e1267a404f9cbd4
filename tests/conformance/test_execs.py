"""Each exec is on the record with its whole argv, under an id that no other gets, and without its secrets."""

import base64
import json
import os
import re
from pathlib import Path
from subprocess import PIPE

import pytest

from fumehood.observer.log.redact import REDACTED
from tests.conformance.attempts import module_lab
from tests.lab import PYTHON
from tests.machine import PATIENCE

pytestmark = pytest.mark.user("nobody")

LIMIT = 32 * 1024  # with the NUL after each argument
PROGRAM = Path(__file__).with_name("exec_forms.py")


def _exact_argv(entry):
    encoded = entry.get("argv_base64") or [None] * len(entry["argv"])
    pairs = zip(entry["argv"], encoded, strict=True)
    return [os.fsdecode(base64.b64decode(exact)) if exact else text for text, exact in pairs]


def _filling(name, size, *tail):
    """An argv of just this size."""
    used = sum(len(each) + 1 for each in (name, "", *tail))
    return [name, "x" * (size - used), *tail]


WHOLE = {
    "below": _filling("below", LIMIT - 1),
    "at": _filling("at", LIMIT, "last"),
    "at-empty": _filling("at-empty", LIMIT, "", ""),
    "many": ["many", *map(str, range(6000))],
    "empty": ["empty", "", "a", "", ""],
    "bytes": ["bytes", os.fsdecode(bytes(range(1, 256))), "é\u2028😀", "\udcc3", "\n"],
}
CUT = {
    "above": _filling("above", LIMIT + 2, "last"),
    "one-more": [*_filling("one-more", LIMIT), "lost"],
    "far": ["far", *["y" * 100_000] * 3],
}


@pytest.fixture(scope="module")
def ran(setup):
    """The execs of one session, by their zeroth argument."""
    with module_lab(setup) as lab:
        lists = lab.file("lists", ascii([*WHOLE.values(), *CUT.values()]))
        run = lab.run([*PYTHON, lab.file("exec_forms.py", PROGRAM.read_text()), lists])
        assert run.status == 0 and run.receipt["complete"], run.stderr
    found = {}
    for entry in run.receipt["ran"]:
        found.setdefault(entry["argv"][0], []).append(entry)
    return found | {"output": run.stdout}


def test_arguments_are_whole_up_to_the_limit(ran):
    for name, argv in WHOLE.items():
        (entry,) = ran[name]
        assert (_exact_argv(entry), entry.get("argv_cut", False)) == (argv, False), name


def test_arguments_past_the_limit_are_marked(ran):
    for name, argv in CUT.items():
        (entry,) = ran[name]
        kept = "\0".join(argv)[:LIMIT].removesuffix("\0").split("\0")
        assert (entry["argv"], entry["argv_cut"]) == (kept, True), name


@pytest.mark.parametrize("form", ["thread", "descriptor", "folder", "memory"])
def test_each_way_to_exec_is_seen(ran, form):
    (entry,) = ran[form]
    assert (entry["argv"], entry["parent"], entry["exit_code"]) == ([form, "-c", "exit 7"], 1, 7)
    assert "shell-copy" in entry["exe"] if form == "memory" else entry["exe"] == os.path.realpath("/bin/sh")


def test_a_program_cannot_rewrite_its_recorded_arguments(ran):
    (entry,) = ran["rewriter"]
    assert "shown as: ######" in ran["output"] and "truth" not in ran["output"]
    assert entry["argv"][-1] == "truth"


@pytest.mark.guest
def test_ids_survive_the_reuse_of_pids(lab):
    """Before each round the kernel is told to hand out the same pids again, to other roles each time."""
    rounds = range(1, 13)
    child = "sh -c 'echo >child-$0; exit $(($0 + 100))' $1"
    lab.file("app/round", f"{child}; (echo >fork-$1; exit 99); echo >parent-$1; exit $1")
    client = lab.start("echo ready; while read n; do sh round $n; echo $?; done", stdin=PIPE)
    assert client.stdout.readline() == "ready\n"
    last_pid = Path("/proc/sys/kernel/ns_last_pid")
    start = int(last_pid.read_text())
    for number in rounds:
        last_pid.write_text(str(start + number % 3))
        print(number, file=client.stdin, flush=True)
        assert client.stdout.readline() == f"{number}\n"
    client.communicate(timeout=PATIENCE)

    receipt = lab.json("show", "last")
    _, *ran = receipt["ran"]
    parents, children = ran[::2], ran[1::2]
    assert receipt["complete"] and [each["id"] for each in ran] == list(range(2, 2 * len(rounds) + 2))
    assert len({each["pid"] for each in ran}) <= len(ran) // 2
    assert {each["pid"] for each in parents} & {each["pid"] for each in children}
    writers = {os.path.basename(each["path"]): each["by"] for each in receipt["changed"]}
    for number, parent, child in zip(rounds, parents, children, strict=True):
        assert (parent["argv"][-1], parent["parent"], parent["exit_code"]) == (str(number), 1, number)
        assert (child["parent"], child["exit_code"]) == (parent["id"], number + 100)
        assert writers[f"child-{number}"] == [child["id"]]
        assert writers[f"fork-{number}"] == writers[f"parent-{number}"] == [parent["id"]]


@pytest.mark.native
def test_no_secret_reaches_the_state_folder(lab):
    secret = "Zq7hunter"
    url = f"https://me:{secret}@example.org"
    # The limit falls between this password and the @ that would give it away.
    cut = " ".join(_filling("/bin/true", LIMIT + len("@example.org") + 1, url))
    lab.file("app/cut", cut)
    script = f"""
        /bin/true --token {secret} mysql -p{secret} curl -u me:{secret}; sh cut
        sh -c 'echo >{lab.outside}/refused' sh --password={secret}
        sh -c 'echo >ready; while sleep 1; do :; done' {url} >/dev/null 2>&1 &
        until [ -e ready ]; do sleep 0.01; done
    """
    flags = ("--keep", "--label", f"repo={url}", "--label", f"api-token={secret}")
    run = lab.run(["sh", "-c", script, url], *flags, env={"API_TOKEN": secret})
    assert run.status == 0, run.stderr
    session = run.receipt["session"]
    assert lab.fumehood("exec", session, "--", "/bin/true", url).status == 0

    def everything():
        files = [
            path.read_bytes().decode(errors="replace") for path in lab.state.rglob("*") if path.is_file()
        ]
        return [*files, *(lab.fumehood(command, session, "--json").stdout for command in ("show", "inspect"))]

    while_live = everything()
    assert lab.fumehood("stop", session).status == 0
    for text in (*while_live, *everything(), json.dumps(run.receipt), run.stderr):
        assert not re.findall(f".{{0,40}}{secret}", text)

    # All of them were recorded, and only the secret went.
    receipt, redacted = lab.json("show", session), url.replace(secret, REDACTED)
    assert receipt["command"][-1] == receipt["labels"]["repo"] == redacted
    assert redacted in [each["argv"][-1] for each in receipt["leftovers"]]
    assert ["/bin/true", redacted] in [each["argv"] for each in receipt["ran"]]
    assert sum(each.get("argv_cut", False) for each in receipt["ran"]) == len(receipt["denied"]) == 1
