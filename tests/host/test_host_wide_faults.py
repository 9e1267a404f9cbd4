"""When no session can start on a host, `doctor`, `canary` and the metrics say so."""

import json
from contextlib import contextmanager

import pytest

from tests.host.private_mounts import PrivateMounts
from tests.lifecycle.watch import Metrics
from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

# Nothing that a trial would run is allowed, and only its users have the key.
STRICT = """
presets = ["dev"]
[exec]
only = ["/usr/bin/true"]
[[network.credentials]]
variable = "FHTEST_KEY"
upstream = "https://api.example.test"
base_url_variable = "FHTEST_URL"
"""


@contextmanager
def host_policy(lab, text):
    """Gives the file, and a way to run a program that finds it in /etc/fumehood."""
    upper = lab.top / "etc"
    for folder in (upper, upper / "fumehood"):
        folder.mkdir(0o755)
    (file := upper / "fumehood/policy.toml").write_text(text)
    file.chmod(0o644)
    overlay = f"mount -t overlay -o ro,lowerdir={upper}:/etc none /etc"
    with PrivateMounts(f"{overlay}; mount --bind {file.parent} /etc/fumehood") as host:
        yield file, lambda *argv, **options: lab.call(*host.enter, *argv, **options)


def gauges(lab):
    metrics = Metrics(lab, **lab.as_user())
    return metrics("enforcement_up"), metrics("host_policy_broken")


def failed_checks(run):
    report = json.loads(run.stdout)
    assert (run.status, report["ok"]) == (1, False)
    return {check["name"]: check["cause"] for check in report["checks"] if not check["ok"]}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[files]\ndeny_raed = []", "deny_raed"),
        ('[files]\ndeny_read = ["$HOEM/.ssh"]', "HOEM"),
        ('[files]\ndeny_read = ["/tmp"]', "would hide"),
    ],
    ids=["unread", "unresolved", "unworkable"],
)
def test_a_mistake_in_the_hosts_policy_shows_everywhere(lab, text, named):
    with host_policy(lab, text) as (file, call):
        assert call(*lab.run_line("true")).status == 125
        ((name, cause),) = failed_checks(call(FUMEHOOD, "doctor", "--json")).items()
        assert name == "host-policy" and named in cause and "/etc/fumehood/policy.toml" in cause
        canary = call(FUMEHOOD, "canary")
        assert (canary.status, named in canary.stderr, "passed" in canary.stdout) == (1, True, False)
        assert gauges(lab) == (0, 1)
        assert Metrics(lab)("start_failures_total") == 1

        file.write_text("")
        assert call(FUMEHOOD, "canary").status == 0
        assert gauges(lab) == (1, 0)


def test_a_run_tells_of_it_before_any_canary_but_not_of_a_users_own_mistake(lab):
    with host_policy(lab, "") as (file, call):
        assert call(*lab.run_line("true")).status == 0
        assert call(*lab.run_line("true", "--policy", lab.file("own.toml", "["))).status == 125
        assert gauges(lab) == (1, 0)
        file.chmod(0o666)
        assert call(*lab.run_line("true")).status == 125
        assert gauges(lab) == (0, 1)
        file.chmod(0o644)
        assert call(*lab.run_line("true")).status == 0
        assert gauges(lab) == (1, 0)


def test_a_strict_policy_is_no_fault_and_its_trial_leaves_nothing(lab):
    with host_policy(lab, STRICT) as (_, call):
        for command in ("doctor", "canary"):
            run = call(FUMEHOOD, command)
            assert (run.status, run.stderr) == (0, ""), run.stdout
    assert (list(lab.home.iterdir()), lab.json("ls")) == ([], [])
    assert sorted(path.name for path in lab.state.iterdir()) == ["live", "metrics", "sessions"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [("mode=777", "nobody else"), ("mode=755,size=64k", "full disk")],
    ids=["open-to-all", "full"],
)
def test_a_state_folder_that_takes_no_session_shows(lab, options, cause):
    (sessions := lab.state / "sessions").mkdir(0o755, parents=True)
    with PrivateMounts(f"mount -t tmpfs -o {options} none {sessions}") as host:
        doctor, canary = (lab.call(*host.enter, FUMEHOOD, command) for command in ("doctor", "canary"))
    assert doctor.status == 1 and doctor.stdout.endswith("mended: state-folder.\n")
    assert canary.status != 0 and cause in canary.stderr and cause in doctor.stdout
