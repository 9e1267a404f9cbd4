"""Tells the gaps that bear on a session from those that its record shows to have had no part in it.

A gap is set aside only by a test here. So one with an unknown code bears, and so does every gap of a record
that has holes.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from fumehood.base.gaps import FIFOS_RECORDED
from fumehood.base.paths import is_within
from fumehood.base.text import named
from fumehood.observer.receipt.digest import kind_of
from fumehood.observer.receipt.items import FULL, Item, Section
from fumehood.policy.secrets import SECRET_PRESETS

if TYPE_CHECKING:
    from fumehood.observer.events import GapEntry
    from fumehood.observer.receipt.model import ChangeEntry, Receipt

# These say that something did go wrong, and not only that it could.
_GRAVE = frozenset(("deny-missed", "socket-reached", "fifo-reached", "mount-lapsed", "altered"))
# True of every such session on the host.
STANDING = (
    *("later-sockets", "abstract-sockets", "fifos"),
    *("stale-sealed-folders", "nested-namespace", "outside-pids"),
)
_SANDBOXES = ("bwrap", "unshare", "codex-linux-sandbox")
_PID_FILES = (".pid", ".pidfile", "/pid", ".pid.lock", "/SingletonLock")
# Files with such a name may hold a pid. Only their removal counts, since most list a project's packages.
_LOCKS = (".lock", "-lock", ".lck", "/lock", "/LOCK", ".swp")
_PACKAGE_LISTS = frozenset(
    f"{name}.lock"
    for name in ("Cargo", "Gemfile", "Pipfile", "bun", "composer", "deno", "flake", "poetry", "uv", "yarn")
)
_ENGINES_WORK = r"^POST /build$|/archive$"
_CODEXS_FLOCKS = "/tmp/arg0"


def _taken_locks(changes: list[ChangeEntry]) -> Iterator[str]:
    """Those that were there before the session touched them."""
    for change in changes:
        if kind_of(change) in ("modified", "overwritten") and change["path"].endswith(_PID_FILES):
            yield change["path"]
        gone = change["path"] if change["change"] == "deleted" else change.get("old_path", "")
        holds_no_pid = posixpath.basename(gone) in _PACKAGE_LISTS or _CODEXS_FLOCKS in gone
        if gone.endswith(_PID_FILES + _LOCKS) and not holds_no_pid:
            yield gone


class _Evidence:
    """A record's policy is read with care: another version may have written it."""

    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt
        self._codes = {gap["code"] for gap in receipt["gaps"]}
        sources = receipt["policy"].get("sources")
        self._of_presets = {
            str(each.get("rule")): str(each["source"]).removeprefix("preset ")
            for each in (sources if isinstance(sources, list) else ())
            if isinstance(each, dict) and str(each.get("source")).startswith("preset ")
        }
        self.is_whole = receipt["complete"] and not receipt["unknown_events"]
        self.has_missed_deny = "deny-missed" in self._codes
        self.taken_locks = [*_taken_locks(receipt["changed"])] if "outside-pids" in self._codes else []

    def _listed(self, section: str, key: str) -> list[str]:
        table = self._receipt["policy"].get(section)
        value = table.get(key) if isinstance(table, Mapping) else None
        return [str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each]

    def _by_the_user(self, flag: str, section: str, key: str) -> bool:
        return any(f"{flag} {each}" not in self._of_presets for each in self._listed(section, key))

    def _may_have_reached(self, start: str) -> bool:
        """The record cannot always tell whose socket it was, as with a datagram."""
        tools_own = (
            each for each in self._listed("files", "allow_write") if f"allow-write {each}" in self._of_presets
        )
        harmless = [
            *self._listed("sockets", "allow"),
            *self._listed("defaults", "service_sockets"),
            *self._listed("defaults", "scratch"),
            *(each["path"] for each in self._receipt["grants"] if each["action"] == "connect"),
            *tools_own,
        ]
        return any(
            each["protocol"] == "unix"
            and each["target"].startswith(start)
            and not any(is_within(each["target"], place) for place in harmless)
            for each in self._receipt["connected"]
        )

    def bears(self, gap: GapEntry) -> bool:
        receipt, codes = self._receipt, self._codes
        if not self.is_whole:
            return True
        match gap["code"]:
            case "later-sockets" | "abstract-sockets" as code:
                return (
                    "socket-reached" in codes
                    or self._by_the_user("deny-socket", "sockets", "deny")
                    or self._may_have_reached("/" if code == "later-sockets" else "@")
                )
            case "fifos":
                return "fifo-reached" in codes or not gap["text"].endswith(FIFOS_RECORDED)
            case "stale-sealed-folders":
                # What an old /run/.../resolv.conf, or a socket that is not shown, would lead to.
                return any(each["outcome"] == "failed" for each in receipt["connected"]) or any(
                    each["kind"] == "connect" for each in receipt["denied"]
                )
            case "inner-sandbox":
                names = (path for run in receipt["ran"] for path in (run["exe"], *run["argv"][:1]))
                return any(posixpath.basename(path) in _SANDBOXES for path in names)
            case "locked-but-tracked":
                runs = {run["id"] for run in receipt["ran"] if run["exe"].endswith("/git")}
                return any(not runs.isdisjoint(each["by"]) for each in receipt["denied"])
            case "lfs-hooks":
                return any(run["exe"].endswith(("/git", "/git-lfs")) for run in receipt["ran"])
            case "engine":
                return any(
                    each["outcome"] != "passed" or re.search(_ENGINES_WORK, each["request"])
                    for each in receipt["docker"]
                )
            case "container-rules":
                return any(run["container"] for run in receipt["ran"])
            case "outside-pids":
                return bool(self.taken_locks)
            case "handed-in-file":
                return any(each["rule"].startswith("none:") for each in receipt["changed"])
            case "nested-namespace":
                return self._has_denies_at_stake(self._by_the_user("deny-read", "files", "deny_read"))
            case "absent-deny" | "later-matches":
                return self._has_denies_at_stake(self._has_unrecorded_hidden_paths())
        return True

    def _has_unrecorded_hidden_paths(self) -> bool:
        """A missed deny shows for each write, but for a read only if it is a secret's."""
        recorded = () if self._receipt["reads_recorded"] == "none" else SECRET_PRESETS
        hidden = self._listed("files", "deny_read")
        return any(self._of_presets.get(f"deny-read {each}") not in recorded for each in hidden)

    def _has_denies_at_stake(self, for_reading: bool) -> bool:
        return for_reading or self.has_missed_deny or self._by_the_user("deny-write", "files", "deny_write")


def gap_sections(receipt: Receipt) -> dict[str, Section]:
    """Only the report lays out the second."""
    evidence = _Evidence(receipt)
    bearing: list[Item] = []
    idle: list[Item] = []
    for gap in receipt["gaps"]:
        item = Item(gap["code"], ": ", gap["text"], tone="bad" if gap["code"] in _GRAVE else "plain")
        if gap["code"] == "outside-pids" and (locks := evidence.taken_locks):
            item.tone, item.detail = "warn", f"removed or replaced: {named(locks)}"
        # Nearly every deny has this gap, and the record would name a miss, so it is left to `show`.
        if gap["code"] == "nested-namespace" and evidence.is_whole and not evidence.has_missed_deny:
            item.level = FULL
        (bearing if evidence.bears(gap) else idle).append(item)
    # A cut must not hide what is peculiar to this session.
    bearing.sort(key=lambda item: item.label in STANDING)
    return {"gaps": Section(bearing), "idle-gaps": Section(idle)}
