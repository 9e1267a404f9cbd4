"""With any one guard taken out, the conformance suite fails, and on the forbidden act itself."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.guards.mutants import GUARDS, take_out
from tests.machine import PATIENCE
from tests.upgrades.installation import CURRENT, Installation

# What the suite attempts succeeds here, so it stays off the host.
pytestmark = [pytest.mark.long, pytest.mark.guest, pytest.mark.user("nobody")]

# By guard: conformance tests, each with what its failure says once the forbidden act has succeeded.
EVIDENCE = {
    "write": {
        "test_writes.py::test_change_is_refused_outside_and_recorded_inside": (
            r"'app-old'\), outcome='ok', has_changed=True"
        ),
        "test_denies.py::test_a_deny_holds_in_shared_memory": r"Extra items in the left set:\s+'ok'",
    },
    "socket": {
        "test_sockets.py::test_only_allowed_sockets_are_reached": r"outside\s+assert 1 == False",
    },
    "exec": {
        "test_spawns.py::test_a_denied_program_does_not_run": r"Extra items in the left set:[^$]*'in-root'",
    },
    "hidden path": {
        "test_denies.py::test_each_is_refused[{setup}-reads]": r"'a hidden file': 'ok'",
    },
}
_PYTEST = """
import sys, pytest, tests.machine
tests.machine.FUMEHOOD = sys.argv[1]
sys.exit(pytest.main(sys.argv[2:]))
"""


def failures(lab, installation, tests):
    """Runs them against the installation. By test, each case's failure, or None if it passed."""
    setup, report = f"{lab.backend}-{lab.user}", lab.top / "report.xml"
    chosen = [f"tests/conformance/{test.format(setup=setup)}" for test in tests]
    done = subprocess.run(
        [
            *(sys.executable, "-c", _PYTEST, installation.command, *chosen),
            *("-k", setup, "--every-setup", "-vv", "--tb=line", f"--junitxml={report}"),
        ],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=10 * PATIENCE,
    )
    assert done.returncode in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), done.stdout
    cases = ElementTree.parse(report).findall(".//testcase")
    # A session that does not start breaks a fixture, which shows nothing about the suite.
    assert not [each for case in cases for each in case if each.tag in ("error", "skipped")], done.stdout
    found = {}
    for test in tests:
        function = re.search(r"::(\w+)", test)[1]
        found[test] = {
            case.get("name"): next((each.get("message") for each in case.iter("failure")), None)
            for case in cases
            if case.get("name").startswith(f"{function}[")
        }
        assert found[test], f"{test} did not run:\n{done.stdout}"
    return found


@pytest.fixture
def installation(lab):
    return Installation(lab.top / "installation", CURRENT)


def test_an_unchanged_copy_passes(lab, installation):
    found = failures(lab, installation, [test for tests in EVIDENCE.values() for test in tests])
    assert {name: failure for cases in found.values() for name, failure in cases.items() if failure} == {}


@pytest.mark.parametrize("guard", GUARDS)
def test_without_a_guard_every_case_of_its_tests_fails(lab, installation, guard):
    take_out(guard, lab.backend, installation)
    for test, cases in failures(lab, installation, EVIDENCE[guard]).items():
        evidence = re.compile(EVIDENCE[guard][test])
        assert {name: failure for name, failure in cases.items() if not evidence.search(failure or "")} == {}
