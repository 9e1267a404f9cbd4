"""The agents' paths and globs, respelt for a policy. A path here begins with `/`, `~` or `:roots`."""

import posixpath
import re
from typing import NamedTuple

ROOTS = ":roots"
_MAX_ALTERNATIVES = 64
_ALTERNATIVES = re.compile(r"(?<!\\)\{([^{},]*+,[^{}]*+)\}")
_ESCAPE_OR_ONE_CHARACTER = re.compile(r"\\(.)|\?|\[[!^]?\]?[^\]/]{0,255}\]")
_WILDCARD = re.compile(r"(?<!\\)[?\[]|\*")


class Place(NamedTuple):
    """A pattern as an agent reads it, beneath a folder that is taken literally."""

    folder: str
    pattern: str = ""

    @classmethod
    def parse(cls, spelling: str, base: str) -> "Place":
        """By the usual conventions: relative paths start at `base`."""
        if spelling == "~" or spelling.startswith("~/"):
            return cls("~", spelling[1:])
        return cls("/" if spelling.startswith("/") else base, spelling)

    def literal(self) -> str:
        return join(self.folder, self.pattern)

    def subtree(self) -> str | None:
        """The one file or folder that it names, unless it needs a wildcard."""
        pattern = _without_contents(self.pattern)
        return None if _WILDCARD.search(pattern) else join(self.folder, re.sub(r"\\(.)", r"\1", pattern))

    def has_alternatives(self) -> bool:
        return _ALTERNATIVES.search(self.pattern) is not None

    def globs(self) -> tuple[list[str], bool]:
        """Globs that together cover at least as much, and whether they cover no more."""
        pattern = _without_contents(self.pattern)
        spellings = _spelt_out(pattern)
        globs = [_with_stars_alone(spelling) for spelling in spellings]
        plain = [re.sub(r"\\([^*])", r"\1", spelling) for spelling in spellings]
        is_exact = globs == plain and (len(spellings) > 1 or spellings == [pattern])
        return [join(self.folder, glob) for glob in globs], is_exact


def join(folder: str, rest: str) -> str:
    path = f"{folder}/{rest}"
    top, _, beneath = path.partition("/")
    if not top:
        return posixpath.normpath("/" + beneath.lstrip("/"))
    beneath = posixpath.normpath(beneath.lstrip("/"))
    return top if beneath == "." else f"{top}/{beneath}"


def _without_contents(pattern: str) -> str:
    """In a policy, a folder stands for all beneath it."""
    names = pattern.split("/")
    while names and names[-1] in ("", "**"):
        names.pop()
    return "/".join(names)


def _spelt_out(pattern: str) -> list[str]:
    """One pattern for each alternative in `{a,b}`."""
    done: list[str] = []
    pending = [pattern]
    while pending:
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            return [pattern.partition("{")[0] + "*"]
        spelling = pending.pop(0)
        if found := _ALTERNATIVES.search(spelling):
            before, after = spelling[: found.start()], spelling[found.end() :]
            pending += (before + each + after for each in found[1].split(","))
        else:
            done.append(spelling)
    return done


def _with_stars_alone(pattern: str) -> str:
    names = []
    for name in pattern.split("/"):
        if name != "**" and "**" in name:
            # Some matchers let it span folders even within a name.
            before, _, after = name.partition("**")
            after = after.lstrip("*")
            if before or "**" in after:
                names.append(_one_name(before + "*"))
                break
            names += ["**", _one_name("*" + after)]
        else:
            names.append(name if name == "**" else _one_name(name))
    return "/".join(names)


def _one_name(name: str) -> str:
    starred = _ESCAPE_OR_ONE_CHARACTER.sub(lambda found: found[1] or "*", name)
    # In a policy, a star in brackets would be a star itself.
    return re.sub(r"(?:\[*+\*++\]*+)+", "*", starred)
