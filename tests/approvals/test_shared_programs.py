"""Exec rules where several programs are one file, as busybox's are."""

import glob
import json
import os
import shlex
import shutil

import pytest

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


def install(lab, link, name="busybox"):
    """ls, rm and cat, in a folder that the session cannot write."""
    folder = lab.folder("bin")
    shutil.copy("/bin/busybox", folder / name)
    for each in {"ls", "rm", "cat"} - {name}:
        link(folder / name, folder / each)
    lab.file("app/f")
    return folder


def rules_of(run):
    return {each["target"]: each["rule"] for each in run.receipt["denied"]}


def replayed(lab, policy):
    done = lab.fumehood("replay", "last", "--json", "--policy", lab.file("policy.toml", policy))
    events = map(json.loads, done.stdout.splitlines())
    return {(each.get("target") or each["argv"][0], each["verdict"]["would"]) for each in events}


def test_a_listed_name_lets_no_other_run(lab):
    b = install(lab, os.symlink)
    flags = ("--only-exec", "bash", "--only-exec", b / "ls")
    script = f"""{b}/rm f; (exec -a rm {b}/ls f); {b}/busybox rm f; (exec -a busybox {b}/ls rm f)
        (exec -a -rm {b}/ls f); {b}/ls; {b}/busybox ls; {b}/cat f"""
    run = lab.run(["bash", "-c", script], *flags)
    assert run.stdout == "f\nf\n"
    assert rules_of(run) == {
        f"{b}/rm": "only-exec: not on the list",
        f"{b}/cat": "only-exec: not on the list",
        f"{b}/busybox called as rm": "only-exec by name: not on the list",
    }
    assert "shared-program" in run.gaps and "is several programs in one file" in run.stderr
    refusals = {(target, "refuse") for target in rules_of(run)}
    assert replayed(lab, f'exec.only = ["bash", "{b}/ls"]') == refusals

    hint = next(each["hint"] for each in run.receipt["denied"] if each["target"] == f"{b}/cat")
    flags += tuple(shlex.split(hint.removeprefix("allow it with")))
    assert lab.run(["bash", "-c", script], *flags).stdout == "f\nf\noriginal\n"
    checks = [lab.fumehood("policy", "check", "exec", b / name, *flags).status for name in ("cat", "rm")]
    assert checks == [0, 1]
    assert f"only-exec {b}/busybox, called as ls or cat" in lab.fumehood("policy", "show", *flags).stdout


def test_the_dynamic_loader_is_no_way_around_the_names(lab):
    loader = os.path.realpath(glob.glob("/lib/*/ld-linux*")[0])
    flags = ("--only-exec", "bash", "--only-exec", install(lab, os.symlink) / "ls")
    run = lab.run(["bash", "-c", f"{loader} /bin/bash -c 'echo loaded'; bash -c 'echo started'"], *flags)
    assert (run.stdout, run.denials) == ("started\n", {("exec", loader)})


@pytest.mark.backend("bpf-lsm")
def test_a_grant_adds_one_name(lab):
    b = install(lab, os.symlink)
    assert lab.run([b / "cat", "f"], "--only-exec", b / "ls", "--keep").stdout == ""
    assert lab.fumehood("grant", "last", "--only-exec", b / "cat").status == 0
    assert lab.fumehood("exec", "last", "--", b / "rm", "f").status == 126
    assert lab.fumehood("exec", "last", "--", b / "cat", "f").stdout == "original\n"


def test_an_audit_and_a_replay_foresee_it(lab):
    b = install(lab, os.symlink)
    run = lab.run(
        ["bash", "-c", f"{b}/ls; {b}/rm f"], "--only-exec", "bash", "--only-exec", b / "ls", "--audit"
    )
    assert not (lab.root / "f").exists()
    assert list(rules_of(run)) == [f"{b}/busybox called as rm"]
    assert (f"{b}/rm", "refuse") in replayed(lab, 'exec.only = ["bash", "ls"]')


def test_a_hard_link_does_not_run_under_a_refused_name(lab):
    b = install(lab, os.link, name="ls")
    script = f"{b}/rm f; (exec -a rm {b}/ls f); (exec -a busybox {b}/ls rm f); {b}/ls"
    for flags in (("--only-exec", "bash", "--only-exec", b / "ls"), ("--deny-exec", b / "rm")):
        run = lab.run(["bash", "-c", script], *flags)
        assert run.stdout == "f\n" and "shared-program" in run.gaps
    assert rules_of(run) == dict.fromkeys((f"{b}/rm", f"{b}/ls called as rm"), f"deny-exec {b}/rm")
    assert replayed(lab, f'exec.deny = ["{b}/rm"]') == {(target, "refuse") for target in rules_of(run)}
    assert lab.run(["bash", "-c", script], "--deny-exec", b / "cat").stdout == ""


def test_a_deny_still_refuses_the_whole_file_and_names_the_way_to_refuse_less(lab):
    b = install(lab, os.symlink)
    script = ["bash", "-c", f"{b}/rm f; {b}/busybox rm f; (exec -a rm {b}/ls f); {b}/ls"]
    run = lab.run(script, "--deny-exec", b / "rm")
    assert run.stdout == "" and "all of it is refused" in run.stderr and "--deny-command rm" in run.stderr
    assert lab.run(script, "--deny-command", "rm").stdout == "f\n"
