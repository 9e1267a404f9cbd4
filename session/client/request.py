"""What `run` was asked for, and the rules that come with it. Under sudo a request travels as JSON."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import lineage
from fumehood.linux.identity import Identity
from fumehood.observer.log import DEFAULT_CAP
from fumehood.policy.model import RuleSource
from fumehood.policy.sources import OTHER_FOLDERS, PROJECT_FILE, TRUSTED, USER_FILE
from fumehood.policy.sources.gather import gather
from fumehood.protocol.plan import Purpose
from fumehood.session.client.caller import Caller, current_folder, home_of, rights_of


class RunRequest(NamedTuple):
    command: tuple[str, ...]
    owner: Identity
    state_folder: str
    rules: RuleSource  # those of the command line
    policy_files: tuple[str, ...] = ()
    backend: str = "auto"
    name: str | None = None
    profile: str = "default"
    labels: tuple[tuple[str, str], ...] = ()
    keep: bool = False
    reuse: bool = False
    audit: bool = False
    snapshot: bool = False
    quiet: bool = False
    max_log: int = DEFAULT_CAP
    notify: str | None = None  # a shell command
    notify_secrets: bool = False
    purpose: Purpose = "session"
    with_saved: bool = False  # a trial goes without the caller's saved settings
    attached: str | None = None  # the folder of a cgroup, if no command is to be run

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "rules": self.rules.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, object]) -> "RunRequest":
        fields = {name: _with_tuples(value) for name, value in stored.items()}
        sent = cls(**fields)  # type: ignore[arg-type]
        return sent._replace(owner=Identity(*sent.owner), rules=RuleSource.from_json(stored["rules"]))


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


class GivenRules(NamedTuple):
    """Every source of rules, and what goes with the caller's saved settings."""

    sources: Sequence[RuleSource]
    implied_preset: str | None = None
    saved: tuple[str, ...] = ()  # the saved files among the sources
    saved_places: tuple[str, ...] = ()
    gaps: Sequence[Gap] = ()


def settings_folders(caller: Caller) -> tuple[str, str]:
    """The one in use, and the one that would be without XDG_CONFIG_HOME."""
    usual = os.path.join(home_of(caller.user, caller.environment), ".config")
    # By its specification, a relative value does not count.
    named = caller.environment.get("XDG_CONFIG_HOME", "")
    in_use = named if named.startswith("/") else usual
    return os.path.abspath(f"{in_use}/fumehood"), os.path.abspath(f"{usual}/fumehood")


def _saved_places(folders: Iterable[str]) -> tuple[str, ...]:
    """All that decides what a later run finds in these folders, and in those that they have noted."""
    from fumehood.enforce.resolve.link_targets import links_on

    paths = list(dict.fromkeys(folders))
    for folder in list(filter(os.path.isdir, paths)):
        with suppress(OSError), os.scandir(f"{folder}/{OTHER_FOLDERS}") as entries:
            paths += filter(os.path.isdir, sorted(os.readlink(each) for each in entries if each.is_symlink()))
    # A dotfiles manager may have made a link of any of these.
    for folder in list(filter(os.path.isdir, paths)):
        paths += filter(os.path.islink, (f"{folder}/{name}" for name in (USER_FILE, TRUSTED, OTHER_FOLDERS)))
    return tuple(dict.fromkeys(each for path in paths for each in (os.path.realpath(path), *links_on(path))))


def _project_files(caller: Caller, flags: RuleSource, policy_files: Sequence[str]) -> list[str]:
    """Where one would count, the outermost first. A session can make a `.git`, so none ends the search."""
    starts = [here := current_folder()]
    if flags.roots:
        from fumehood.policy.spelling import Anchors, expand

        anchors = Anchors(home_of(caller.user, caller.environment), here, caller.environment)
        places = (place for root in flags.roots for place in expand(root, anchors))
        starts += (os.path.realpath(os.path.join(folder, rest.lstrip("/"))) for folder, rest in places)
    files = {os.path.join(folder, PROJECT_FILE) for start in starts for folder in lineage(start)}
    return sorted(files.difference(map(os.path.abspath, policy_files)), key=lambda path: (len(path), path))


def _may_exist(path: str) -> bool:
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def gather_rules(
    caller: Caller,
    flags: RuleSource,
    policy_files: Sequence[str],
    command: Sequence[str] = (),
    *,
    of_host: Sequence[RuleSource],
    with_saved: bool,
    owner: Identity | None = None,
) -> GivenRules:
    """`owner` is given if a session is about to start."""
    from fumehood.enforce.resolve.host_defaults import account_settings

    folder, usual = settings_folders(caller)
    accounts = account_settings({caller.user.uid, (owner or caller.user).uid})
    files = _project_files(caller, flags, policy_files) if with_saved else []
    with rights_of(caller):
        places = _saved_places([folder, usual, *accounts])
        has_folder = _may_exist(folder)
        has_any = has_folder or any(map(os.path.lexists, files))
    saved: list[RuleSource] = []
    gaps: list[Gap] = []
    if with_saved and has_any:
        from fumehood.session.client.saved import read_saved

        saved, gaps = read_saved(caller, folder, files)
    if owner and has_folder and folder != usual:
        from fumehood.session.client.saved import remember

        remember(caller, folder, usual)
    names = tuple(each.source for each in saved)
    with blaming(names):
        sources, implied = gather(
            flags,
            policy_files,
            command,
            of_host=of_host,
            saved=saved,
            descriptors=caller.descriptors,
            rights=partial(rights_of, caller),
        )
    return GivenRules(sources, implied, names, places, gaps)


@contextmanager
def blaming(saved: Sequence[str]) -> Iterator[None]:
    """The rule at fault may be one that is not on the command line, so an error says where else to look."""
    try:
        yield
    except FumehoodError as error:
        if not saved:
            raise
        note = f"Your saved settings apply too ({', '.join(saved)}); --no-saved leaves them out."
        raise FumehoodError(error.cause, f"{error.fix} {note}") from None
