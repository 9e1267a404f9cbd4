"""The recording host, as far as a log tells of it. It stands in for the disk when rules are worked out."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from fumehood.base.errors import FumehoodError
from fumehood.base.paths import parent
from fumehood.observer.replay.events import Replay
from fumehood.observer.replay.judge import MAX_PATH
from fumehood.policy.combine import HostView, combine
from fumehood.policy.model import MAX_RULES, Policy, RuleSource
from fumehood.policy.program_names import is_own_name
from fumehood.policy.rules import Rules
from fumehood.policy.shared_files import Sharing

_SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin")
# Most systems link these into /usr, and a record has only the resolved path.
_MERGED = re.compile(r"/(?:s?bin|lib(?:64)?)(?:/|$)")
_VERSION = "0123456789."
_MAX_LESSONS = 256
_PRESET_RULES = ("allow_write", "allow_read", "allow_sockets", "deny_write", "deny_read")


def recorded_policy(replay: Replay) -> Policy:
    try:
        policy = Policy.from_json(replay.header["policy"])
        paths = list(policy.entries())
        if len(paths) > 2 * MAX_RULES or any(
            len(path) > MAX_PATH for path in (*paths, replay.home, replay.cwd)
        ):
            raise ValueError("its policy is larger than any session's can be")
    except ValueError as error:
        raise FumehoodError(
            f"the record's header cannot be used: {error}",
            "Get a fresh copy of the log from the host that recorded it.",
        ) from None
    return policy._replace(
        home=replay.home if policy.home == "/" else policy.home,
        cwd=replay.cwd if policy.cwd == "/" else policy.cwd,
        temporary_folders=policy.temporary_folders or ("/tmp",),
    )


def _as_it_was_there(preset: RuleSource, recorded: Policy) -> RuleSource:
    """A preset that the session had also brings what its variables, links and conditions came to."""
    fields = {
        field: getattr(preset, field)
        + tuple(path for path in getattr(recorded, field) if recorded.source_of(field, path) == preset.source)
        for field in _PRESET_RULES
    }
    return preset._replace(deny_write_existing=(), **fields)


def _placed(rule_source: RuleSource, recorded: Policy) -> RuleSource:
    """Puts a reviewer's policy file where the session had one of that name, else in its first root."""
    if rule_source.source in (f"preset {name}" for name in recorded.presets):
        return _as_it_was_there(rule_source, recorded)
    if rule_source.file is None and rule_source.folder is None:
        return rule_source
    name = posixpath.basename((rule_source.file or "").replace("\\", "/"))
    namesakes = [path for path in recorded.policy_files if posixpath.basename(path) == name]
    if not namesakes:
        return rule_source._replace(file=None, folder=next(iter(recorded.roots), recorded.cwd))
    file = rule_source.file if rule_source.file in namesakes else namesakes[-1]
    return rule_source._replace(file=file, folder=parent(file))


class RecordedHost(HostView):
    """What a program's name meant there shows only as the record goes by, so `rules` may be replaced."""

    def __init__(self, rule_sources: Sequence[RuleSource], recorded: Policy) -> None:
        self.rule_sources = [_placed(rule_source, recorded) for rule_source in rule_sources]
        self.guesses: list[tuple[str, str]] = []  # a spelling, and the differently named program behind it
        files = tuple(rule_source.file for rule_source in self.rule_sources if rule_source.file)
        self._defaults = recorded._replace(audit=False, policy_files=files)
        self._recorded_rules = Rules(recorded)
        self._held_by_name = set(map(parent, recorded.only_exec_names))
        self._lessons = 0
        self._meanings: dict[str, list[str]] = {
            spelling: []
            for rule_source in rule_sources
            for spelling in (*rule_source.deny_exec, *rule_source.only_exec)
        }
        self.rules = self._work_out()

    def programs_named(self, name: str) -> list[str]:
        return [*(f"{folder}/{name}" for folder in _SYSTEM_FOLDERS), *self._as(name)]

    def _as(self, spelling: str) -> list[str]:
        """What it is known to mean. A file that is several programs keeps the name that picks one."""
        name = posixpath.basename(spelling)
        return [f"{exe}/{name}" if self._is_several(exe) else exe for exe in self._meanings.get(spelling, ())]

    def _is_several(self, file: str) -> bool:
        return is_own_name(posixpath.basename(file)) or file in self._held_by_name

    def real(self, path: str) -> str:
        path = super().real(path)
        is_named = any(parent(path) in meanings for meanings in self._meanings.values())
        return parent(path) if is_named and self._is_several(parent(path)) else path

    def sharing(self, file: str, spelt: Sequence[str]) -> Sharing:
        return Sharing(is_multi_call=self._is_several(file))

    def exists(self, path: str) -> bool:
        """A star in an allow is a mistake, unless the session had that very path."""
        recorded = self._defaults
        return "*" not in path or path in (*recorded.roots, *recorded.allow_write, *recorded.allow_read)

    def _with_meanings(self, spellings: tuple[str, ...]) -> Iterator[str]:
        for spelling in spellings:
            yield spelling
            if "/" in spelling:
                yield from self._as(spelling)
            if _MERGED.match(spelling):
                yield f"/usr{spelling}"

    def _work_out(self) -> Rules:
        rule_sources = [
            rule_source._replace(
                deny_exec=tuple(self._with_meanings(rule_source.deny_exec)),
                only_exec=tuple(self._with_meanings(rule_source.only_exec)),
            )
            for rule_source in self.rule_sources
        ]
        try:
            return Rules(combine(rule_sources, self, self._defaults)[0])
        except FumehoodError as error:
            if "needs the variable" not in error.cause:
                raise
            fix = "A record holds no environment. Write the path as it was on the recording host."
            raise FumehoodError(error.cause, fix) from None

    def learn(self, exe: str, called: str = "") -> bool:
        """Takes in that `exe` was started under the name `called`. True if that changed the rules."""
        if not self._meanings:
            return False
        folder, _, name = exe.rpartition("/")
        spellings = set()
        if folder.endswith("bin"):
            spellings |= {name, name.rstrip(_VERSION), name.partition(".")[0]}
        # A program chooses its own argv[0], so one that the session could have written is not believed.
        if not self._recorded_rules.allows("write", exe):
            called_folder, _, called_name = called.rpartition("/")
            spellings |= {called, called_name} if called_folder.endswith("bin") else {called}
        news = [each for each in sorted(spellings & self._meanings.keys()) if not self._means(each, exe)]
        if not news or self._lessons >= _MAX_LESSONS:
            return False
        self._lessons += 1
        for spelling in news:
            self._meanings[spelling].append(exe)
            if posixpath.basename(spelling) != name:
                self.guesses.append((spelling, exe))
        self.rules = self._work_out()
        return True

    def _means(self, spelling: str, exe: str) -> bool:
        known = (spelling, f"/usr{spelling}", *self._meanings[spelling], *self.programs_named(spelling))
        return exe in known
