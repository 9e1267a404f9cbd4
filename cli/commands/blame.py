"""fumehood blame"""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from fumehood.base.status import YES
from fumehood.base.text import command_line, counted, printable
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.tables import add_source, open_database, say_limits, session_in_words, to_the_second

_TABLES = ("changes", "execs")


def _lines(change: Mapping[str, Any]) -> Iterator[str]:
    moved = f" from {change['old_path']}" * bool(change["old_path"])
    flag = f" ({change['flagged']}, used outside)" * bool(change["flagged"])
    yield f"{to_the_second(change['time'])}  {change['change']} {change['path']}{moved}{flag}"
    yield f"  in     {session_in_words(change)}"
    for program in change["programs"]:
        yield f"  by     {command_line(program['argv'], 200)}  ({program['exe']}, exec {program['id']})"
    for call in change["tool_calls"]:
        yield f"  under  {call}"


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "path", type=not_empty, metavar="PATH", help="a file, or a folder for all that it holds"
    )
    add_source(parser)
    options = invocation.parse(parser)
    with needing("query", "blame"):
        from fumehood.fleet.tables.blame import blame

    path = "/" + os.path.abspath(options.path).lstrip("/")
    with open_database(invocation, options, _TABLES) as (database, finish):
        changes = blame(database, (path, os.path.realpath(options.path)))
        covered = finish()
        if options.json:
            print_json(changes)
        else:
            print("".join(f"{printable(line)}\n" for each in changes for line in _lines(each)), end="")
            if not changes:
                print(
                    "A file that one session made and deleted again is no change; `fumehood replay` shows it."
                )
            if not changes and options.archive and not os.path.isabs(options.path):
                print("For an archive, give the whole path as it was on the host.")
            print(f"{counted(len(changes), 'change')} to {printable(path)}, ", end="")
        say_limits(database, covered, as_json=options.json)
    return YES
