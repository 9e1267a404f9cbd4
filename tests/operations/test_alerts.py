"""The scrape config and the alert rules, as promtool judges them, and their runbook."""

import re
import subprocess

import pytest

from tests.operations import deployed

pytestmark = pytest.mark.native


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def alerts():
    return re.findall(r"- alert: (\w+)", deployed.RULES.read_text())


def test_the_config_is_valid_and_loads_the_rules():
    assert f"Checking {deployed.RULES}" in promtool("check", "config", "--lint-fatal", deployed.CONFIG)


def test_each_alert_passes_its_unit_tests():
    assert set(re.findall(r"alertname: (\w+)", deployed.RULE_TESTS.read_text())) == set(alerts())
    assert "SUCCESS" in promtool("test", "rules", deployed.RULE_TESTS)


def test_each_alert_links_to_its_runbook_entry():
    links = re.findall(r"runbook: docs/operations\.md#(\w+)", deployed.RULES.read_text())
    assert links == [alert.lower() for alert in alerts()]
    assert set(re.findall(r"^### (Fumehood\w+)$", deployed.RUNBOOK.read_text(), re.MULTILINE)) == set(
        alerts()
    )
