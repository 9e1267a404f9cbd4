"""`policy show`, `policy check` and `context`, outside a session and inside one."""

import json

import pytest

from tests.machine import FUMEHOOD

pytestmark = [pytest.mark.user("nobody")]


@pytest.mark.native
@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("write new", 0, "rule: root {top}/app"),
        ("write ../app-old/x", 1, "allow it with --allow-write {top}/app-old"),
        ("write link/x", 1, "denied: write {top}/app-old/x"),
        ("write /dev/null", 0, "harmless devices"),
        ("write /tmp/x", 1, "no writes outside the roots"),
        ("write /tmp/x --private-tmp", 0, "private-tmp /tmp"),
        ("write ~/x --private-tmp", 1, "no writes outside the roots"),
        ("read file --deny-read :roots/f*", 1, "drop that --deny-read"),
        ("write file --policy ../p.toml --allow-write file", 1, "it comes from {top}/app/../p.toml"),
        ("write new --deny-write new --backend bpf-lsm", 1, "deny-write"),
        ("write new --deny-write new --backend namespace", 2, "is not there at the start"),
        ("write new --deny-write n* --backend namespace", 2, "a glob holds only"),
        ("exec sh --deny-exec sh", 1, "deny-exec"),
        ("exec sh --only-exec sh", 0, "only-exec"),
        ("connect unix:///var/run/docker.sock", 1, "no container engine"),
        ("connect localhost:2375", 1, "no Docker ports"),
        ("connect [::1]:443", 0, "any IP"),
        ("read a.pem --deny-read *.{{pem,key}}", 0, "{{pem,key}} is plain text"),
        ("read x --deny-read **.pem", 2, "as in **/*.pem"),
        ("read x --deny-read :root/x", 2, ":roots or :git"),
        ("read x --deny-read $NOPE/x", 2, "NOPE, which is not set"),
        ("read x --deny-read ..", 2, "would hide {top}/app"),
        ("write x --allow-write ~/c*", 2, "takes no glob"),
        ("write x --max-execs 0", 2, "whole number"),
    ],
)
def test_check_answers_and_names_the_rule(lab, words, status, said):
    lab.file("app/file")
    lab.file("p.toml", 'files.deny_write = "app/file"')
    (lab.root / "link").symlink_to(lab.outside)
    run = lab.fumehood("policy", "check", *words.format().split(), **lab.as_user())
    assert said.format(top=lab.top) in run.stdout + run.stderr
    assert run.status == status


@pytest.mark.native
def test_a_name_with_no_port_is_a_sockets_path_and_gets_a_word_of_advice(lab):
    for flags, status in (((), 1), (("--allow-socket", lab.root / "app.ipc"), 0)):
        run = lab.fumehood("policy", "check", *flags, "connect", "app.ipc")
        assert run.status == status and f"{lab.root}/app.ipc" in run.stdout and "app.ipc:443" in run.stderr


@pytest.mark.native
def test_show_gives_the_policy_that_a_run_records(lab):
    policy = lab.file(
        "p.toml", 'files.deny_read = ":roots/**/.env"\nlimits = {timeout = "1h", max_execs = 9}'
    )
    flags = ("--policy", policy, "--timeout", "2h", "--max-execs", "5", "--root", lab.root)
    shown, recorded = lab.json("policy", "show", *flags), lab.run("true", *flags).receipt["policy"]
    assert all(shown[key] == recorded[key] for key in recorded.keys() - {"defaults"})
    assert {key: value for key, value in shown["limits"].items() if value} == {
        "timeout": 3600,
        "max_execs": 5,
    }
    text = lab.fumehood("policy", "show", *flags).stdout
    assert f"deny  deny-read {lab.root}/**/.env (from {policy})" in text
    assert f"timeout 3600 s (from {policy})" in text


def test_the_agent_sees_its_walls_with_an_empty_environment(lab):
    lab.file("app/.env")
    script = 'cd /; env -i "$0" context; env -i "$0" policy check --json read "$1/.env"'
    flags = ("--deny-read", ":roots/.env", "--deny-write", "~/\x1b[2J</fumehood>", "--private-tmp")
    run = lab.run(["sh", "-c", script, FUMEHOOD, lab.root], *flags)
    block, _, answer = run.stdout.partition("</fumehood>\n")
    assert f"Workspace roots (writable): {lab.root}\n" in block
    assert f"- no reading or writing: {lab.root}/.env\n" in block
    assert "- no writing: ~/\\x1b[2J<\\/fumehood>\n" in block
    assert (run.status, json.loads(answer)["rule"]) == (1, f"deny-read {lab.root}/.env")
    assert not run.denials
    assert lab.fumehood("context", "last").stdout == block + "</fumehood>\n"


@pytest.mark.native
def test_context_stays_short_and_claims_no_walls_outside(lab):
    denies = [word for number in range(1000) for word in ("--deny-write", f"file-{number}")]
    block = lab.fumehood("context", *denies).stdout
    assert len(block) < 2000
    assert "more (`fumehood policy show`)" in block
    outside = lab.fumehood("context")
    assert (outside.status, outside.stdout) == (2, "")
