"""Random operations on files, folders, links and modes: the receipt, `undo` and `redo` against the disk."""

import json
import os
import random
import stat
from pathlib import Path

import pytest

from fumehood.base.paths import ancestors
from fumehood.base.text import exact
from tests import machine
from tests.lab import PYTHON
from tests.records.trees import tree

pytestmark = pytest.mark.user("nobody")
OPERATIONS = Path(__file__).parents[1] / "conformance/random_operations.py"


def plant(lab, seed):
    rng, top = random.Random(seed), lab.root / str(seed)
    for name in ("a/a", "a/b/a", "a/b/c", "b", "c/\udcff", "é\n"):
        lab.file(top / name, rng.randbytes(16))
    lab.folder(top / "c/a")
    os.link(top / "b", top / "a/b/b")
    os.link(top / "a/a", top / "c/c")
    (top / "d d").symlink_to("a")


def differences(one, other):
    return sorted({path for path, _ in one.items() ^ other.items()})


def wrong_on_the_receipt(changes, before, after):
    listed = set()
    for change in changes:
        path, kind = change["path"], change["change"]
        old, new = before.get(change.get("old_path", path)), after.get(path)
        listed |= {path, change.get("old_path", path)}
        is_right = {
            "created": not old and new,
            "deleted": old and not new,
            "modified": old and new and (old[0], stat.S_IFMT(old[1])) != (new[0], stat.S_IFMT(new[1])),
            "metadata": old
            and new
            and old[0] == new[0]
            and (old != new or change.get("attributes") != ["mode"]),
            "renamed": old
            and new
            and change.get("old_path") not in after
            and (change.get("modified"), change.get("replaced")) == (old[0] != new[0], path in before),
        }[kind]
        if not is_right:
            yield change
    # A folder is not listed if what lies beneath it shows that it came or went.
    holders = {folder for path in listed for folder in ancestors(path)}
    for path in differences(before, after):
        is_folder = all(stat.S_ISDIR(each[path][1]) for each in (before, after) if path in each)
        if path not in listed and not (is_folder and path in holders):
            yield f"{path} is not listed"


def try_sequences(lab, seeds):
    def walk():
        return {f"{lab.root}/{path}": facts for path, facts in tree(lab.root).items()}

    def apply(command):
        run = lab.fumehood(command, "last", "--json", **lab.as_user())
        assert [each for each in json.loads(run.stdout or "null")["paths"] if each["reason"]] == [], (
            run.stderr
        )
        assert run.status == 0
        return walk()

    for seed in seeds:
        plant(lab, seed)
    before = walk()
    run = lab.run(
        [*PYTHON, lab.file("churn.py", OPERATIONS.read_text()), lab.root, 150, "locking"], "--snapshot"
    )
    after = walk()
    assert (run.status, run.receipt["complete"], run.denials) == (0, True, set()), run.stderr
    assert len(differences(before, after)) > 3 * len(seeds)
    wrong = list(wrong_on_the_receipt(exact(run.receipt["changed"]), before, after))
    assert not wrong, "\n".join(map(ascii, wrong))
    assert differences(apply("undo"), before) == []
    assert differences(apply("redo"), after) == []
    assert differences(apply("undo"), before) == []


def test_the_receipt_equals_the_disk_and_undo_and_redo_are_exact(lab):
    try_sequences(lab, range(25 if machine.GUEST else 300))


@pytest.mark.long
@pytest.mark.native
@pytest.mark.parametrize("batch", range(20))
def test_ten_thousand_sequences(lab, batch):
    try_sequences(lab, range(1_000 + 500 * batch, 1_500 + 500 * batch))
