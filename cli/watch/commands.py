"""Runs another `fumehood` command for the view, so that a slow one holds nothing up."""

import asyncio
import sys
from contextlib import suppress
from typing import NamedTuple

from fumehood.state.folder import StateFolder

_MAIN = "from fumehood.cli.main import main; raise SystemExit(main())"
_MOST_BYTES = 256 << 10


class Output(NamedTuple):
    lines: list[str]
    notes: list[str]  # from its standard error
    is_cut: bool


async def fumehood(state: StateFolder, command: str, session: str) -> Output:
    """It has no terminal, so sudo cannot ask for a password over the view."""
    # -P, or a folder in the workspace could stand in for a module.
    python = (sys.executable, "-I" if sys.flags.isolated else "-P", "-c", _MAIN)
    process = await asyncio.create_subprocess_exec(
        *(*python, command, "--state-dir", state.path, session),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,
    )
    assert process.stdout
    try:
        output, is_cut = await process.stdout.readexactly(_MOST_BYTES), True
        with suppress(ProcessLookupError):
            process.kill()
    except asyncio.IncompleteReadError as whole:
        output, is_cut = whole.partial, False
    texts = (each.decode(errors="surrogateescape") for each in (output, (await process.communicate())[1]))
    lines, notes = (each.split("\n")[:-1] for each in texts)
    return Output(lines, [each.removeprefix("fumehood: ") for each in notes], is_cut)
