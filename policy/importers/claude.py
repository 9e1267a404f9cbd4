"""Claude Code's settings.json as a policy."""

import os
import re
from contextlib import suppress

from fumehood.policy.importers import claude_permissions, claude_sandbox
from fumehood.policy.importers.draft import Draft, Folders, Imported
from fumehood.policy.importers.paths import ROOTS
from fumehood.policy.importers.settings_table import Table

FILE_NAME = re.compile(r"(managed-)?settings(\.local)?\.json")
KEYS = frozenset({"permissions", "sandbox", "hooks", "env", "model", "enabledPlugins", "statusLine"})
_RESTRICTING_KEY = re.compile(
    r"hooks|permission|sandbox|allow|den(y|ied)|disable|block|strict", re.IGNORECASE
)


def convert(settings: Table, file: str, folders: Folders) -> Imported:
    scope, bases = _scope(file, folders.home, folders.state)
    above, name = os.path.split(os.path.dirname(file))
    if bases == (ROOTS,) and name == ".claude" and above != folders.home:
        folders = folders._replace(project=above)
    draft = Draft("claude", folders)
    if settings.table("sandbox").flag("enabled"):
        draft.needed_programs |= {"bwrap", "socat"}
    permissions = settings.table("permissions")
    has_domains = claude_sandbox.convert_domains(settings.table("sandbox"), permissions, draft)
    blocks_reads = claude_permissions.convert_read_block(permissions, draft)
    claude_sandbox.convert_denies(settings.table("sandbox"), bases, blocks_reads, draft)
    claude_permissions.convert(permissions, bases, has_domains, draft)
    claude_sandbox.convert(settings.table("sandbox"), bases, blocks_reads, draft)
    for key in settings.take_rest():
        draft.unknown([key], may_restrict=bool(_RESTRICTING_KEY.match(key)))
    if len(bases) > 1:
        draft.wider(
            "The file is in no .claude folder, so its own paths may start at the root or beside the file. "
            "A deny is taken both ways, and an allow from the root."
        )
    draft.wider("Claude Code merges user, project, local and managed settings. Only this file was read.")
    return draft.finish(f"{file}, as Claude Code's {scope}")


def _scope(file: str, home: str, config_folder: str | None) -> tuple[str, tuple[str, ...]]:
    """Which settings these are, and the folders where their own paths may start, likeliest first."""
    folder, name = os.path.split(file)
    if name != "settings.local.json":
        if _is_same(file, f"{home}/.claude/{name}"):
            return "user settings", ("~/.claude",)
        if config_folder and _is_same(file, f"{config_folder}/{name}"):
            return "user settings", (os.path.abspath(config_folder),)
    if name == "settings.local.json" or os.path.basename(folder) == ".claude":
        return "project settings", (ROOTS,)
    # A copy of a project's settings, or a file for --settings, whose paths start at its own folder.
    return "settings for a project or for --settings", (ROOTS, folder)


def _is_same(one: str, other: str) -> bool:
    with suppress(OSError):
        return os.path.samefile(one, other)
    return one == os.path.abspath(other)
