"""Chooses the tests that this machine can run, and says what it left out.

A test that takes `lab` runs on each back end, as an ordinary user and as uid 0. Markers narrow that.
In tests/conformance, and where a marker asks for it, it also runs as a "member", through the service.
"""

import fcntl
import os
import time
from collections import Counter

import pytest

from tests import machine, selection
from tests.footprint import footprint
from tests.lab import Lab, make_lab

BACKENDS = ("bpf-lsm", "namespace")
USERS = ("nobody", "root", "member")
MARKERS = (
    "backend(name): only on this back end",
    "user(name): only as this user",
    "guest(*names): only in a guest, or in these; for what needs another kernel or could harm a host",
    "native: in a guest only if tests/selection.py lists it; for what is slow there, or no kernel changes",
    "privileged: needs root and a back end, though it takes no lab",
    "long: only with --long",
    "alone: on a module whose tests count what the whole machine holds, so no other may run beside it",
)
_LEFT_OUT = pytest.StashKey[Counter]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the tests of `make check`")
    parser.addoption("--long", action="store_true", help="run the long tests, and only those")
    parser.addoption("--native", action="store_true", help="in a guest, run the tests marked `native` too")
    parser.addoption(
        "--every-setup", action="store_true", help="leave no back end or user of a test to --long"
    )


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.stash[_LEFT_OUT] = Counter()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.match("test_*.py"):
        return not selection.has_file(selection.QUICK, collection_path) or None
    return None


def pytest_generate_tests(metafunc):
    if "setup" in metafunc.fixturenames:
        setups = [(backend, user) for backend in BACKENDS for user in USERS]
        metafunc.parametrize("setup", setups, ids="-".join, indirect=True, scope="module")


@pytest.fixture(scope="session", autouse=True)
def no_saved_settings(tmp_path_factory):
    """A lab has a home of its own. Any other command would load the settings of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def idle_sessions():
    """Labs that each hold a kept session. Under emulation, attaching the probes takes half of a start."""
    labs = []
    yield labs
    for lab in labs:
        lab.close()


@pytest.fixture(scope="module")
def setup(request, idle_sessions):
    """(back end, user). A module's fixture can make one Lab of it, to try many cases in one session."""
    is_wanted = machine.GUEST and request.param[0] == "bpf-lsm"
    if is_wanted and not idle_sessions and not request.node.get_closest_marker("alone"):
        idle_sessions.append(lab := Lab("bpf-lsm", "nobody"))
        assert lab.run("true", "--keep").status == 0
    return request.param


@pytest.fixture(scope="module", autouse=True)
def turn(request, tmp_path_factory, idle_sessions):
    """Workers share the machine, except with a module marked `alone`, which queues for all of it."""
    is_alone = request.node.get_closest_marker("alone")
    while is_alone and idle_sessions:
        idle_sessions.pop().close()
    if not hasattr(request.config, "workerinput"):
        yield
        return
    folder = tmp_path_factory.getbasetemp().parent
    with open(folder / "machine.lock", "w") as lock:
        with open(folder / "queue.lock", "w") as queue:
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(lock, fcntl.LOCK_EX if is_alone else fcntl.LOCK_SH)
        yield


@pytest.fixture
def lab(setup):
    lab = make_lab(*setup)
    yield lab
    lab.close()


def _setup_of(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("setup")


def _users_of(item):
    """A test's own marker counts before its module's."""
    marker = item.get_closest_marker("user")
    users = marker.args if marker else ("nobody", "root")
    is_for_any_user = not marker or users == ("nobody",)
    return (*users, "member") if is_for_any_user and item.path.parent.name == "conformance" else users


def _is_meant(item):
    """False for a combination that the test's own markers rule out."""
    if not (setup := _setup_of(item)):
        return True
    return setup[1] in _users_of(item) and all(setup[0] in each.args for each in item.iter_markers("backend"))


def _is_listed_for_this_guest(item):
    entries = selection.IN_GUESTS.get((machine.GUEST, *(_setup_of(item) or ())), ())
    return selection.has_test(entries, item)


def _is_worth_a_guests_time(item):
    """Of `make test`, for a test that takes a lab."""
    backend, user = setup = _setup_of(item)
    setups = [each[1:] for each in selection.IN_GUESTS if each[0] == machine.GUEST]
    has_one_user = any(user in each.args for each in item.iter_markers("user"))
    if marker := item.get_closest_marker("guest"):
        if has_one_user:
            return bool(marker.args) or selection.MAIN_SETUP[0] == machine.GUEST
        return setup in setups and user != "member"
    is_main = (machine.GUEST, backend) == selection.MAIN_SETUP[:2]
    is_for_user = has_one_user or user == selection.MAIN_SETUP[2]
    return is_main and is_for_user and not selection.has_test(selection.SLOW_IN_GUESTS, item)


def _is_long(item):
    if item.get_closest_marker("long"):
        return True
    is_conformance = item.path.parent.name == "conformance"
    if is_conformance and not machine.GUEST and "member" in (_setup_of(item) or ()):
        return not (item.config.getoption("every_setup") or selection.has_test(selection.FOR_A_MEMBER, item))
    is_rationed = machine.GUEST and _setup_of(item) and not item.config.getoption("every_setup")
    return bool(is_rationed) and not (_is_listed_for_this_guest(item) or _is_worth_a_guests_time(item))


def _reason_to_leave_out(item):
    setup, guest = _setup_of(item), item.get_closest_marker("guest")
    if guest and not (machine.GUEST and (not guest.args or machine.GUEST in guest.args)):
        return "need a guest (`make test`)"
    is_native = item.get_closest_marker("native") and not item.config.getoption("native")
    if machine.GUEST and is_native and not _is_listed_for_this_guest(item):
        return "run on the host alone"
    if (setup or item.get_closest_marker("privileged")) and not machine.backends():
        return "need root and a kernel that can run a session (`make test`)"
    if setup and setup[0] not in machine.backends():
        return f"need the {setup[0]} back end (`make test` runs them in another guest)"
    if _is_long(item) != item.config.getoption("long"):
        return "are on the other side of --long (`make test-long`)"
    return None


def pytest_collection_modifyitems(config, items):
    if machine.STRICT and not machine.backends():
        raise pytest.UsageError("no session can run here: see `fumehood doctor`")
    if config.getoption("quick"):
        items[:] = [item for item in items if selection.has_test(selection.QUICK, item)]
    reasons = {item: _reason_to_leave_out(item) for item in items if _is_meant(item)}
    config.stash[_LEFT_OUT].update(filter(None, reasons.values()))
    items[:] = [item for item, reason in reasons.items() if reason is None]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if machine.STRICT and report.skipped:
        report.outcome, report.longrepr = "failed", f"a skip is a failure here: {report.longrepr}"
    return report


def pytest_terminal_summary(terminalreporter, config):
    for reason, count in config.stash[_LEFT_OUT].items():
        terminalreporter.write_line(f"left out: {count} tests that {reason}")


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session):
    """Fails a run that leaves anything behind. Only under `make`, which has the machine to itself.

    Not a fixture: each worker would run that, and see the others' sessions.
    """
    if not machine.STRICT or os.geteuid() != 0 or hasattr(session.config, "workerinput"):
        return (yield)
    before = footprint()
    result = yield
    deadline = time.monotonic() + 10
    while (left := footprint() - before) and time.monotonic() < deadline:
        time.sleep(0.1)
    if left:
        session.shouldfail = f"the tests left behind: {', '.join(sorted(left))}"
        raise session.Failed(session.shouldfail)
    return result
