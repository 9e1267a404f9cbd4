"""From a receipt to a short policy that would have let the run through. Never looks at the paths it names."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.base.text import command_line, counted
from fumehood.observer.learn.folders import SIBLINGS, covering_folders, outermost
from fumehood.observer.learn.hosts import hazard_of, needed_hosts, refused_by_a_person, refused_host
from fumehood.observer.learn.readable import covering_reads, needed_reads
from fumehood.observer.learn.recorded_rules import from_home, own_rules
from fumehood.observer.receipt.model import DenialEntry, Receipt
from fumehood.observer.receipt.runs_later import runs_later
from fumehood.policy.hazards import ON_PATH, Hazards, program_folder
from fumehood.policy.model import MAX_RULES, Policy, RuleSource
from fumehood.policy.rules import HIDE_HOME, Action, Rules
from fumehood.policy.sources.toml_text import Withheld
from fumehood.policy.tool_habits import Program, does_without, is_passing

_MAX_NOTES = 10
_MAX_PATH = 4096
_FALLBACK = re.compile(r"^\$\{\w+:-([^}]*)\}")


class Lesson(NamedTuple):
    rule_source: RuleSource
    comments: list[str]
    withheld: list[Withheld]


def learn(receipt: Receipt, presets: Mapping[str, RuleSource]) -> Lesson:
    """`presets` are all that this version has. Raises ValueError if the receipt's policy is damaged."""
    return _Learner(receipt, presets).lesson()


def _is_plain(path: str) -> bool:
    """A record may come from anywhere, and `..` in it must not lead a rule astray."""
    is_normal = path == posixpath.normpath(path) and not path.startswith("//")
    return path.startswith("/") and is_normal and "\0" not in path and len(path) < _MAX_PATH


def _saves_another(path: str, written: set[str]) -> bool:
    """As `config.lock` or `config.tmp.42` does for `config`."""
    start = len(parent(path)) + 2
    return any(path[:cut] in written for cut in range(start, len(path)) if path[cut] in ".~")


def _is_liftable(denial: DenialEntry) -> bool:
    kind, target, rule = denial["kind"], denial["target"], denial["rule"]
    is_abstract = kind == "connect" and target.startswith("@") and "\0" not in target
    if not _is_plain(target) and not is_abstract:
        return False
    if kind == "exec":
        return rule.startswith("only-exec:")
    return kind in ("write", "connect") and rule.startswith("default:")


def _programs_by_target(receipt: Receipt) -> dict[str, list[Program]]:
    ran = {run["id"]: Program(run["exe"], run["argv"], run["cwd"]) for run in receipt["ran"]}
    return {each["target"]: [ran[by] for by in each["by"] if by in ran] for each in receipt["denied"]}


