"""The kinds of entry that agents' settings get. Each step adds its entry, or else takes it out."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from fumehood.cli.agent.hook_events import PROTOCOLS
from fumehood.cli.agent.setup.settings_file import Path, SettingsFile, dotted
from fumehood.cli.agent.setup.user_file import UserFile

NAME = "fumehood"
SIGNATURE = "Written by `fumehood setup`"
# Copilot refuses a tool call whose hook fails, as it would once Fumehood is uninstalled.
_NEVER_FAILS = "|| true"


def _is_our_command(words: object, *arguments: str) -> bool:
    """Wherever Fumehood was installed at the time."""
    if not isinstance(words, list) or not words or not isinstance(words[0], str):
        return False
    return os.path.basename(words[0]) == NAME and words[1:] == list(arguments)


class Editor:
    def __init__(self, agent: str, program: str, *, removes: bool) -> None:
        self.agent, self.program, self.removes = agent, program, removes
        self.hook_command = f"{shlex.quote(program)} hook {agent} {_NEVER_FAILS}"
        self.hook_group = {"hooks": [{"type": "command", "command": self.hook_command}]}
        self.files: dict[UserFile, dict[str, None]] = {}  # each with what it is opened for
        self.notes: list[str] = []

    def note(self, file: UserFile, part: str) -> None:
        self.files.setdefault(file, {})[part] = None

    def own_file(self, path: str, text: str, part: str) -> None:
        """One that holds nothing of the user's."""
        file = UserFile(path)
        if file.text is None or SIGNATURE in file.text:
            file.text = None if self.removes else text
            self.note(file, part)
        elif not self.removes:
            raise file.refusal("was not written by Fumehood", "Rename it.")

    def plugin(self, path: str, source: str) -> None:
        text = files("fumehood.cli.agent.plugins").joinpath(source).read_text()
        self.own_file(
            path, text.replace('"@FUMEHOOD@"', json.dumps(self.program, ensure_ascii=False)), "the plugin"
        )

    def item(self, file: SettingsFile, path: Path, value: str, part: str) -> None:
        self.note(file, part)
        while self.removes and value in file.items(path):
            file.delete((*path, file.items(path).index(value)))
        if not self.removes and value not in file.items(path):
            file.put((*path, len(file.items(path))), value)

    def server(self, file: SettingsFile, table: str, entry: Mapping[str, Any], keeping: int = 0) -> None:
        """What the user has added to the entry, or changed in it, outlasts a repeat."""
        self.note(file, "the MCP server")
        path = (table, NAME)
        if (found := file.get(path)) is None:
            if not self.removes:
                file.put(path, entry)
            return
        words = file.items((*path, "command")) or [file.get((*path, "command")), *file.items((*path, "args"))]
        if not _is_our_command(words, "mcp"):
            if not self.removes:
                raise file.refusal(f"has a `{dotted(path)}` that runs something else", "Rename or remove it.")
        elif self.removes:
            file.delete(path, keeping)
        elif isinstance(found["command"], list):
            file.put((*path, "command", 0), self.program)
        else:
            file.put((*path, "command"), self.program)

    def _is_our_hook(self, handler: object) -> bool:
        if not isinstance(handler, dict) or not isinstance(command := handler.get("command"), str):
            return False
        try:
            return _is_our_command(shlex.split(command.removesuffix(_NEVER_FAILS)), "hook", self.agent)
        except ValueError:
            return False

    def hook_places(self, file: SettingsFile) -> Iterator[tuple[str, int, int]]:
        """The event, and the numbers of the group and of the handler."""
        for event in PROTOCOLS[self.agent].events:
            for group in range(len(file.items(("hooks", event)))):
                for number, handler in enumerate(file.items(("hooks", event, group, "hooks"))):
                    if self._is_our_hook(handler):
                        yield event, group, number

    def hooks(self, file: SettingsFile, *, keeps_numbers: bool = False) -> None:
        """In Claude Code's layout. With `keeps_numbers`, an emptied group stays if others follow it."""
        self.note(file, "the hook")
        places = list(self.hook_places(file))
        for event, group, number in reversed(places):
            groups = ("hooks", event)
            handler = (*groups, group, "hooks", number)
            if not self.removes:
                file.put((*handler, "command"), self.hook_command)
            elif len(file.items(handler[:-1])) > 1:
                file.delete(handler)
            elif keeps_numbers and group < len(file.items(groups)) - 1:
                file.put(handler[:-1], [])
            else:
                file.delete((*groups, group))
        for event in () if self.removes else PROTOCOLS[self.agent].events:
            if not any(event == each[0] for each in places):
                file.put(("hooks", event, len(file.items(("hooks", event)))), self.hook_group)
