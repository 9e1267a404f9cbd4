"""Rules.judge for a million paths: most files share their folder's rule, which is remembered."""

from functools import lru_cache
from typing import Literal, NamedTuple

from fumehood.policy.rules import Action, Rule, Rules
from fumehood.policy.views import shown_through

MAX_PATH = 32_768  # twice what a recorder writes
_CACHED_PATHS = 2048


class Verdict(NamedTuple):
    would: Literal["refuse", "allow", "maybe"]
    rule: str
    note: str  # how to get past a refusal, or why it is in doubt
    happened: bool = True


class PathTooLongError(Exception):
    """The time of a decision grows with the square of a path's length."""


def check_length(path: str) -> None:
    if len(path) > MAX_PATH:
        raise PathTooLongError


class QuickJudge:
    def __init__(self, rules: Rules) -> None:
        self._judge = lru_cache(_CACHED_PATHS)(rules.judge)
        paths = {rule.path for rule in rules.all if not rule.glob}
        paths |= {*rules.policy.temporary_folders, *shown_through(rules.policy)}
        endings = {rule.glob[-1] for rule in rules.all if rule.glob}
        # Only at one of these names can a path's rule differ from its folder's.
        self._names = {path.rpartition("/")[2] for path in paths} | {
            pieces[0] for pieces in endings if len(pieces) == 1
        }
        self._prefixes = tuple({pieces[0] for pieces in endings if len(pieces) > 1})
        self._suffixes = tuple({pieces[-1] for pieces in endings if len(pieces) > 1})

    def judge(self, action: Action, path: str) -> Rule:
        check_length(path)
        folder, _, name = path.rpartition("/")
        is_special = name in self._names or (
            name.endswith(self._suffixes) and name.startswith(self._prefixes)
        )
        return self._judge(action, path if is_special or not folder.startswith("/") else folder)
