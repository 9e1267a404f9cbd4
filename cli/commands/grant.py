"""fumehood grant"""

import os
import shutil

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.observer.log.reader import LogReader
from fumehood.policy import kinds
from fumehood.policy.hosts import parse_host
from fumehood.policy.spelling import Anchors, check_spelling, expand, is_bare_name
from fumehood.policy.table import GRANTABLE, ROWS
from fumehood.protocol import control, envelope


def _absolute(field: str, spelling: str, anchors: Anchors) -> list[str]:
    """Symlinks are left for the supervisor, which knows those that the session could have made."""
    check_spelling(spelling)
    if ROWS[field].kind is kinds.HOSTS:
        return [str(parse_host(spelling))]
    if ROWS[field].kind is kinds.SOCKETS and (spelling := spelling.removeprefix("unix://")).startswith("@"):
        return [spelling]
    if ROWS[field].kind is kinds.PROGRAMS and is_bare_name(spelling):
        if not (found := shutil.which(spelling, path=anchors.environment.get("PATH"))):
            raise FumehoodError(f"no program named {spelling} is on PATH", "Give its path.")
        spelling = found
    paths = [os.path.join(anchor, rest.lstrip("/")) for anchor, rest in expand(spelling, anchors)]
    if "*" in spelling and not all(map(os.path.lexists, paths)):
        raise FumehoodError(f"a grant takes no glob, and nothing is named {spelling}", "Name a folder.")
    return paths


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    for field in GRANTABLE:
        row = ROWS[field]
        parser.add_argument(
            row.flag,
            dest=field,
            metavar=row.metavar,
            help=row.help,
            type=not_empty,
            action="append",
            default=[],
        )
    options = invocation.parse(parser)
    if not any(getattr(options, field) for field in GRANTABLE):
        parser.error(f"nothing to grant: give {', '.join(ROWS[field].flag for field in GRANTABLE)}")
    state = invocation.state(options)
    summary = invocation.find(state, options.session)
    if not summary.is_live:
        raise FumehoodError(
            f"session {summary.session} is {summary.state}", "Give the rule to the next `run`."
        )
    with open(state.log(summary.session), "rb") as file:
        header = LogReader(file, file.name).header
    # An earlier supervisor would pass over the field, and seem to have granted it.
    if options.only_hosts and not header.get("has_names"):
        raise envelope.outdated_session()
    anchors = Anchors(header["home"], os.getcwd(), invocation.caller.environment, tuple(header["roots"]))
    wanted = {
        field: [path for each in getattr(options, field) for path in _absolute(field, each, anchors)]
        for field in GRANTABLE
    }
    notes = control.grant(state, summary.session, wanted, invocation.sudo_user())
    print("\n".join(map(printable, notes)))
    return YES
