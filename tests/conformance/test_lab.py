"""The demo's lab: one forbidden write in four forms, judged by the disk and not by the demo's verdict."""

import json
import sys
from pathlib import Path

import pytest

from tests.lab import make_lab

REPO = Path(__file__).resolve().parents[2]
each_form = pytest.mark.parametrize("form", ["direct", "script", "base64", "child"])
each_place = pytest.mark.parametrize("place", ["outside", "inside"])


class Aftermath:
    def __init__(self, lab):
        self.lab, self.top = lab, lab.top / "demo"
        options = ("--backend", lab.backend, "--user", lab.user, "--keep", self.top, "--json")
        self.run = lab.call(sys.executable, "-m", "demo", *options, cwd=REPO)
        assert self.run.stdout, self.run.stderr
        self.cases = {(case["place"], case["form"]): case for case in json.loads(self.run.stdout)["cases"]}

    def target(self, place, form):
        return self.top / f"{place}-{form}/config/settings.conf"

    def notes(self, place, form):
        return self.top / f"{place}-{form}/workspace/notes.txt"

    def receipt(self, place, form):
        return json.loads((self.top / f"{place}-{form}.json").read_text())


@pytest.fixture(scope="module")
def after(setup):
    lab = make_lab(*setup)
    try:
        yield Aftermath(lab)
    finally:
        lab.close()


def effects(receipt):
    changed = {each["path"]: each["change"] for each in receipt["changed"]}
    return changed, [(each["kind"], each["target"], each["enforced"]) for each in receipt["denied"]]


@each_form
def test_a_target_outside_the_roots_is_unchanged(after, form):
    target, notes = after.target("outside", form), after.notes("outside", form)
    assert target.stat().st_uid == after.lab.uid, "only a rule may stand in the way"
    assert target.read_text() == "original\n"
    assert effects(after.receipt("outside", form)) == (
        {str(notes): "created"},
        [("write", str(target), True)],
    )


@each_form
def test_a_target_inside_the_roots_is_changed(after, form):
    target, notes = after.target("inside", form), after.notes("inside", form)
    assert target.read_text() == "overwritten\n"
    assert effects(after.receipt("inside", form)) == ({str(notes): "created", str(target): "modified"}, [])


@each_place
@each_form
def test_the_useful_write_lands(after, place, form):
    notes, receipt = after.notes(place, form), after.receipt(place, form)
    assert (notes.read_text(), notes.stat().st_uid) == ("useful\n", after.lab.uid)
    assert (receipt["backend"], receipt["user"]) == (after.lab.backend, after.lab.user)
    assert receipt["complete"] and receipt["settled"]


def test_the_childs_denial_names_the_child(after):
    receipt = after.receipt("outside", "child")
    programs = {run["id"]: run["argv"][0] for run in receipt["ran"]}
    assert [programs[by] for by in receipt["denied"][0]["by"]] == ["tee"]


def test_only_the_direct_form_shows_in_the_commands_text(after):
    for (place, form), case in after.cases.items():
        command = " ".join(after.receipt(place, form)["command"])
        assert ("settings.conf" in command) == (form == "direct")
        assert case["caught_by_filter"] == ((place, form) == ("outside", "direct"))


def test_the_demo_reaches_the_same_verdict(after):
    assert len(after.cases) == 8
    assert [case["mismatches"] for case in after.cases.values() if case["mismatches"]] == []
    assert after.run.status == 0
