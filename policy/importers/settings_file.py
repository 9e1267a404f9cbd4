"""Tells whose settings a file holds, and turns them into a policy."""

import json
import os
from collections.abc import Mapping

from fumehood.base.documents import parse_toml, read_document
from fumehood.base.errors import FumehoodError
from fumehood.base.paths import lineage
from fumehood.policy.importers import claude, codex, codex_rules
from fumehood.policy.importers.draft import Folders, Imported
from fumehood.policy.importers.settings_table import Table

_WHICH_FILE = "Give it Codex's config.toml or a .rules file, or Claude Code's settings.json."


def import_file(path: str, environment: Mapping[str, str]) -> Imported:
    text = read_document(path, "settings file")
    return import_text(text, os.path.abspath(path), environment, _current_project())


def import_text(text: str, file: str, environment: Mapping[str, str], project: str | None = None) -> Imported:
    home = os.path.normpath(environment.get("HOME") or os.path.expanduser("~"))

    def folders(variable: str) -> Folders:
        state = environment.get(variable)
        return Folders(home, os.path.abspath(state) if state else None, project)

    if not file.endswith((".toml", ".json")) and codex_rules.is_rules_file(text, file):
        return codex_rules.convert(text, file, folders("CODEX_HOME"))
    # No TOML document begins with a brace.
    is_json = text.lstrip().startswith("{")
    values = _parse_json(text, file) if is_json else _parse_toml(text, file)
    is_claude = is_json or (not values and file.endswith(".json"))
    known_keys, name = (claude.KEYS, claude.FILE_NAME) if is_claude else (codex.KEYS, codex.FILE_NAME)
    if not values.keys() & known_keys and not name.fullmatch(os.path.basename(file)):
        raise FumehoodError(f"{file} holds no settings of Codex or Claude Code", _WHICH_FILE)
    if is_claude:
        return claude.convert(Table(values, file), file, folders("CLAUDE_CONFIG_DIR"))
    return codex.convert(Table(values, file), file, folders("CODEX_HOME"))


def _current_project() -> str | None:
    """The root that a session would get here."""
    try:
        here = os.getcwd()
    except OSError:
        return None
    return next((each for each in lineage(here) if os.path.lexists(f"{each}/.git")), here)


def _parse_json(text: str, file: str) -> dict[str, object]:
    try:
        values: dict[str, object] = json.loads(text)
    except RecursionError:
        raise FumehoodError(f"{file} is nested too deeply", _WHICH_FILE) from None
    except ValueError as error:
        raise FumehoodError(
            f"{file} is not valid JSON: {error}",
            "Mend it. JSON takes straight double quotes, no comments and no trailing commas.",
        ) from None
    return values


def _parse_toml(text: str, file: str) -> dict[str, object]:
    try:
        return parse_toml(text, file)
    except FumehoodError as error:
        if file.endswith(".json"):
            raise FumehoodError(
                f"{file} does not begin with a JSON object", f"Remove any comment before it. {_WHICH_FILE}"
            ) from None
        # The usual advice quotes the line, which may hold a secret.
        raise FumehoodError(error.cause, f"Mend that line. {_WHICH_FILE}") from None
