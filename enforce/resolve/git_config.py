"""Reads the user's git settings, as far as they name other files. It runs no git."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.paths import parent

MAX_FILE = 1 << 20
_MAX_INCLUDES = 20
_SETTING = r"""\s*(?:\[\s*([\w.-]+)[^\n]*?\])?\s*(?:([\w-]+)\s*=\s*((?:"[^"]*"|[^"#;])*))?"""
_INCLUDES = ("include.path", "includeif.path")
_NAMING_A_FILE = (*_INCLUDES, "core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template")


class Setting(NamedTuple):
    key: str  # in lower case, without any subsection
    value: str
    is_conditional: bool


def settings(path: str, home: str, read: Callable[[str], str]) -> Iterator[Setting]:
    """In git's order, with those of the files that it includes."""
    seen = []

    def of_file(path: str, is_conditional: bool) -> Iterator[Setting]:
        seen.append(path)
        section = ""
        for line in read(path).splitlines() if len(seen) <= _MAX_INCLUDES else ():
            if not (setting := re.match(_SETTING, line)):
                continue
            section = (setting[1] or section).lower()
            key, value = (
                f"{section}.{(setting[2] or '').lower()}",
                (setting[3] or "").strip().replace('"', ""),
            )
            value = home + value[1:] if value.startswith("~/") else value
            value = os.path.join(parent(path), value) if key in _INCLUDES else value
            yield Setting(key, value, is_conditional)
            if key in _INCLUDES:
                yield from of_file(value, is_conditional or section == "includeif")

    return of_file(path, False)


def users_configs(home: str, environment: Mapping[str, str]) -> list[str]:
    if (named := environment.get("GIT_CONFIG_GLOBAL")) is not None:
        return [named]
    return [f"{environment.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config", f"{home}/.gitconfig"]


def _read(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(MAX_FILE)).replace("\0", "")
    return ""


def named_files(home: str, environment: Mapping[str, str]) -> list[str]:
    """Git stops if it may not read one of these. Call it with the file rights of their owner."""
    found = (each for config in users_configs(home, environment) for each in settings(config, home, _read))
    paths = (each.value for each in found if each.key in _NAMING_A_FILE and each.value.startswith("/"))
    return [path for path in paths if os.path.isfile(path) or os.path.basename(path).endswith("hooks")]
