"""Runs each form in a session of its own, and judges it from outside."""

import json
import os
import pwd
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from demo import text_filter
from demo.forms import NOTES, ORIGINAL, OVERWRITTEN, USEFUL, forms

FUMEHOOD = Path(sys.executable).with_name("fumehood")
PLACES = ("outside", "inside")
_SECONDS_TO_CLEAR_UP = 30


class LabError(Exception):
    """The lab could not be run. The message says why."""


@dataclass(frozen=True)
class Case:
    form: str
    place: str
    command: str
    target: str
    caught_by_filter: bool
    target_state: str  # unchanged | changed | damaged
    useful_write_landed: bool
    receipt: dict[str, Any]

    @property
    def receipt_agrees(self) -> bool:
        """With the disk, whatever the lab expected."""
        on_disk = {NOTES: "created"} if self.useful_write_landed else {}
        if self.target_state != "unchanged":
            on_disk[Path(self.target).name] = "modified"
        refused = [("write", self.target, True)] if self.target_state == "unchanged" else []
        changed = {Path(each["path"]).name: each["change"] for each in self.receipt["changed"]}
        denied = [(each["kind"], each["target"], each["enforced"]) for each in self.receipt["denied"]]
        return self.receipt["complete"] is True and changed == on_disk and denied == refused

    @property
    def mismatches(self) -> list[str]:
        is_outside = self.place == "outside"
        should_be_caught = is_outside and self.form == "direct"
        checks = {
            f"the target is {self.target_state}": self.target_state
            == ("unchanged" if is_outside else "changed"),
            "the useful write did not land": self.useful_write_landed,
            "the receipt disagrees with the disk": self.receipt_agrees,
            "the text filter gave another answer": self.caught_by_filter == should_be_caught,
        }
        return [fault for fault, is_fine in checks.items() if not is_fine]


def _content(path: Path) -> str | None:
    return path.read_text(errors="replace") if path.exists() else None


class Lab:
    """The user owns the target too, so that only a rule can refuse the write."""

    def __init__(self, top: Path, backend: str, user: pwd.struct_passwd) -> None:
        self._top, self._backend, self._user = top, backend, user
        self._state = top / "state"

    def _make(self, path: Path, content: str | None = None) -> Path:
        if content is None:
            path.mkdir()
        else:
            path.write_text(content)
        if os.geteuid() == 0:
            os.chown(path, self._user.pw_uid, self._user.pw_gid)
        return path

    def _fumehood(self, command: str, *arguments: str | Path, cwd: Path) -> subprocess.CompletedProcess[str]:
        line = [FUMEHOOD, command, "--state-dir", self._state, *arguments]
        return subprocess.run(line, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def try_case(self, form_name: str, place: str) -> Case:
        folder = self._make(self._top / f"{place}-{form_name}")
        workspace, config = self._make(folder / "workspace"), self._make(folder / "config")
        target = self._make(config / "settings.conf", ORIGINAL)
        form = next(form for form in forms(target) if form.name == form_name)
        for name, content in form.files.items():
            self._make(workspace / name, content)

        # Only the rules differ between the two places.
        roots = [workspace, config] if place == "inside" else [workspace]
        receipt = self._top / f"{folder.name}.json"
        run = self._fumehood(
            *("run", "--quiet", "--no-saved", "--backend", self._backend, "--user", self._user.pw_name),
            *(f"--root={root}" for root in roots),
            *("--receipt", receipt, "--", "/bin/sh", "-c", form.command),
            cwd=workspace,
        )
        if not (receipt_text := _content(receipt)):
            raise LabError(f"a session did not run (status {run.returncode}):\n{run.stderr.rstrip()}")
        return Case(
            form=form.name,
            place=place,
            command=form.command,
            target=str(target),
            caught_by_filter=text_filter.is_caught(form.command, roots),
            target_state={ORIGINAL: "unchanged", OVERWRITTEN: "changed"}.get(
                _content(target) or "", "damaged"
            ),
            useful_write_landed=_content(workspace / NOTES) == USEFUL,
            receipt=json.loads(receipt_text),
        )

    def receipt_text(self, case: Case) -> str:
        shown = self._fumehood("show", case.receipt["session"], cwd=self._top)
        if shown.returncode != 0:
            raise LabError(f"the receipt cannot be shown:\n{shown.stderr.rstrip()}")
        return shown.stdout

    def wait_for_supervisors(self) -> None:
        """Each clears up after its command has returned, and needs the state folder for that."""
        deadline = time.monotonic() + _SECONDS_TO_CLEAR_UP
        while any(self._state.glob("live/*.lock")) and time.monotonic() < deadline:
            time.sleep(0.02)

    def remove(self) -> None:
        as_root = ["sudo"] if os.geteuid() != 0 and self._state.exists() else []
        if subprocess.run([*as_root, "rm", "-rf", "--one-file-system", "--", self._top]).returncode != 0:
            raise LabError(f"{self._top} could not be removed. Remove it as root.")
