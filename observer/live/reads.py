"""Decides which of the reads that the probes pass on are recorded, and which are of secrets."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING

from fumehood.base.paths import is_within
from fumehood.observer.live.expected_reads import Program, is_expected
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.receipt.test_runs import is_test
from fumehood.observer.receipt.touched import Touched
from fumehood.policy.model import Policy
from fumehood.policy.secrets import Secrets
from fumehood.probes.layout import DEVICE_BYTES

if TYPE_CHECKING:
    from fumehood.observer.events import Link, Rename, SecretRead

_MOST_FOLDERS, _MOST_PROGRAMS = 20_000, 10_000
_A_HOME = r"^/(?:root|home/[^/]+)(?=/)"  # in a container
_ENCODING = sys.getfilesystemencoding()


class Reads:
    def __init__(self, policy: Policy, secrets: Secrets, paths: PathResolver, touched: Touched) -> None:
        self._secrets, self._paths, self._touched = secrets, paths, touched
        self._places = {"roots": policy.roots, "all": ("/",)}.get(policy.reads, ())
        self._home = policy.home.rstrip("/")
        self._folders: dict[bytes, str] = {}
        self._programs: dict[int, Program] = {}
        self.has_tests = False  # of a session whose roots' reads are recorded

    def note_exec(self, actor: int, parent: int, exe: str, argv: list[str], cwd: str) -> None:
        self.has_tests = self.has_tests or (bool(self._places) and is_test(argv))
        programs = self._programs
        # A program that starts others is kept, however long ago it began.
        if above := programs.pop(parent, None):
            programs[parent] = above
        programs[actor] = Program.started(exe, argv, cwd, above)
        if len(programs) > _MOST_PROGRAMS:
            del programs[next(iter(programs))]

    def program_of(self, actor: int) -> str:
        return self._programs[actor].exe if actor in self._programs else "a program"

    def _recorded_name(self, subject: bytes) -> str:
        names = (
            name for name in self._paths.names(subject) for each in self._places if is_within(name, each)
        )
        return next(names, "")

    def plain_path(self, subject: bytes) -> str:
        """Empty if the level leaves it out, or the host shows it nowhere."""
        holder, _, name = subject.rpartition(b"/")
        if (folder := self._folders.get(holder)) is None:
            if len(self._folders) > _MOST_FOLDERS:
                self._folders.clear()
            # The slash may be a byte of the device's number.
            found = self._recorded_name(holder) if len(holder) >= DEVICE_BYTES else ""
            folder = self._folders[holder] = found and found.rstrip("/") + "/"
        # A file may be mounted by itself, in a place where its folder is not.
        return folder + name.decode(_ENCODING, "surrogateescape") if folder else self._recorded_name(subject)

    def _event(self, time: str, actor: int, path: str, origin: str) -> SecretRead:
        program = self._programs.get(actor)
        # A secret that the session made is not the user's, unless it has taken the place of one.
        is_own = self._touched.is_new(path)
        expected = is_own or bool(program and is_expected(program, path, origin, self._touched.is_unchanged))
        return {
            "kind": "secret_read",
            "time": time,
            "by": actor,
            "path": path,
            "named_as": origin,
            "expected": expected,
        }

    def of_secret(self, time: str, actor: int, subject: bytes) -> SecretRead | None:
        for path in self._paths.names(subject):
            if origin := self._secrets.origin(path):
                return self._event(time, actor, path, origin)
        if layer := self._paths.in_layer(subject):
            container, path = layer
            if origin := self._secrets.origin(re.sub(_A_HOME, lambda _: self._home, path)):
                return {**self._event(time, actor, path, origin), "path": f"{container[:12]}:{path}"}
        return None

    def sheds_secrecy(self, old_path: str, path: str) -> str | None:
        """The secret's origin, if it or a folder above gets a name by which no later open would show."""
        origin = self._secrets.origin(old_path) or self._secrets.holders.get(old_path)
        return None if not origin or self._secrets.origin(path) else origin

    def of_new_name(self, event: Link | Rename) -> SecretRead | None:
        """Ask before `touched` hears of it."""
        if not (origin := self.sheds_secrecy(event["old_path"], event["path"])):
            return None
        return {
            **self._event(event["time"], event["by"], event["old_path"], origin),
            "new_name": event["path"],
        }
