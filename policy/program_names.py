"""Exec rules for a file that is several programs, as busybox is. The name that it is called by picks one.

The kernel judges only the file. `Policy.only_exec_names` and `deny_exec_names` narrow that by name, each
entry as FILE/NAME. They never let a file run that the kernel would refuse.
"""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from fumehood.base.paths import is_within, parent
from fumehood.policy.model import Policy
from fumehood.policy.rules import lifting_hint

WORDS_READ = 8
NOT_LISTED = "only-exec: not on the list"
NAME_NOT_LISTED = "only-exec by name: not on the list"
_CALLED_AS = " called as "
# Called by its own name, such a file runs the program that its first argument names.
_TAKES_A_NAME = r"(busybox|toybox).*|(.*[-_])?coreutils"
_OTHER_OWN_NAMES = ("rustup", "snap", "mise", "volta-shim", "ccache")


class Refusal(NamedTuple):
    target: str
    rule: str
    hint: str


def is_own_name(name: str) -> bool:
    """Of a file that is known to be several programs."""
    return name in _OTHER_OWN_NAMES or bool(re.fullmatch(_TAKES_A_NAME, name))


def names_of(entries: Iterable[str], files: Collection[str]) -> list[str]:
    return [posixpath.basename(each) for each in entries if parent(each) in files]


def held_files(policy: Policy) -> set[str]:
    return set(map(parent, (*policy.only_exec_names, *policy.deny_exec_names)))


def listed_programs(policy: Policy) -> list[str]:
    """The entries of only-exec, each with the names that it is held to."""
    return [
        f"{path} (as {' or '.join(names)})" if (names := names_of(policy.only_exec_names, [path])) else path
        for path in policy.only_exec
    ]


def with_name(policy: Policy, file: str, name: str) -> Policy | None:
    """With one more name for a file on the list. None if the file is not held by name, or has that one."""
    names = names_of(policy.only_exec_names, [file])
    if not names or name in names:
        return None
    if is_own_name(name):
        return policy._replace(only_exec_names=tuple(e for e in policy.only_exec_names if parent(e) != file))
    return policy._replace(only_exec_names=(*policy.only_exec_names, f"{file}/{name}"))


def _picked(argv: Sequence[str]) -> str:
    # A login shell's name begins with a dash.
    name = posixpath.basename(argv[0]).removeprefix("-") if argv else ""
    for word in argv[1:WORDS_READ]:
        word = word.removeprefix("--coreutils-prog=")
        if not re.fullmatch(_TAKES_A_NAME, name) or word.startswith("-"):
            break
        name = posixpath.basename(word)
    return name


def target(file: str, spelt: str, name: str) -> str:
    return spelt if posixpath.basename(spelt) == name else f"{file}{_CALLED_AS}{name}"


def call_in(target: str) -> tuple[str, str] | None:
    """The file and the name, from a refusal's target that is no plain path."""
    file, found, name = target.rpartition(_CALLED_AS)
    return (file, name) if found else None


def judge(
    policy: Policy, file: str, spelt: str, argv: Sequence[str], same: Collection[str] = ()
) -> Refusal | None:
    """For an exec of `file`, which the kernel allows, by the path `spelt`. `same` are its other paths."""
    files, own_name = {file, *same}, posixpath.basename(file)
    names = [_picked(argv)]
    # Some go by the path that they were started by, whatever argv[0] says.
    link = posixpath.basename(spelt)
    if link != own_name and not is_own_name(link) and not spelt.startswith(("/proc/", "/dev/")):
        names.append(link)
    for entry in policy.deny_exec_names:
        denied, _, name = entry.rpartition("/")
        # uutils takes `x-rm` for rm, and under a name that it does not know, its first argument.
        meant = [*names, *(argv[1:2] if names[0] != own_name else ())]
        if denied in files and any(re.fullmatch(rf"(?s)(.*[\W_])?{re.escape(name)}", each) for each in meant):
            rule = f"deny-exec {denied}"
            hint = lifting_hint(rule, policy.source_of("deny_exec", denied))
            return Refusal(target(file, spelt, name), rule, hint)
    listed = names_of(policy.only_exec_names, files)
    if not listed or any(
        is_within(file, each) and not names_of(policy.only_exec_names, [each]) for each in policy.only_exec
    ):
        return None
    if (unlisted := next((each for each in names if each not in listed), None)) is None:
        return None
    if (called := target(file, spelt, unlisted)) == spelt:
        return Refusal(spelt, NOT_LISTED, f"allow it with --only-exec {shlex.quote(spelt)}")
    hint = f"give --only-exec a link to {shlex.quote(file)} that is named {shlex.quote(unlisted)}"
    return Refusal(called, NAME_NOT_LISTED, hint)
