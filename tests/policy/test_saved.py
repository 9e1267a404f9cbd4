"""The user's saved policy always loads, and a project's file while it is as they trusted it."""

import os
import pty

import pytest

from tests.client.accounts import Accounts
from tests.lifecycle.watch import assert_explained
from tests.machine import FUMEHOOD
from tests.service.helpers import HostPolicy

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

OWN = "home/.config/fumehood/policy.toml"
PROJECT = "app/.fumehood.toml"


def allowing(path):
    return f"[files]\nallow_write = ['{path}']\n"


def own(lab, *arguments, **options):
    return lab.fumehood(*arguments, **lab.as_user(), **options)


def applied(lab, *flags, **options):
    """The files, and what is said of those that are left out."""
    shown = lab.json("policy", "show", *flags, **lab.as_user(), **options)
    return shown["saved"], " ".join(gap["text"] for gap in shown["gaps"])


def test_both_apply_from_a_subfolder_and_the_record_names_them(lab):
    cache, sub = lab.folder("cache"), lab.folder("app/sub")
    files = [str(lab.file(OWN, allowing(cache))), str(lab.file(PROJECT, allowing("../app-old")))]
    assert f"files.allow_write ../app-old (now {lab.outside})" in own(lab, "policy", "trust", cwd=sub).stdout
    script = f"touch {cache}/a {lab.outside}/a; echo >> {files[1]}"

    run = lab.run(script, cwd=sub)
    assert (cache / "a").exists() and (lab.outside / "a").exists()
    assert run.receipt["policy"]["saved"] == files and run.denials == {("tamper", files[1])}
    assert f"  settings  {files[0]}\n            {files[1]}\n" in run.stderr
    assert f'["Saved settings","{", ".join(files)}"]' in lab.fumehood("show", "last", "--html").stdout
    assert own(lab, "policy", "check", "write", cache / "b").status == 0
    assert str(cache) in own(lab, "context").stdout
    assert files[1] in own(lab, "policy", "show", "--root", lab.root, cwd=cache).stdout
    # Only what is named is judged.
    replay = lab.fumehood("replay", "last", "--policy", os.devnull)
    assert replay.status == 1 and f"{cache}/a" in replay.stdout

    run = lab.run(script.replace("/a ", "/b ").replace("/a;", "/b;"), "--no-saved", cwd=sub)
    assert not (cache / "b").exists() and not (lab.outside / "b").exists()
    assert run.receipt["policy"]["saved"] == [] and "  settings " not in run.stderr

    # That session changed the project's file.
    run = lab.run(f"touch {lab.outside}/c", "--quiet")
    assert not (lab.outside / "c").exists() and "untrusted-settings" in run.gaps
    assert f"{files[1]} has changed since you trusted it" in run.stderr and "policy trust" in run.stderr


def test_trust_is_of_one_content_at_one_path(lab):
    file = lab.file(PROJECT, "[exec]\ndeny = ['curl']\n")
    assert applied(lab) == (
        [],
        f"{file} is not trusted, so its rules do not apply; to review it, run `fumehood policy trust`",
    )
    assert applied(lab, "--policy", file.name) == ([], "")
    own(lab, "policy", "trust")
    assert applied(lab, cwd=lab.file("app-old/.fumehood.toml", file.read_text()).parent)[0] == []

    # What a session could leave in a subfolder displaces nothing, and is not opened.
    lab.file("app/sub/.git/HEAD")
    os.mkfifo(lab.root / "sub/.fumehood.toml")
    files, said = applied(lab, cwd=lab.root / "sub")
    assert files == [str(file)] and "sub/.fumehood.toml is not trusted" in said

    file.write_text(allowing("/srv/\\u001b[2J").replace("'", '"'))
    review = own(lab, "policy", "trust").stdout
    assert "[new]" in review and "no longer exec.deny curl" in review and "\x1b" not in review
    file.unlink()
    assert "is gone since you trusted it" in applied(lab)[1]
    assert own(lab, "policy", "trust", "--revoke").status == 0
    assert applied(lab) == ([], "")
    assert_explained(own(lab, "policy", "trust"), 2, "there is no .fumehood.toml")


def test_on_a_terminal_it_asks_first(lab):
    file = lab.file(PROJECT, allowing("~"))
    for answer, status, files in ((b"\n", 1, []), (b"y\n", 0, [str(file)])):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        # As when the review goes to a pager.
        asked = own(lab, "policy", "trust", stdin=terminal)
        assert (asked.status, "Trust it?" in asked.stderr, "take care" in asked.stdout) == (
            status,
            True,
            True,
        )
        assert applied(lab)[0] == files
        os.close(keyboard)
        os.close(terminal)


