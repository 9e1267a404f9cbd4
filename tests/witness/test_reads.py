"""strace and opensnoop watch a build and a test suite. A log at level `all` must hold all that they saw."""

import json
import os
import re
from collections import Counter
from itertools import chain
from pathlib import Path

import pytest

from benchmarks.c_project import write_project
from tests.conformance.attempts import module_lab
from tests.machine import GUEST
from tests.witness import strace
from tests.witness.reads import Comparison, Seen
from tests.witness.snoops import host_path

pytestmark = [pytest.mark.user("nobody")]

SOURCES = 2
WORKLOAD = Path(__file__).with_name("build_and_test.sh")
# strace is quick on a host. opensnoop needs a kernel with its headers.
IN_GUEST = [pytest.mark.guest("6.1"), pytest.mark.long]
WITNESSES = [
    pytest.param("strace", marks=IN_GUEST if GUEST else []),
    pytest.param("opensnoop", marks=IN_GUEST),
]


def _name(argv):
    return os.path.basename(argv[0])


class Hearing:
    """One run of the workload."""

    def __init__(self, lab):
        self.lab = lab
        write_project(lab.root, SOURCES)
        for path in lab.root.rglob("*"):
            lab.give(path)
        lab.file("home/.netrc")
        self._command = ["sh", lab.file(WORKLOAD.name, WORKLOAD.read_text())]

    def _run(self, command, *flags):
        run = self.lab.run(command, "--record-reads", "all", *flags, timeout=1200)
        assert run.status == 0 and run.receipt["complete"], run.stderr
        (log,) = self.lab.state.glob("sessions/*/effects.jsonl")
        self.events = list(map(json.loads, log.read_bytes().splitlines()))
        self.private = run.stdout.split()[0]
        self.execs = [each for each in self.events if each["kind"] == "exec"]

    def by_strace(self):
        """It runs in the session, where pids differ from the log's. So a run is known by its arguments."""
        folder = self.lab.folder("app/trace")
        self._run(strace.traced(self._command, folder))
        runs = {tuple(each["argv"]): each["id"] for each in self.execs}
        assert len(runs) == len(self.execs)
        opens = strace.read_opens(folder)
        return [Seen(_name(each.argv), runs.get(each.argv), each.flags, each.path) for each in opens]

    def by_opensnoop(self, witnesses):
        with witnesses.watching() as testimony:
            self._run(self._command)
        runs = {(each["pid"], _name(each["argv"])): each["id"] for each in self.execs}
        times = Counter(name for _, name in runs)
        # For a child that has not called exec. It has its parent's name.
        sole_runs = {name: by for (_, name), by in runs.items() if times[name] == 1}
        return [
            Seen(name, runs.get((pid, name), sole_runs.get(name)), flags, self._resolved(path))
            for pid, name, error, flags, path in testimony.opens
            if not error and not _is_bystander(name)
        ]

    def _resolved(self, path):
        return path if path.startswith("/proc/") else os.path.realpath(host_path(self.lab, path))


def _is_bystander(name):
    """opensnoop also sees Fumehood's own processes, and the `touch` that marks the end."""
    return name == "touch" or name.startswith("fumehood")


@pytest.fixture(scope="module", params=WITNESSES)
def heard(request, setup):
    with module_lab(setup) as lab:
        hearing = Hearing(lab)
        if request.param == "strace":
            opens = hearing.by_strace()
        else:
            opens = hearing.by_opensnoop(request.getfixturevalue("witnesses"))
        yield lab, Comparison(opens, hearing.events, hearing.private)


def test_the_log_misses_no_open(heard):
    _, comparison = heard
    assert sorted(comparison.missed(comparison.events), key=str) == []


def test_each_kind_that_is_left_out_occurred(heard):
    _, comparison = heard
    left_out = comparison.left_out
    assert sorted(left_out) == [
        "O_PATH, which cannot be read",
        "a device",
        "a file without a name",
        "a folder",
        "in the private $TMPDIR",
    ]
    # The script's own two. Had gcc or the tests used that folder, their files would go unchecked.
    assert [Path(each.path).name for each in left_out["in the private $TMPDIR"]] == ["private"] * 2


def test_the_witness_saw_the_whole_workload(heard):
    lab, comparison = heard
    read = Counter((program, path) for program, _, path, purpose in comparison.wanted if purpose == "reading")
    assert read["cc1", "/usr/include/stdio.h"] == read["cc1", f"{lab.root}/include/common.h"] == SOURCES
    assert all(read["ld", f"{lab.root}/out/part_{number}.o"] for number in range(SOURCES))
    assert read["make", f"{lab.root}/Makefile"] and read["sh", f"{lab.home}/.netrc"]
    assert sum(program == "python3" and path.startswith(f"{lab.root}/") for program, path in read) > 20
    print(f"{lab.backend}: {len(comparison.compared)} opens, {len(comparison.pairs())} pairs of run and file")
    print("left out:", {reason: len(opens) for reason, opens in comparison.left_out.items()})


def test_the_log_holds_no_read_that_the_witness_did_not_see(heard):
    _, comparison = heard
    own = {each["id"] for each in comparison.events if each["kind"] == "exec" and each["argv"][0] == "strace"}
    unseen = comparison.reads().keys() - comparison.pairs()
    # The log may tell of the file in $TMPDIR, and of one without a name, which the kernel calls #INODE.
    optional = re.compile(r".*/(private|#\d+)")
    assert {(by, path) for by, path in unseen if by not in own and not optional.fullmatch(path)} == set()


def test_the_loss_of_a_read_would_be_noticed(heard):
    _, comparison = heard
    reads, pairs = comparison.reads(), sorted(comparison.pairs("reading"))
    assert comparison.missed_without(chain(*reads.values())) >= set(pairs)
    for pair in pairs[:: len(pairs) // 20]:
        assert comparison.missed_without(reads[pair]) == {pair}
