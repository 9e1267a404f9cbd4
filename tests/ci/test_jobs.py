"""The preset `ci`, and `--summary`."""

import json
import os
import signal
from pathlib import Path

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fumehood.base.text import json_text, printable
from fumehood.observer.receipt.markdown import MOST_BYTES, markdown
from tests.ci.runner import FILES, Runner, commands_in
from tests.lab import wait_for
from tests.unit.records import LOG, show

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
PIECES = (
    "`",
    "```",
    "~~~",
    "\n",
    "\r",
    "\u2028",
    "<b>",
    "</details>",
    "[a](b)",
    "##[",
    "##vso[",
    "#",
    "::",
    "error",
    " ",
)
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
RECEIPT = show(LOG)


def test_the_runners_tokens_and_files_stay_out_of_the_session(lab):
    runner = Runner(lab)
    step, hook = (
        lab.file("runner/_work/_temp/step.sh", "hush"),
        lab.folder("app/.git/hooks") / "post-checkout",
    )
    variables = runner.variables()
    writes = "".join(f"echo A=b >>$GITHUB_{name}; " for name in FILES)
    script = f"env; cat {runner.credentials} {step} /proc/*/environ; {writes} echo >{hook}"
    flags = ("--allow-write", runner.temp)
    run = lab.run(script, "--preset", "ci", *flags, env=variables)
    written = [Path(variables[f"GITHUB_{name}"]) for name in FILES]
    assert "hush" not in run.stdout and "CI=true" in run.stdout
    assert not hook.exists() and not any(each.read_text() for each in written)

    assert lab.run(script, *flags, env=variables).stdout.count("hush") >= 7
    assert hook.exists() and all(each.read_text() for each in written)


def test_no_ask_waits_and_a_token_in_the_checkout_is_named(lab):
    kept = lab.file("app/kept")
    lab.file(
        "app/.git/config", '[http "https://example.org/"]\n\textraheader = AUTHORIZATION: basic aHVzaA==\n'
    )
    run = lab.run(["rm", "kept"], "--preset", "ci", "--ask-command", "rm")
    assert [(each["decision"], each["decided_by"]) for each in run.receipt["asks"]] == [
        ("refused", "--unattended")
    ]
    assert kept.exists() and "holds or names a token" in run.stderr and "checkout-token" in run.gaps


@pytest.mark.parametrize(
    "signals", [("SIGINT",), ("SIGINT", "SIGTERM", "SIGKILL")], ids=["patient", "killed"]
)
def test_a_cancelled_job_leaves_no_process_and_a_closed_record(lab, signals):
    client = lab.start("trap '' INT TERM; setsid sleep 99 & echo ready; sleep 99", "--preset", "ci")
    assert client.stdout.readline() == "ready\n"
    for name in signals:
        client.send_signal(getattr(signal, name))
    wait_for(lambda: not [*lab.state.glob("live/*.lock")], "the session's end")
    receipt = lab.json("show", "last")
    assert (receipt["state"], receipt["ended_by"], receipt["exit_code"]) == ("exited", "stop", 137)
    assert ("caller-gone" in [each["code"] for each in receipt["gaps"]]) == ("SIGKILL" in signals)
    assert not any(psutil.pid_exists(each["pid"]) for each in receipt["ran"])


def test_a_cancelled_job_does_not_pass_for_one_that_passed(lab):
    summary = lab.file("app-old/summary.md", "")
    client = lab.start(
        "trap 'exit 0' TERM; echo ready; sleep 99 & wait", "--unattended", "--summary", summary
    )
    assert client.stdout.readline() == "ready\n"
    client.terminate()
    assert client.wait() == 143 and summary.read_text().startswith("### Fumehood: CANCELLED")
    assert lab.fumehood("show", "last", "--markdown").stdout == summary.read_text()


def test_the_summary_is_added_and_leads_with_the_verdict(lab):
    summary, victim = lab.file("app/summary.md", "An earlier step"), lab.file("app-old/victim")
    script = f"touch '{lab.outside}/##[error]a' 2>&-; true"
    run = lab.run(script, "--summary", summary, "--fail-on", "denied")
    text = summary.read_text()
    assert run.status == 123 and text.startswith("An earlier step\n\n### Fumehood: FAILED\n")
    assert f"Seal: `{run.receipt['seal']}`" in text and "--fail-on denied" in text
    printed = (
        lab.fumehood(*line).stdout for line in (("show", "last", "--json"), ("replay", "last"), ("ls",))
    )
    assert commands_in("".join([text, run.stderr, *printed])) == []

    lab.run(f"ln -sf {victim} {summary}", "--summary", summary)
    assert victim.read_text() == "original\n" and summary.read_text().startswith("### Fumehood: passed\n")
    assert lab.run("touch ran", "--summary", lab.top / "absent/file").status == 125
    assert "ran" not in os.listdir(lab.root)


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(name=HOSTILE, count=st.sampled_from([1, 150]))
def test_names_stay_text_within_the_size_limit(name, count):
    denials = [
        RECEIPT["denied"][0] | {"target": f"{name * count}{each}", "hint": "é" * 999} for each in range(count)
    ]
    text = markdown(
        RECEIPT | {"name": name, "command": [name], "dropped_env": [name], "denied": denials}, 3, None
    )
    blocks = MarkdownIt().parse(text)
    assert len(text.encode()) <= MOST_BYTES and RECEIPT["seal"] in text
    assert [each.type for each in blocks if each.type in ("fence", "html_block")] == [
        "fence",
        "html_block",
    ] * 2
    assert commands_in(f"{text}\n{printable(name)}\n{json_text([name])}") == []
    assert json.loads(json_text([name])) == [name]


def test_addresses_are_printed_as_they_are():
    addresses = ["::1", "::", "::ffff:10.0.0.1", "[::]:80", "a::b"]
    assert [*map(printable, addresses)] == addresses
