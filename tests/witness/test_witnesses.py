"""BCC's execsnoop and opensnoop watch a session, and its effect log must hold all that they saw."""

import errno
import json
import os
from collections import Counter
from pathlib import Path

import pytest

from tests.conformance.attempts import module_lab
from tests.witness.comparison import is_open, match_execs, recorded_opens
from tests.witness.snoops import host_path

# Under emulation the witnesses take minutes to compile their probes.
pytestmark = [pytest.mark.guest("6.1"), pytest.mark.user("nobody"), pytest.mark.long]

SHORT_RUNS = 200
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
WORKLOAD = Path(__file__).with_name("workload.sh")


class Hearing:
    """One run of the workload: the log's events, and the witnesses' account."""

    def __init__(self, lab, witnesses):
        script = lab.file(WORKLOAD.name, WORKLOAD.read_text())
        with witnesses.watching() as testimony:
            self.run = lab.run(["sh", script, lab.outside, SHORT_RUNS])
        assert self.run.status == 0 and self.run.receipt["complete"], self.run.stderr
        (log,) = lab.state.glob("sessions/*/effects.jsonl")
        self.lab, self.events = lab, list(map(json.loads, log.read_bytes().splitlines()))
        self.execs = testimony.execs
        writing = (each for each in testimony.opens if each.flags & WRITING)
        self.opens = [each._replace(path=self._host_path(each.path)) for each in writing]
        self.names = {number: each.name for number, each in match_execs(self.execs, self.events)[0].items()}
        self.opened = Counter((each.name, each.path) for each in self.opens if not each.error)

    def _host_path(self, path):
        """opensnoop follows no link."""
        path = host_path(self.lab, path)
        return os.path.realpath(path) if Path(path).is_relative_to(self.lab.top) else path

    def unrecorded_by_design(self):
        """Every one, as docs/reference/log.md has them."""
        private = self.run.stdout.strip()
        by_the_script = (f"{private}/private", "/dev/null", "/proc/self/oom_score_adj", "/dev/stdout")
        # git opens /dev/null as it starts, in case it was given no standard streams.
        return Counter([("sh", path) for path in by_the_script]) + Counter(
            (each.name, "/dev/null") for each in self.execs if each.name == "git"
        )

    def missed_opens(self, events):
        return self.opened - self.unrecorded_by_design() - recorded_opens(events, self.names)

    def with_each_removed(self, is_chosen):
        for index, event in enumerate(self.events):
            if is_chosen(event):
                yield event, self.events[:index] + self.events[index + 1 :]


@pytest.fixture(scope="module")
def hearing(setup, witnesses):
    with module_lab(setup) as lab:
        yield Hearing(lab, witnesses)


def test_the_log_misses_no_exec(hearing):
    assert match_execs(hearing.execs, hearing.events)[1] == []


def test_the_log_misses_no_open_for_writing(hearing):
    assert hearing.missed_opens(hearing.events) == Counter()
    assert hearing.unrecorded_by_design() <= hearing.opened


def test_each_open_that_was_refused_is_a_denial(hearing):
    failed = [each for each in hearing.opens if each.error not in (0, errno.ENOENT)]
    # Before the command starts, the session's init tries the walls with a write of its own.
    refused = [("write", each.path) for each in failed if each.name != "fumehood-init"]
    denied = [(each["denied"], each["target"]) for each in hearing.events if each["kind"] == "deny"]
    assert refused == denied == [("write", f"{hearing.lab.outside}/refused")]


def test_the_witnesses_saw_the_whole_workload(hearing):
    programs, root = Counter(each.name for each in hearing.execs), hearing.lab.root
    assert programs >= Counter(touch=SHORT_RUNS, git=8, make=1, shout=4, true=5, python3=1, setsid=1)
    assert all(hearing.opened["touch", f"{root}/short-{n + 1}"] == 1 for n in range(SHORT_RUNS))
    assert all(hearing.opened["python3", f"{root}/thread-{n // 5}-{n % 5}"] == 2 for n in range(20))
    assert sum(times for (name, _), times in hearing.opened.items() if name == "git") > 40
    print(f"{hearing.lab.backend}: {len(hearing.execs)} execs, {hearing.opened.total()} opens")


def test_the_log_holds_nothing_that_they_did_not_see(hearing):
    assert list(hearing.names.keys() ^ {each["id"] for each in hearing.run.receipt["ran"]}) == []
    assert recorded_opens(hearing.events, hearing.names) - hearing.opened == Counter()


def test_the_loss_of_any_exec_would_be_noticed(hearing):
    for removed, rest in hearing.with_each_removed(lambda event: event["kind"] == "exec"):
        assert [each.pid for each in match_execs(hearing.execs, rest)[1]] == [removed["pid"]]


def test_the_loss_of_any_open_would_be_noticed(hearing):
    for removed, rest in hearing.with_each_removed(is_open):
        assert [path for _, path in hearing.missed_opens(rest)] == [removed["path"]]