class _Learner:
    def __init__(self, receipt: Receipt, presets: Mapping[str, RuleSource]) -> None:
        self._receipt, self._presets = receipt, presets
        self._policy = Policy.from_json(receipt["policy"])
        self._targets: dict[str, set[str]] = {"write": set(), "connect": set(), "exec": set()}
        self._programs = _programs_by_target(receipt)
        for denial in filter(_is_liftable, receipt["denied"]):
            kind, target = denial["kind"], denial["target"]
            if kind != "write" or not does_without(target, next(iter(self._programs[target]), Program())):
                self._targets[kind].add(target)
        if receipt["attached"]:
            self._add_what_was_not_refused()
        self._hazards = Hazards(self._policy, dict(self._seen_hazards()))
        self._withheld: dict[tuple[str, str], str] = {}
        self._notes: list[str] = []

    def _add_what_was_not_refused(self) -> None:
        """The default policy does not apply to an attached session, and will to a run."""
        rules = Rules(self._policy)
        used: tuple[tuple[Action, Iterable[str]], ...] = (
            ("write", (each["path"] for each in self._receipt["changed"])),
            (
                "connect",
                (each["target"] for each in self._receipt["connected"] if each["protocol"] == "unix"),
            ),
        )
        for action, paths in used:
            for path in filter(_is_plain, paths):
                if not rules.allows(action, path):
                    self._targets[action].add(path)
                    self._programs.setdefault(path, [])

    def lesson(self) -> Lesson:
        policy = self._policy
        own = own_rules(policy, [self._presets[name] for name in policy.presets if name in self._presets])
        temporary = set(filter(self._is_temporary, self._targets["write"]))
        folders = self._folders(self._targets["write"] - temporary)
        learnt = own._replace(
            private_tmp=own.private_tmp or bool(temporary),
            allow_write=(*own.allow_write, *self._spelt("allow_write", folders)),
            allow_sockets=(*own.allow_sockets, *self._spelt("allow_sockets", self._sockets())),
            only_hosts=tuple(dict.fromkeys((*own.only_hosts, *self._hosts()))),
            only_exec=(*own.only_exec, *self._spelt("only_exec", sorted(self._targets["exec"]))),
        )
        if learnt.only_hosts and not learnt.network_enabled:
            self._notes.append("`enabled = false` closes the network, except for the hosts in `only_hosts`.")
        learnt = self._with_hidden_home(learnt)
        withheld = [
            Withheld(field, from_home(path, policy.home), reason)
            for (field, path), reason in sorted(self._withheld.items())
        ]
        if len(list(learnt.entries())) > MAX_RULES:
            self._notes.append(f"There are more than {MAX_RULES:,} rules here: merge some before use.")
        if withheld:
            self._notes.append("The run also used what is commented out below. Allow it only if you mean to.")
        comments = [*self._origin(), *self._still_refused(), *self._notes, *self._preset_advice(folders)]
        return Lesson(learnt, comments, withheld)

    def _with_hidden_home(self, learnt: RuleSource) -> RuleSource:
        try:
            needed = needed_reads(self._receipt, self._policy)
        except FumehoodError as error:
            self._notes.append(f"The home folder stays readable: {error.cause}.")
            return learnt
        if needed is None:
            return learnt
        secrets = {each["path"] for each in self._receipt["read"] or () if each["secret"]}
        above_secrets = {folder for path in secrets for folder in ancestors(path)}
        for path in (paths := set(filter(_is_plain, needed))).copy():
            if path in secrets or self._hazards.holds_keys(path):
                self._withhold("allow_read", path, "it holds keys or tokens")
            elif self._hazards.is_too_wide(path):
                self._withhold("allow_read", path, "it holds too much else")
            else:
                continue
            paths.remove(path)

        def is_too_wide(folder: str) -> bool:
            return folder in above_secrets or self._hazards.is_too_wide(folder)

        readable = self._spelt("allow_read", covering_reads(paths, self._policy.home, is_too_wide))
        # The costliest level was only for learning.
        level = None if learnt.record_reads == "all" else learnt.record_reads
        return learnt._replace(hide_home=True, allow_read=(*learnt.allow_read, *readable), record_reads=level)

    def _seen_hazards(self) -> Iterator[tuple[str, str]]:
        for run in self._receipt["ran"]:
            # Started by its bare name, so it was found on PATH.
            if run["argv"][:1] == [posixpath.basename(run["exe"])] and _is_plain(run["exe"]):
                yield parent(run["exe"]), ON_PATH
        caches = self._writable_by("dev")
        for path in self._targets["write"]:
            # Packages in a cache have their own bin folders and workflows, which nothing outside runs.
            if "/.cache/" in path or any(is_within(path, cache) for cache in caches):
                continue
            if folder := program_folder(path):
                # Nothing is on PATH in a tree that the run itself began, such as a virtual environment.
                if self._targets["write"].isdisjoint(ancestors(folder)):
                    yield folder, ON_PATH
            elif (git := path.find("/.git/")) > 0:
                yield (
                    path[: git + len("/.git")],
                    "another repository's hooks and config run outside the session",
                )
            elif kind := runs_later(path):
                yield path, f"it runs, or is obeyed, outside the session ({kind})"

    def _writable_by(self, preset: str) -> list[str]:
        """As it comes out where none of its variables is set."""
        entries = self._presets[preset].allow_write if preset in self._presets else ()
        plain = (_FALLBACK.sub(r"\1", entry).rstrip("/") for entry in entries)
        return [self._policy.home.rstrip("/") + entry[1:] for entry in plain if entry.startswith("~/")]

    def _is_temporary(self, path: str) -> bool:
        """A folder that was in /tmp before the run would be missing from a private one."""
        for folder in self._policy.temporary_folders or ("/tmp",):
            if is_within(path, folder) and not self._policy.private_tmp:
                top = next(each for each in lineage(path) if folder in (each, parent(each)))
                return top in self._targets["write"]
        return False

    def _folders(self, paths: set[str]) -> list[str]:
        safe: set[str] = set()
        wide: set[str] = set()
        for path in paths:
            if hazard := self._hazards.of_write(path):
                place, reason = hazard
                self._withhold("allow_write", place if place.count("/") > 1 else path, reason)
            else:
                (wide if self._hazards.is_too_wide(path) else safe).add(path)
        folders = covering_folders(safe, self._policy.home, self._hazards.is_too_wide)
        # One that was made on the way to another path is there by now, or must be made by hand.
        on_the_way = wide & {above for path in paths for above in ancestors(path)}
        on_the_way -= set(lineage(self._policy.home))
        if on_the_way:
            made = ", ".join(
                from_home(path, self._policy.home) for path in outermost(on_the_way)[:_MAX_NOTES]
            )
            self._notes.append(f"The run made {made}. Where that is missing, make it before the next run.")
        for path in wide - on_the_way:
            self._withhold_wide(path)
        return self._without_loose_files(folders, paths)

    def _without_loose_files(self, entries: list[str], paths: set[str]) -> list[str]:
        """Names that come and go in a wide folder need that folder itself."""
        known_folders = {above for path in paths for above in ancestors(path)}
        known_folders |= {each["path"] for each in self._receipt["changed"] if each["type"] == "folder"}
        loose = set(entries) - known_folders
        crowd = Counter(map(parent, loose))
        passing = {
            path
            for path in loose
            if crowd[parent(path)] >= SIBLINGS
            or _saves_another(path, paths)
            or (path in paths and self._is_passing(path))
        }
        for path in passing:
            self._withhold_wide(parent(path))
        if loose - passing:
            self._notes.append(
                "A file that is named alone can be changed in place, but not made or replaced."
            )
        return [path for path in entries if path not in passing]

    def _is_passing(self, path: str) -> bool:
        return is_passing(path) or any(each.replaces_files for each in self._programs.get(path, ()))

    def _withhold_wide(self, folder: str) -> None:
        what = "it is the whole home folder" if folder == self._policy.home else "it holds too much else"
        self._withhold("allow_write", folder, what)

    def _sockets(self) -> Iterator[str]:
        for address in sorted(self._targets["connect"]):
            if reason := self._hazards.of_socket(address, (each.name for each in self._programs[address])):
                self._withhold("allow_sockets", address, reason)
            else:
                yield address

    def _hosts(self) -> Iterator[str]:
        refused = refused_by_a_person(self._receipt)
        for host in needed_hosts(self._receipt, self._policy):
            if reason := "a person refused it" if str(host) in refused else hazard_of(host):
                self._withhold("only_hosts", str(host), reason)
            else:
                yield str(host)

    def _withhold(self, field: str, path: str, reason: str) -> None:
        self._withheld[field, path] = reason

    def _spelt(self, field: str, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            if "*" in path:
                self._withhold(field, path, "a * in an allow would be taken for a glob")
            else:
                yield from_home(path, self._policy.home)

    def _origin(self) -> Iterator[str]:
        receipt = self._receipt
        yield f"Learnt from session {receipt['session'][:40]}: {command_line(receipt['command'], 60)}"
        yield "Read it before use: it allows what that run tried, wanted or not."
        if not receipt["complete"] or not receipt["settled"]:
            why = (
                "the session has not ended"
                if receipt["state"] in ("running", "kept")
                else "events are missing"
            )
            yield f"The record is incomplete ({why}), so the run may need more than this."
        if not self._policy.audit and receipt["denied"]:
            yield "The run was not an audit, so it may have stopped early. `run --audit` shows more."
        for name in self._policy.presets:
            if name not in self._presets:
                yield f"This version has no preset '{name[:40]}', so its rules are spelt out."

    def _still_refused(self) -> Iterator[str]:
        by_rule: dict[str, list[DenialEntry]] = {}
        for denial in self._receipt["denied"]:
            if not (_is_liftable(denial) or refused_host(denial) or denial["rule"] == HIDE_HOME):
                by_rule.setdefault(denial["rule"], []).append(denial)
        for rule, (first, *others) in list(by_rule.items())[:_MAX_NOTES]:
            more = f" and {len(others):,} more" if others else ""
            target = from_home(first["target"], self._policy.home)
            yield f"Still refused, by {rule[:200]}: {first['kind'][:20]} {target[:200]}{more}"
        if len(by_rule) > _MAX_NOTES:
            yield f"Still refused: more, by {counted(len(by_rule) - _MAX_NOTES, 'other rule')}."

    def _preset_advice(self, folders: list[str]) -> Iterator[str]:
        """Only advice, since a preset allows more than this run needed."""
        for name in sorted(self._presets.keys() - set(self._policy.presets)):
            writable = self._writable_by(name)
            covered = [path for path in folders if any(is_within(path, each) for each in writable)]
            if covered:
                listed = ", ".join(from_home(path, self._policy.home) for path in covered[:SIBLINGS])
                more = f" and {len(covered) - SIBLINGS} more" if len(covered) > SIBLINGS else ""
                yield f'presets = ["{name}"] would cover {listed}{more}, among other things.'
