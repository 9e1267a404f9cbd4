"""fumehood setup"""

import os
import shutil
import sys
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.agent.setup.agents import SET_UP
from fumehood.cli.agent.setup.editor import NAME, Editor
from fumehood.cli.agent.setup.user_file import UserFile
from fumehood.cli.invocation import Invocation, Parser
from fumehood.policy.sources.preset_files import read_preset
from fumehood.state.policy_info import own_scratch

_WITH_AIDER = (
    "Give it the rules as a file: fumehood run --preset aider -- "
    """sh -c 'fumehood context > "$TMPDIR/rules.md" && exec aider --read "$TMPDIR/rules.md"'"""
)


def _program() -> str:
    """In full, since the agent's PATH may lack it, or lead to a project's own folder first."""
    path = os.path.abspath(sys.argv[0])
    if os.path.basename(path) != NAME or not path.isprintable():
        raise FumehoodError(f"an agent cannot start {path}", "Run the installed `fumehood` command.")
    return path


def _remove_emptied_plugin(file: UserFile) -> None:
    """Hermes's has a folder to itself, where Python leaves its cache."""
    if file.text is None and os.path.basename(folder := os.path.dirname(file.path)) == NAME:
        with suppress(OSError):
            if set(os.listdir(folder)) <= {"__pycache__"}:
                shutil.rmtree(folder)


def _describe(file: UserFile, parts: list[str], *, removes: bool, is_dry: bool) -> str:
    verbs = ("would take out", "took out") if removes else ("would put in", "put in")
    listed = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    target = f" (at {file.real_path})" if file.real_path != file.path else ""
    return printable(f"{file.path}{target}: {verbs[not is_dry]} {listed}")


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("agent", metavar="AGENT", help=f"one of {', '.join(SET_UP)}")
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    parser.add_argument("--remove", action="store_true", help="take them out again")
    options = invocation.parse(parser)
    agent = options.agent
    if agent == "aider":
        raise FumehoodError("Aider has neither hooks nor MCP servers", _WITH_AIDER)
    if agent not in SET_UP:
        raise FumehoodError(f"there is no agent '{agent[:80]}'", f"Use one of: {', '.join(SET_UP)}.")
    if own_scratch():
        raise FumehoodError("a session may not change an agent's settings", "Run it outside the session.")

    editor = Editor(agent, _program(), removes=options.remove)
    SET_UP[agent](editor)
    changed = [file for file in editor.files if file.text != file.original]
    for file in changed:
        file.check()
    for file in changed:
        if not options.dry_run:
            file.save()
            _remove_emptied_plugin(file)
        print(_describe(file, list(editor.files[file]), removes=options.remove, is_dry=options.dry_run))
    if not changed:
        print(f"{agent} is not set up." if options.remove else f"{agent} is set up already.")
    for note in editor.notes:
        print(printable(note))
    if changed and not (options.remove or options.dry_run):
        preset = "" if read_preset(agent).implied else f" --preset {agent}"
        print(f"Start it with: fumehood run{preset} -- {agent}")
    return YES
