"""fumehood exposure"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fumehood.base.status import YES
from fumehood.base.text import command_line, counted, printable
from fumehood.cli.extras import needing
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.tables import add_source, open_database, say_limits, session_in_words, to_the_second
from fumehood.observer.receipt.connections import named_target

Entry = Mapping[str, Any]

_TABLES = ("execs", "reads", "connections", "lookups", "changes", "denials")
_MOST_SHOWN = 10


def _section(title: str, lines: Sequence[str], unlisted: int = 0, most: int = _MOST_SHOWN) -> Iterator[str]:
    more = len(lines[most:]) + unlisted
    for number, line in enumerate([*lines[:most], *[f"and {more:,} more"] * bool(more)]):
        yield f"  {'' if number else title:10}{line}"


def _ran(run: Entry) -> str:
    return f"{command_line(run['argv'], 200)}  (in {run['cwd']})"


def _reached(peer: Entry) -> str:
    target = named_target(peer["target"], peer["remote_host"])
    address = "" if target == peer["target"] else f" ({peer['target']})"
    return f"{target}{address}{', failed' if peer['outcome'] == 'failed' else ''}"


def _denied(denial: Entry) -> str:
    return f"{denial['kind']} {denial['target']}" + ", but let through by --audit" * (not denial["enforced"])


def _lines(session: Entry, archive: str | None) -> Iterator[str]:
    """Secrets and planted files are never cut short."""
    unlisted = session["unlisted"].get
    secrets = [each["path"] for each in session["read"] if each["secret"]]
    planted = [f"{each['path']} ({each['flagged']})" for each in session["changed"] if each["flagged"]]
    changed = [f"{each['change']} {each['path']}" for each in session["changed"] if not each["flagged"]]
    yield f"{to_the_second(session['started_at'])}  {session_in_words(session)}"
    yield from _section("ran", [*map(_ran, session["ran"])], unlisted("ran", 0))
    yield from _section("secrets", secrets, most=len(secrets))
    if session["reads_recorded"] in ("none", None):
        yield "  secrets   UNKNOWN: this session recorded no reads"
    yield from _section(
        "read", [each["path"] for each in session["read"][len(secrets) :]], unlisted("read", 0)
    )
    yield from _section("looked up", [each["name"] for each in session["lookups"]], unlisted("lookups", 0))
    yield from _section("reached", [*map(_reached, session["connected"])], unlisted("connected", 0))
    yield from _section("planted", planted, most=len(planted))
    yield from _section("changed", changed, unlisted("changed", 0))
    yield from _section("denied", [*map(_denied, session["denied"])], unlisted("denied", 0))
    if archive and session["started_at"]:
        from fumehood.fleet.archive.layout import bundle_folder, partition

        folder = bundle_folder(partition(session["started_at"], session["host"]))
        yield from _section("bundle", [f"{archive.rstrip('/')}/{folder}/{session['session']}.zip"])
    yield ""


def _to_rotate(sessions: Sequence[Entry]) -> Iterator[str]:
    keys = {(each["host"], read["path"]) for each in sessions for read in each["read"] if read["secret"]}
    unsure = {
        (each["host"], each["session"])
        for each in sessions
        if not each["complete"] or each["reads_recorded"] == "none"
    }
    if keys:
        yield "Rotate these secrets, which those programs opened:"
        yield from (f"  {host}  {path}" for host, path in sorted(keys))
    if unsure:
        yield "These records cannot show every read, so suspect all that their user could open:"
        yield from (f"  {host}  session {session}" for host, session in sorted(unsure))
    if sessions:
        yield "No record shows which variables a program read, so also rotate any key in its environment."


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "text", type=not_empty, metavar="TEXT", help="a part of a program's path, arguments or folder"
    )
    add_source(parser)
    options = invocation.parse(parser)
    with needing("query", "exposure"):
        from fumehood.fleet.tables.exposure import exposure

    with open_database(invocation, options, _TABLES) as (database, finish):
        sessions = exposure(database, options.text)
        covered = finish()
        if options.json:
            print_json(sessions)
        else:
            lines = (
                *(line for each in sessions for line in _lines(each, options.archive)),
                *_to_rotate(sessions),
            )
            print("".join(f"{printable(line)}\n" for line in lines), end="")
            print(f"{counted(len(sessions), 'session')} ran '{printable(options.text)}', ", end="")
        say_limits(database, covered, as_json=options.json)
    return YES
