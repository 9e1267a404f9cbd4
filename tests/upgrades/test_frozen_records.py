"""What the first release left on disk reads as it did then. `freeze.py` says how the fixtures were made."""

import json
import os
import stat
import subprocess
import tomllib
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.formats import assert_kept
from tests.machine import FUMEHOOD, PATIENCE
from tests.upgrades.installation import RELEASE

pytestmark = [pytest.mark.privileged, pytest.mark.native]

FIXTURES = Path(__file__).with_name("fixtures") / RELEASE
OUTPUTS = json.loads((FIXTURES / "outputs.json").read_text())
# The records name /srv, so the command gets a /srv of its own.
_AT_SRV = 'mount --bind "$0" /srv && cd /srv/app && exec "$@"'
# A file that a session is yet to make can be allowed by its own name only once it is there.
_HINT = "allow it with --allow-write /srv/shared/file"
_CORRECTED = {_HINT: f"create the file first, then {_HINT}"}
_ENVIRONMENT = {
    "PATH": os.defpath,
    "HOME": "/srv/home",
    "LANG": "C.UTF-8",
    "FUMEHOOD_STATE_DIR": "/srv/state",
}


@pytest.fixture
def srv(tmp_path):
    subprocess.run(["tar", "-C", tmp_path, "--numeric-owner", "-xpf", FIXTURES / "srv.tar.gz"], check=True)
    for name in ("bundle.zip", "policy.toml"):
        (tmp_path / name).write_bytes((FIXTURES / name).read_bytes())
    for name in ("home/.cache", "cache", "shared", "sockets", "bin", "release"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "bin/refused").touch(0o755)
    tmp_path.chmod(0o755)
    return tmp_path


def fumehood(srv, line, status=0):
    argv = ["unshare", "--mount", "sh", "-c", _AT_SRV, srv, FUMEHOOD, *line.split()]
    done = subprocess.run(argv, env=_ENVIRONMENT, capture_output=True, timeout=PATIENCE)
    assert done.returncode == status, done.stderr
    return done.stdout.decode(errors="surrogateescape")


def both_answers(srv, line):
    then = OUTPUTS[line]["stdout"]
    for wrong, right in _CORRECTED.items():
        then = then.replace(wrong, right)
    return then, fumehood(srv, line, OUTPUTS[line]["status"])


def lines_of(*commands):
    return [line for line in OUTPUTS if line.split()[0] in commands]


@pytest.mark.parametrize("line", lines_of("show", "replay", "verify", "ls", "undo"))
def test_the_json_has_the_same_values(srv, line):
    then, now = ([json.loads(each) for each in text.split("\n") if each] for text in both_answers(srv, line))
    assert then
    assert_kept(then, now)
    if line.startswith("show"):
        assert now[0]["unknown_events"] == {}


@pytest.mark.parametrize("line", lines_of("diff"))
def test_the_patch_is_the_same(srv, line):
    then, now = both_answers(srv, line)
    assert now == then


def samples(text):
    return {
        f"{sample.name}{sorted(sample.labels.items())}": sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name != "fumehood_build_info"
    }


def test_the_counters_have_the_same_values(srv):
    assert_kept(*map(samples, both_answers(srv, "metrics")))


def test_the_policy_file_means_the_same(srv):
    (line,) = lines_of("policy")
    then, now = map(json.loads, both_answers(srv, line))
    # A preset may gain paths, and the other fields tell of the host.
    for policy in (then, now):
        of_presets = {each["rule"] for each in policy["sources"] if each["source"].startswith("preset")}
        hidden = policy["files"]["deny_read"]
        hidden[:] = [path for path in hidden if f"deny-read {path}" not in of_presets]
    for section in tomllib.loads((FIXTURES / "policy.toml").read_text()):
        assert_kept(then[section], now[section], section)


def test_a_record_can_be_exported_anew(srv):
    fumehood(srv, "export agent --output /srv/anew.zip")
    assert json.loads(fumehood(srv, "verify /srv/anew.zip --json"))["intact"]
    assert fumehood(srv, "diff /srv/anew.zip", 2) == OUTPUTS["diff /srv/bundle.zip"]["stdout"]


def tree(top):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()

    return {
        path.relative_to(top): (stat.filemode(path.lstat().st_mode), path.lstat().st_uid, content(path))
        for path in top.rglob("*")
    }


def test_undo_restores_the_tree_from_a_store_that_was_swept(srv):
    assert tree(srv / "app") != tree(srv / "app-before")
    fumehood(srv, "rm failed")
    fumehood(srv, "undo agent")
    assert tree(srv / "app") == tree(srv / "app-before")
