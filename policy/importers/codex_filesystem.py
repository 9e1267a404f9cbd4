"""Codex's access to files, where the most specific entry wins, as rules where a deny always wins."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import is_within
from fumehood.policy.importers.draft import NO_EXCEPTIONS, Deny, Draft, check_rule_count, is_too_long
from fumehood.policy.importers.paths import ROOTS, Place, join
from fumehood.policy.importers.settings_table import Table

_PROTECTED = (".git", ".codex", ".agents", ".aws")
_ACCESS = ("read", "write", "deny", "none")
_STRICTNESS = {"write": 0, "read": 1, "deny": 2}
_PRECEDENCE = {"read": 0, "write": 1, "deny": 2}  # of a profile's entries for one path
_TOKENS = {":root": "/", ":workspace_roots": ROOTS, ":project_roots": ROOTS, ":cwd": ROOTS}
_TEMPORARY = (":tmpdir", ":slash_tmp")


class _Entry(NamedTuple):
    access: str
    key: str
    is_implied: bool = False


class Filesystem:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._entries: dict[str, _Entry] = {}
        self._own: set[str] = set()  # the paths of the profile that is being read
        self._more_roots: dict[str, tuple[bool, str]] = {}

    def inherit(self, built_in: str, key: str) -> None:
        self._entries["/"] = _Entry("read", key)
        self._entries[ROOTS] = _Entry("write" if built_in == ":workspace" else "read", key)

    def inherit_everything(self, key: str) -> None:
        self.inherit(":workspace", key)
        self._entries |= {f"{ROOTS}/{name}": _Entry("write", key) for name in _PROTECTED}

    def make_read_only(self, key: str) -> None:
        for path, entry in self._entries.items():
            if entry.access == "write":
                self._entries[path] = entry._replace(access="read")
                if entry.key != "default_permissions" and path != ROOTS:
                    self._draft.narrower(f"These are not writable, because of {key}.", entry.key)

    def add_writable_folder(self, folder: str, key: str) -> None:
        self._entries[folder] = _Entry("write", key)

    def set_root(self, folder: str, is_enabled: bool, key: str) -> None:
        self._more_roots[folder] = is_enabled, key

    def read(self, table: Table) -> None:
        """Lays a profile's entries over those that it inherits."""
        self._own.clear()
        for name in table:
            if name == "glob_scan_max_depth":
                table.take(name)
                self._draft.left_out("A policy sets no depth for globs.", table.key_of(name))
            elif table.holds_table(name):
                for subpath in (scoped := table.table(name)):
                    self._read_entry(name, subpath, scoped, subpath)
            else:
                self._read_entry(name, "", table, name)

    def convert(self) -> None:
        draft = self._draft
        everywhere = self._entries.get("/", _Entry("deny", "the profile, which does not let :root be read"))
        has_full_access = everywhere.access == "write" and ROOTS not in self._entries
        entries = self._for_every_root()
        # A policy's root is writable unless it says otherwise.
        entries.setdefault(ROOTS, _Entry("write" if everywhere.access == "write" else "read", everywhere.key))
        self._convert_reads(entries, everywhere)
        if not has_full_access:
            _protect_metadata(entries, draft)
        writable = {draft.absolute(path) for path, entry in entries.items() if entry.access == "write"}
        for path, entry in entries.items():
            if entry.access != "deny":
                self._convert_writes(path, entry, not writable.isdisjoint(_lineage(draft.absolute(path))))
        is_denied = {
            "read": draft.denied_by("deny_read"),
            "write": draft.denied_by("deny_read", "deny_write", "deny_write_existing"),
        }
        for path, entry in entries.items():
            if entry.access != "deny" and is_denied[entry.access](path):
                draft.narrower(NO_EXCEPTIONS, entry.key)
            # The root's .git has become :git/.
            elif (
                entry.access == "read" and path not in ("/", f"{ROOTS}/.git") and not is_denied["write"](path)
            ):
                draft.wider(
                    "No rule denies writes to these, so they are writable where they lie within a root.",
                    entry.key,
                )

    def _convert_reads(self, entries: dict[str, _Entry], everywhere: _Entry) -> None:
        draft = self._draft
        opened = [path for path, entry in entries.items() if entry.access != "deny"]
        if everywhere.access == "deny" and not draft.hide_home(everywhere.key, "/", opened):
            draft.wider("A session reads whatever you may read, save for what is denied.", everywhere.key)
        for path, entry in entries.items():
            if entry.access == "deny" and path != "/":
                draft.deny("deny_read", _place(path), entry.key, opened)
        readable = {path: entry.key for path, entry in entries.items() if entry.access == "read"}
        # An entry above the home folder loses to the deny that hides it, in Codex too.
        draft.allow_reads(
            (_place(path).subtree(), key)
            for path, key in readable.items()
            if not (entries[path].is_implied or draft.holds_home(path))
        )
        written = {each for path in opened if path not in readable for each in _lineage(path)}
        roots = {root: key for root, (is_enabled, key) in self._more_roots.items() if is_enabled}
        needless = set(draft.allow_reads((root, key) for root, key in roots.items() if root in readable))
        for root, (is_enabled, key) in self._more_roots.items():
            if not (is_enabled and (root in written or (root in readable and key not in needless))):
                draft.left_out("Codex does not make these writable either.", key)

    def _read_entry(self, base: str, subpath: str, table: Table, name: str) -> None:
        access = (table.choice(name, _ACCESS) or "deny").replace("none", "deny")
        key = table.key_of(name)
        if base in _TOKENS or base == "~" or base.startswith(("/", "~/")):
            # `a/**` is the entry `a`, and may so replace an inherited or an implied one.
            path = re.sub(r"(?<=.)/\*\*$", "", join(_TOKENS.get(base, base), subpath))
            earlier = self._entries.get(path)
            if earlier and path in self._own and _PRECEDENCE[earlier.access] >= _PRECEDENCE[access]:
                self._draft.left_out("Another entry for the same path wins over these.", key)
            else:
                self._entries[path] = _Entry(access, key)
                self._own.add(path)
        elif base in _TEMPORARY:
            note = self._draft.narrower if access == "write" else self._draft.wider
            note("The session can write to a temporary folder of its own, and not to the host's.", key)
        elif base == ":minimal" and access == "read":
            self._draft.left_out("These need no rule: a session may read them.", key)
        else:
            note = self._draft.narrower if access == "write" else self._draft.wider
            note("Left out: this is neither an absolute path nor a token that a policy can express.", key)

    def _for_every_root(self) -> dict[str, _Entry]:
        """More roots become allows, since naming a root would turn off the default one."""
        entries = dict(self._entries)
        scoped = {path: entry for path, entry in entries.items() if path.partition("/")[0] == ROOTS}
        roots = [root for root, (is_enabled, _) in self._more_roots.items() if is_enabled]
        check_rule_count(max(len(entries), len(roots) * len(scoped)))
        if any(map(is_too_long, (*self._entries, *roots))):
            raise FumehoodError("a path in the settings is too long or too deep", "Name a folder above it.")
        named = {self._draft.absolute(path): entry for path, entry in entries.items()}
        for root in roots:
            # Without an entry for the roots, each has the access of the nearest folder that has one.
            above = (named[each] for each in _lineage(self._draft.absolute(root)) if each in named)
            nearest = next(above, named.get("/"))
            if ROOTS not in scoped and nearest and nearest.access == "write":
                entries.setdefault(root, nearest)
            for path, entry in scoped.items():
                place = join(root, path.removeprefix(ROOTS))
                entries[place] = max(
                    entries.get(place, entry), entry, key=lambda one: _STRICTNESS[one.access]
                )
        return entries

    def _convert_writes(self, path: str, entry: _Entry, is_within_writable: bool) -> None:
        draft, key, place = self._draft, entry.key, _place(path)
        field: Deny = "deny_write_existing" if entry.is_implied else "deny_write"
        if entry.access == "write":
            if not is_within(path, ROOTS) or is_within(path, f"{ROOTS}/..") or place.subtree() is None:
                draft.allow_write(place.subtree(), key)
        elif path == ROOTS:
            draft.deny("deny_write", place, key)
            draft.add("deny_write", ":git/")
            draft.wider("The root is read-only, but what the preset opens stays writable.", key)
        elif path == f"{ROOTS}/.git":
            draft.add(field, ":git/")
            draft.narrower(
                "As in Codex, .git is read-only, but no approval lifts that. To let the agent commit, drop "
                f":git/ from {field}."
            )
        elif is_within_writable:
            draft.deny(field, place, key)
        elif is_within(path, ROOTS):
            draft.left_out("These need no rule: the whole root is read-only.", key)


def _protect_metadata(entries: dict[str, _Entry], draft: Draft) -> None:
    """Codex keeps these read-only in each writable folder, unless an entry names them."""
    for path, entry in list(entries.items()):
        folder = _place(path).subtree()
        if entry.access != "write" or folder in (None, "/", "/tmp") or path.rpartition("/")[2] in _PROTECTED:
            continue
        for name in _PROTECTED:
            protected = join(path, name)
            if protected not in entries:
                entries[protected] = _Entry("read", f"{entry.key}, which protects {name}", is_implied=True)
                draft.wider(
                    "Where Codex keeps .git, .codex, .agents and .aws read-only, the policy does so only if "
                    "they exist at the start, since Codex's own sandbox must be able to make placeholders."
                )


def _place(path: str) -> Place:
    top, _, rest = path.partition("/")
    return Place(top or "/", rest if re.search(r"[*?\[]", rest) else rest.replace("\\", "\\\\"))


def _lineage(path: str) -> Iterator[str]:
    yield path
    while path != "/" and "/" in path:
        path = path.rpartition("/")[0] or "/"
        yield path
