"""Several sessions at once: telling them apart, stopping them, and the files that two of them change."""

import pytest

from tests.lab import wait_for
from tests.lifecycle.watch import assert_explained, keep, succeed

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]


def run_in(lab, held, script):
    succeed(lab, "exec", held.id, "--", "sh", "-c", script)


def overlaps(lab, session):
    found = lab.json("show", session)["overlaps"]
    return sorted((each["path"].removeprefix(f"{lab.root}/"), each["session"]) for each in found)


def test_ls_tells_them_apart_and_stop_takes_several(lab):
    api = keep(lab, "true", "--name", "api", "--profile", "ci", "--label", "team=a", "--label", "x=")
    web = keep(lab, "true", "--name", "web", "--root", lab.outside, "--label", "team=b")
    lab.run("true", "--name", "old")

    def names(*flags):
        return {each["name"] for each in lab.json("ls", *flags)}

    assert names("--state", "live") == names("--state", "kept") == names("--label", "team") == {"api", "web"}
    assert names("--state", "exited", "--state", "abandoned") == {"old"}
    assert names("--folder", ".") == names("--folder", lab.folder("app/src")) == {"api", "old"}
    assert names("--folder", lab.top) == {"api", "web", "old"}
    assert names("--profile", "ci") == names("--label", "team=a", "--label", "x=") == {"api"}
    assert names("--label", "team=a", "--label", "team=b") == set()
    assert str(lab.outside) in succeed(lab, "ls").stdout
    assert_explained(lab.fumehood("stop", "api", "wbe"), 2, "wbe")
    assert names("--state", "live") == {"api", "web"}
    told = succeed(lab, "stop", "api", web.id, "old", api.id, **lab.as_user()).stderr.splitlines()
    assert [line.split(" ", 2)[2] for line in told] == ["stopped", "stopped", "had ended"]
    api.assert_gone()
    web.assert_gone()


@pytest.mark.user("nobody", "member")
def test_a_file_that_both_change_is_on_both_receipts_and_undo_warns(lab):
    for name in ("both", "moved", "first", "second"):
        lab.file(f"app/{name}")
    lab.run("echo earlier >>first")
    chores = (
        "touch scratch; rm scratch; mkdir -p .git __pycache__; touch .git/index __pycache__/a.cpython-311.pyc"
    )
    first = keep(lab, f"echo 1 >>both; echo 1 >>moved; echo 1 >>first; cat second; {chores}", "--snapshot")
    # It comes and goes between two looks of the first.
    second = lab.run(f"echo 2 >>both; sed -i s/1/2/ moved; echo 2 >>second; {chores}", "--snapshot")
    later = second.receipt["session"]
    assert overlaps(lab, later) == [("both", first.id), ("moved", first.id)]
    assert f"session {first.id} also changed {lab.root}/both" in second.stderr
    succeed(lab, "stop", first.id)
    assert overlaps(lab, first.id) == [("both", later), ("moved", later)]
    assert "was also changed by session" in succeed(lab, "replay", first.id, "--kind", "overlap").stdout
    assert not lab.run("echo afterwards >>second").receipt["overlaps"]

    assert "warning" not in succeed(lab, "undo", first.id, "first").stderr
    warned = succeed(lab, "undo", first.id, "--dry-run").stderr
    assert f"warning: session {later} also changed {lab.root}/both" in warned
    assert (lab.root / "both").read_text() == "original\n1\n2\n"


def test_nothing_is_told_of_another_users_session(lab):
    lab.file("app/shared", mode=0o666)
    ours = keep(lab, "echo 1 >>shared")
    theirs = [lab.run("echo 2 >>shared", "--user", user) for user in ("daemon", "root")]
    succeed(lab, "stop", ours.id)
    assert (lab.root / "shared").read_text() == "original\n1\n2\n2\n"
    assert [overlaps(lab, ours.id), *(each.receipt["overlaps"] for each in theirs)] == [[], [], []]


@pytest.mark.user("nobody", "member")
def test_diff_shows_a_live_sessions_changes_so_far(lab):
    for name in ("edited", "gone", "renamed", "restored", "outsiders"):
        lab.file(f"app/{name}", f"{name}\n")
    secret = lab.file("app-old/secret", "not for the diff\n")
    held = keep(lab, "true", "--snapshot")
    assert succeed(lab, "diff", held.id).stdout == ""
    (lab.root / "outsiders").write_text("not the session's\n")
    run_in(
        lab,
        held,
        f"echo more >>edited; rm gone; mv renamed moved; echo restored >restored; ln -s {secret} link",
    )
    live = [succeed(lab, "diff", held.id, **who) for who in ({}, lab.as_user())]
    assert "+more" in live[0].stdout and "changes so far" in live[0].stderr
    assert "rename from renamed" in live[0].stdout and "not " not in live[0].stdout
    assert_explained(lab.fumehood("undo", held.id), 2, "still kept")
    succeed(lab, "stop", held.id)
    assert live[0].stdout == live[1].stdout == succeed(lab, "diff", held.id).stdout


def test_ls_counts_the_asks_that_wait(lab):
    lab.start("touch held", "--ask-command", "touch")
    wait_for(lambda: [each["asks_waiting"] for each in lab.json("ls")] == [1], "the ask to be counted")
    succeed(lab, "asks", "approve", lab.json("asks")[0]["id"])
    wait_for(lambda: [each["asks_waiting"] for each in lab.json("ls")] == [0], "the count to fall")
