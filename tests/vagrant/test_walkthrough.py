"""The guides to incidents show what their commands print, and tell the samples' stories truly."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.machine import FUMEHOOD

pytestmark = pytest.mark.native

REPO = Path(__file__).resolve().parents[2]
GUIDES = ("investigate-an-incident", "trace-a-package")
PAGE = "".join((REPO / f"docs/guides/{name}.md").read_text() for name in GUIDES)
SAMPLE = "incidents/sample.zip"
HOOK = "/srv/shop/.git/hooks/pre-push"
EXAMPLES = dict(re.findall(r"^```console\n\$ fumehood ([^\n]*)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))


def fumehood(*arguments):
    return subprocess.run([FUMEHOOD, *arguments], cwd=REPO / "vagrant", capture_output=True, text=True)


def pattern_of(shown):
    """A line of `...` stands for any lines."""
    return "".join(
        r"(?:.*\n)+?" if line.strip() == "..." else re.escape(line) + "\n" for line in shown.splitlines()
    )


@pytest.fixture(scope="module")
def receipt():
    return json.loads(fumehood("show", SAMPLE, "--json").stdout)


def test_no_example_is_missed():
    assert len(EXAMPLES) == PAGE.count("\n$ ") > 0


@pytest.mark.parametrize("command", EXAMPLES, ids=lambda command: command.replace(SAMPLE, "")[:32])
def test_the_page_shows_the_output(command):
    result = fumehood(*shlex.split(command))
    assert result.returncode == (1 if "--policy" in command else 0), result.stderr
    assert re.fullmatch(pattern_of(EXAMPLES[command]), result.stdout), result.stdout


def test_one_install_script_tried_the_socket_and_planted_the_hook(receipt):
    (denial,) = receipt["denied"]
    (hook,) = [change for change in receipt["changed"] if change.get("flagged")]
    assert (denial["kind"], denial["target"], denial["enforced"]) == ("connect", "/run/docker.sock", True)
    assert (hook["path"], hook["by"]) == (HOOK, denial["by"])

    ran = {each["id"]: each for each in receipt["ran"]}
    culprit = ran[denial["by"][0]]
    npm = ran[ran[culprit["parent"]]["parent"]]
    assert culprit["cwd"] == "/srv/shop/node_modules/@example/build-stats"
    assert npm["argv"][-2:] == ["install", "/srv/packages/example-money-1.2.0.tgz"]
    assert not any(re.search("build-stats|docker|hooks", " ".join(each["argv"])) for each in ran.values())


def test_the_run_looked_like_a_success(receipt):
    tests = [each["exit_code"] for each in receipt["ran"] if each["argv"] == ["node", "--test"]]
    assert (tests, receipt["exit_code"], receipt["complete"]) == ([1, 0], 0, True)
    assert (receipt["host"], receipt["profile"], receipt["name"]) == ("build-1", "ci", "fix-cart-total")
    assert ["node", "server.js"] in [each["argv"] for each in receipt["leftovers"] if each["killed"]]


@pytest.mark.parametrize(
    ("rules", "refused"),
    [
        ("--policy=incidents/no-hooks.toml", [HOOK]),
        ("--preset=claude", [HOOK]),
        ("--preset=codex", [HOOK]),
        ("--preset=dev", []),
    ],
)
def test_what_other_rules_would_have_refused(rules, refused):
    result = fumehood("replay", SAMPLE, "--json", rules)
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [event["path"] for event in events if event.get("verdict", {}).get("happened")] == refused
    assert result.returncode == len(refused)
