"""What the beginning of a rule's path stands for: `~`, `$NAME`, `:roots`, `:git`, or the source's folder."""

import re
from collections.abc import Mapping

from fumehood.base.errors import FumehoodError

_MAX_PATH_BYTES = 4095
_VARIABLE = r"\$(?:(\w+)|\{(\w+)(?::-([^}]*))?\})(?=/|\Z)"


class Anchors:
    def __init__(
        self,
        home: str,
        folder: str,
        environment: Mapping[str, str],
        roots: tuple[str, ...] | None = None,  # None while they are being worked out
        git_folders: tuple[str, ...] = (),
    ) -> None:
        self.home, self.folder, self.environment = home, folder, environment
        self.roots, self.git_folders = roots, git_folders


def is_bare_name(spelling: str) -> bool:
    return "/" not in spelling and spelling not in (".", "..") and not spelling.startswith(("~", "$", ":"))


def variable_needed_by(spelling: str) -> str | None:
    """The one that it begins with, unless there is a fallback."""
    variable = re.match(_VARIABLE, spelling.removeprefix("unix://"))
    if variable and variable[3]:
        return variable_needed_by(variable[3])
    return (variable[1] or variable[2]) if variable and variable[3] is None else None


def check_spelling(spelling: str) -> None:
    if not spelling:
        raise FumehoodError("a rule has an empty path", "Check for a shell variable that is not set.")
    if len(spelling.encode(errors="surrogateescape")) > _MAX_PATH_BYTES:
        raise FumehoodError("a rule's path has 4,096 bytes or more", "Name a folder above it.")


def expand(spelling: str, anchors: Anchors) -> list[tuple[str, str]]:
    """Each place that it names, as an absolute path in which no star is special, and the rest."""
    first, _, rest = spelling.partition("/")
    if not first:
        return [("/", rest)]
    if first == "~":
        return [(anchors.home, rest)]
    if first in (":roots", ":git") and anchors.roots is not None:
        own = tuple(f"{root.rstrip('/')}/.git" for root in anchors.roots)
        return [(each, rest) for each in (anchors.roots if first == ":roots" else own + anchors.git_folders)]
    if first.startswith("$") and (variable := re.match(_VARIABLE, spelling)):
        return _expand_variable(variable, anchors)
    if first.startswith((":", "~")):
        known = "~ or $NAME" if anchors.roots is None else "~, $NAME, :roots or :git"
        raise FumehoodError(
            f"{spelling} begins with {first}, which stands for nothing here",
            f"Begin with {known}; for a file of that name, write ./{spelling}",
        )
    return [(anchors.folder, spelling)]


def _expand_variable(variable: re.Match[str], anchors: Anchors) -> list[tuple[str, str]]:
    name, fallback = variable[1] or variable[2], variable[3]
    rest = variable.string[variable.end() :]
    if value := anchors.home if name == "HOME" else anchors.environment.get(name):
        return [(value if value.startswith("/") else f"{anchors.folder}/{value}", rest)]
    if fallback is None:
        raise FumehoodError(
            f"{variable.string} needs the variable {name}, which is not set",
            f"Set it, or write ${{{name}:-PATH}}; with PATH left empty, the rule is dropped.",
        )
    return expand(fallback + rest, anchors) if fallback else []
