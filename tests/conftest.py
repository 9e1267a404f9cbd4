"""Chooses the tests that this machine can run, and says what it left out.

A test that takes `lab` runs on each back end, as an ordinary user and as uid 0. Markers narrow that.
"""

import os
import time
from collections import Counter

import pytest

from tests import machine, quick
from tests.footprint import footprint
from tests.lab import Lab

BACKENDS = ("bpf-lsm", "namespace")
USERS = ("nobody", "root")
MARKERS = (
    "backend(name): only on this back end",
    "user(name): only as this user",
    "guest(*names): only in a guest, or in these; for what needs another kernel or could harm a host",
    "native: never in a guest; for what emulation makes too slow, or no kernel changes",
    "privileged: needs root and a back end, though it takes no lab",
    "long: only with --long",
    "every_setup: in each guest as both users, even without --every-setup",
)
# Emulation is too slow for every combination, so the guests share them out: each back end runs on both
# kernels, and as both users.
_SHARE = {
    "6.1": {"bpf-lsm": "nobody", "namespace": "root"},
    "6.12-systemd": {"bpf-lsm": "root"},
    "6.12-no-bpf": {"namespace": "nobody"},
}
_LEFT_OUT = pytest.StashKey[Counter]()


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the tests that tests/quick.py lists")
    parser.addoption("--long", action="store_true", help="run the long tests, and only those")
    parser.addoption("--every-setup", action="store_true", help="in a guest, each test as each user")


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.stash[_LEFT_OUT] = Counter()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.match("test_*.py"):
        return not quick.has_file(collection_path) or None
    return None


def pytest_generate_tests(metafunc):
    if "setup" in metafunc.fixturenames:
        setups = [(backend, user) for backend in BACKENDS for user in USERS]
        metafunc.parametrize("setup", setups, ids="-".join, indirect=True, scope="module")


@pytest.fixture(scope="module")
def setup(request):
    """(back end, user). A module's fixture can make one Lab of it, to try many cases in one session."""
    return request.param


@pytest.fixture
def lab(setup):
    lab = Lab(*setup)
    yield lab
    lab.close()


def _setup_of(item):
    return getattr(item, "callspec", None) and item.callspec.params.get("setup")


def _is_meant(item):
    """False for a combination that the test's own markers rule out."""
    backend, user = _setup_of(item) or (None, None)
    return all(
        actual in marker.args
        for name, actual in (("backend", backend), ("user", user))
        for marker in item.iter_markers(name)
        if actual
    )


def _is_another_guests(item):
    backend, user = _setup_of(item)
    is_wanted = any(item.get_closest_marker(name) for name in ("guest", "long", "every_setup"))
    if is_wanted or item.config.getoption("every_setup") or machine.GUEST not in _SHARE:
        return False
    if item.get_closest_marker("user"):
        # It runs in 6.1 and on the host, whose kernel is the newer one for this back end.
        return machine.GUEST == "6.12-no-bpf"
    return _SHARE[machine.GUEST].get(backend) != user


def _reason_to_leave_out(item):
    setup, guest = _setup_of(item), item.get_closest_marker("guest")
    if bool(item.get_closest_marker("long")) != item.config.getoption("long"):
        return "are on the other side of --long (`make test-long`)"
    if guest and not (machine.GUEST and (not guest.args or machine.GUEST in guest.args)):
        return "need a guest (`make test`)"
    if machine.GUEST and item.get_closest_marker("native"):
        return "run on the host alone"
    if (setup or item.get_closest_marker("privileged")) and not machine.backends():
        return "need root and a kernel that can run a session (`make test`)"
    if setup and setup[0] not in machine.backends():
        return f"need the {setup[0]} back end (`make test` runs them in another guest)"
    if setup and _is_another_guests(item):
        return "run in another guest (--every-setup runs them here too)"
    return None


def pytest_collection_modifyitems(config, items):
    if machine.STRICT and not machine.backends():
        raise pytest.UsageError("no session can run here: see `fumehood doctor`")
    if config.getoption("quick"):
        items[:] = [item for item in items if quick.has_test(item.path, item.originalname)]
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
