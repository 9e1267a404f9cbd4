"""Works out which exec rules name a file that other programs share, and what to say of each."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from fumehood.base.gaps import Gap
from fumehood.base.paths import ancestors
from fumehood.base.text import named
from fumehood.policy.program_names import is_own_name

_RUN_OTHERS = ("sh", "ash", "hush", "bash", "xargs", "find")
_MANY = 8  # a file with so many unlike names is taken to be several programs


class Sharing(NamedTuple):
    """What a host knows of a program's file."""

    links: tuple[str, ...] = ()  # the names of symlinks to it
    hard_links: tuple[str, ...] = ()  # its other names, as far as they were found
    has_hard_links: bool = False
    is_multi_call: bool = False  # by its content


class Held(NamedTuple):
    names: tuple[str, ...]  # each as FILE/NAME
    gaps: list[Gap]


# The paths that a rule's entries were spelt by, for each file that they lead to.
Spellings = dict[str, list[str]]
Survey = Callable[[str, Sequence[str]], Sharing]


def _unlike(others: Iterable[str], names: Sequence[str]) -> list[str]:
    """python and python3.11 are one program, as are sh and dash."""
    stems = [name.rstrip("0123456789.-") for name in names]
    return [
        other
        for other in others
        if not any(stem in other or other.rstrip("0123456789.-") in stem for stem in stems)
    ]


class _File:
    def __init__(self, path: str, spelt: Sequence[str], survey: Survey) -> None:
        self.path, self.sharing = path, survey(path, spelt)
        self.names = list(dict.fromkeys(map(posixpath.basename, spelt)))
        own = posixpath.basename(path)
        others = {own, *self.sharing.links, *self.sharing.hard_links}.difference(self.names)
        self.others = sorted(others, key=lambda name: (not name[:1].isalpha(), name))
        self.unlike = _unlike((each for each in self.others if each != own), self.names)
        is_known = self.sharing.is_multi_call or any(map(is_own_name, (own, *self.sharing.hard_links)))
        self.is_several = is_known or len(self.unlike) >= _MANY
        self.is_named_whole = any(map(is_own_name, self.names)) or (
            own in self.names and not self.sharing.has_hard_links and not self.sharing.is_multi_call
        )
        self.entries = [f"{path}/{name}" for name in self.names]

    def gap(self, flag: str, text: str) -> Gap:
        return Gap("shared-program", f"--{flag} {named(self.names)}: {self.path} {text}")


def for_only_exec(spellings: Spellings, survey: Survey) -> Held:
    names: list[str] = []
    gaps = []
    for path, spelt in spellings.items():
        if not spellings.keys().isdisjoint(ancestors(path)):
            continue
        if (file := _File(path, spelt, survey)).is_named_whole:
            continue
        if file.is_several:
            names += file.entries
            text = "is several programs in one file, and only a check of the name keeps the others out"
            if runners := [name for name in file.names if name in _RUN_OTHERS]:
                text += f". Its {runners[0]} may run them without an exec, which NO rule sees"
            gaps.append(file.gap("only-exec", text))
        elif file.unlike:
            text = f"is also {named(file.unlike)}, and can be made to run as any of its names"
            gaps.append(file.gap("only-exec", text))
    return Held(tuple(names), gaps)


def for_deny_exec(spellings: Spellings, survey: Survey) -> Held:
    names: list[str] = []
    gaps = []
    denied = set(map(posixpath.basename, spellings))
    for path, spelt in spellings.items():
        file = _File(path, spelt, survey)
        names += file.entries if file.sharing.has_hard_links else ()
        still_run = [each for each in file.sharing.hard_links if each not in denied]
        if still_run or (file.sharing.has_hard_links and not file.sharing.hard_links):
            links = f"the hard links {named(still_run)}" if still_run else "hard links elsewhere"
            text = f"has {links}. Those still run, unless they are called by the denied name"
            gaps.append(file.gap("deny-exec", text))
        is_shared = file.is_several or bool(file.unlike)
        if is_shared and not file.is_named_whole and posixpath.basename(path) not in file.names:
            text = (
                f"is one file with {named(file.others)}, and all of it is refused. To refuse one name "
                f"alone, use --deny-command {file.names[0]}"
            )
            gaps.append(file.gap("deny-exec", text))
    return Held(tuple(names), gaps)