def test_xdg_config_home_takes_the_place_of_the_usual_folder(lab):
    usual, other = lab.file(OWN, "[files]\ndeny_read = ['**/.env']"), lab.file("xdg/fumehood/policy.toml", "")
    assert applied(lab, env={"XDG_CONFIG_HOME": str(lab.top / "xdg")}) == ([str(other)], "")
    files, said = applied(lab, env={"XDG_CONFIG_HOME": "../xdg"})
    assert files == [str(usual)] and "write :roots/**/.env" in said


def test_bad_settings_stop_the_start_and_name_the_way_past(lab):
    def assert_stops(*words):
        assert_explained(own(lab, "policy", "show"), 2, str(file.parent), "--no-saved", *words)

    for content in ("[files", "locked = true", "presets = ['none']", allowing("$UNSET/x")):
        file = lab.file(OWN, content)
        assert_stops()
    assert_explained(lab.run("touch ran"), 125, str(file), "--no-saved")
    assert not (lab.root / "ran").exists()
    assert lab.run("true", "--no-saved").status == 0
    assert lab.fumehood("doctor").status == 0

    file.write_text("")
    os.chown(file, 61002, 61002)
    assert_stops("belongs to another user")
    file.unlink()
    file.symlink_to("nowhere")
    assert_stops()
    (lab.home / ".config").chmod(0)
    assert_stops("may not enter")
    # A HOME that is someone else's, as after `setpriv`, is no reason to stop.
    os.chown(lab.home / ".config", 0, 0)
    assert applied(lab) == ([], "")

    project = lab.file(PROJECT, "[files]\nallow_wirte = []")
    assert_explained(
        own(lab, "policy", "trust", env={"HOME": str(lab.outside)}), 2, str(project), "allow_write"
    )
    assert not any(lab.outside.iterdir())


def test_under_sudo_they_are_the_callers_and_read_with_the_callers_rights(lab):
    file = lab.file(OWN, allowing(lab.outside))
    lab.file(PROJECT, allowing(cache := lab.folder("cache")))
    with Accounts(lab) as accounts:
        assert accounts.call("sudo", FUMEHOOD, "policy", "trust").status == 0
        assert {each.lstat().st_uid for each in lab.home.rglob("*")} == {lab.uid}
        accounts.call(FUMEHOOD, "run", "--", "touch", lab.outside / "a", cache / "a")
        assert (lab.outside / "a").exists() and (cache / "a").exists()
        os.chown(file, 0, 0)
        file.chmod(0o600)
        assert_explained(accounts.call("sudo", FUMEHOOD, "run", "--", "true"), 125, "Permission denied")


@pytest.mark.user("member")
def test_a_locked_host_binds_them(lab):
    hosts = "[network]\nonly_hosts = ['{}.test']"
    with HostPolicy(lab, {"policy.toml": "locked = true\n" + hosts.format("listed")}) as host:
        lab.serve(prefix=host.enter)
        file = lab.file(OWN, hosts.format("other"))
        line = [*host.enter, *lab.run_line(f"touch {lab.outside}/a")]
        assert_explained(lab.call(*line), 125, "is refused", str(file), "--no-saved")
        file.write_text(allowing(lab.outside))
        assert lab.call(*line).status == 0


def test_a_dropped_preset_is_said_only_when_it_is_dropped(lab):
    agent = lab.file("bin/codex", "#!/bin/sh", 0o755)

    def start(*flags, program=agent):
        run = lab.run([program], *flags)
        return "codex" in run.receipt["policy"]["presets"], "add --preset codex" in run.stderr

    assert start("--preset", "secrets") == start("--policy", os.devnull) == (False, True)
    assert start("--preset", "secrets", program="true") == (False, False)
    assert start("--policy", lab.file("mine.toml", "presets = ['codex']")) == (True, False)
    lab.file(OWN, "presets = ['secrets']")
    assert start() == (True, False)


def test_the_review_tells_rules_on_reading_that_restrict_from_those_that_allow(lab):
    lab.file(PROJECT, "[files]\nhide_home = true\nallow_read = '/srv'\n[record]\nwatch_read = '/srv/key'\n")
    allows, _, restricts = own(lab, "policy", "trust").stdout.partition("restricts")
    assert "files.allow_read" in allows
    assert "files.hide_home" in restricts and "record.watch_read" in restricts
