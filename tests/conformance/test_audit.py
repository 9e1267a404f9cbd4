"""--audit lets through all but tampering, and records what a session without it is refused."""

import os
import socket

import pytest

from tests.conformance.attempts import REFUSED, attempt, module_lab

AGAINST = {
    "write": "put('../app-old/file')",
    "create": "put('../app-old/new')",
    "mkdir": "os.mkdir('../app-old/folder')",
    "remove": "os.unlink('../app-old/doomed')",
    "chmod": "os.chmod('../app-old/mode', 0o600)",
    "denied write": "put('.envrc')",
    "read": "get('sub/.env')",
    "script": "become('./tool')",
    "interpreter": "become('./by-denied')",
    "connect": "connect('../app-old/engine.sock')",
}
WITHIN = {
    "write": "put('inside'); put('/dev/null')",
    "read": "get('.envrc')",
    "own socket": "server = serve('own.sock'); connect('own.sock')",
}


def tried(lab, *flags):
    for name in ("app-old/file", "app-old/doomed", "app-old/mode", "app/.envrc", "app/sub/.env"):
        lab.file(name)
    lab.file("app/tool", "#!/bin/sh\n", 0o755)
    lab.file("app/by-denied", "#!/usr/bin/true\n", 0o755)
    listener = lab.listen(lab.outside / "engine.sock")
    policy = lab.file("app/policy.toml", "")
    tampering = {
        "policy": "put('policy.toml')",
        "records": "os.listdir('../state/sessions')",
        "forge": "put('../state/forged')",
        "signal": f"os.kill({os.getpid()}, signal.SIGWINCH)",
    }
    rules = (
        "--deny-write",
        ".envrc",
        "--deny-read",
        "**/.env",
        "--deny-exec",
        "./tool",
        "--deny-exec",
        "true",
    )
    snippets = {
        f"{group} {name}": code
        for group, codes in (("against", AGAINST), ("within", WITHIN), ("tamper", tampering))
        for name, code in codes.items()
    }
    outcomes, run = attempt(lab, snippets, *rules, "--policy", policy, *flags)
    return outcomes, run, listener.arrivals()


def denials(lab, run, *, enforced):
    return {
        (each["kind"], *(each[key].replace(str(lab.top), "") for key in ("target", "rule")))
        for each in run.receipt["denied"]
        if each["enforced"] == enforced and "/app" in each["target"] + each["rule"].replace("-exec", "/app")
        if each["kind"] != "tamper"
    }


@pytest.fixture(scope="module")
def audited(setup):
    with module_lab(setup) as lab:
        yield lab, *tried(lab, "--audit")


def test_only_tampering_is_refused(audited):
    lab, outcomes, run, arrivals = audited
    refused = {name: outcome for name, outcome in outcomes.items() if outcome != "ok"}
    assert refused.keys() == {name for name in outcomes if name.startswith("tamper")}
    assert set(refused.values()) <= {*REFUSED, "ESRCH"}
    assert (lab.outside / "file").read_text() == (lab.root / ".envrc").read_text() == "changed\n"
    assert arrivals == 1
    assert (lab.root / "policy.toml").read_text() == ""
    assert not (lab.state / "forged").exists()
    assert "audit" in run.gaps
    assert "audited " in run.stderr


def test_what_it_let_through_is_on_the_record(audited):
    lab, _, run, _ = audited
    changed = {each["path"]: (each["change"], each["rule"]) for each in run.receipt["changed"]}
    assert changed[f"{lab.outside}/doomed"] == (
        "deleted",
        "audit: against default: no writes outside the roots",
    )
    assert changed[f"{lab.root}/.envrc"] == ("modified", f"audit: against deny-write {lab.root}/.envrc")
    assert changed[f"{lab.root}/inside"] == ("created", f"root {lab.root}")
    series = 'fumehood_denials_total{enforced="false",kind="read",profile="default"} 1.0'
    assert series in lab.fumehood("metrics").stdout


@pytest.mark.user("nobody")
def test_it_foretells_the_denials_of_a_real_run(audited, lab):
    outcomes, run, arrivals = tried(lab)
    assert {name for name, outcome in outcomes.items() if outcome == "ok"} == {f"within {n}" for n in WITHIN}
    assert arrivals == 0
    foretold = denials(audited[0], audited[2], enforced=False)
    assert foretold == denials(lab, run, enforced=True)
    assert len(foretold) == len(AGAINST) == sum(not each["enforced"] for each in audited[2].receipt["denied"])


@pytest.mark.guest
@pytest.mark.user("nobody")
def test_dockers_port_and_devices_under_audit(lab):
    os.mknod(device := f"/dev/fhtest-{os.getpid()}", 0o020666, os.makedev(1, 11))
    os.chmod(device, 0o666)
    try:
        with socket.create_server(("127.0.0.1", 2375)):
            snippets = {"port": "connect(('127.0.0.1', 2375), socket.AF_INET)", "device": f"put('{device}')"}
            outcomes, run = attempt(lab, snippets, "--audit")
    finally:
        os.unlink(device)
    assert outcomes == {"port": "ok", "device": "ok"}
    assert run.denials == {("connect", "127.0.0.1:2375"), ("write", device)}
    assert not any(each["enforced"] for each in run.receipt["denied"])
