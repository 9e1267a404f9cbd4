"""fumehood serve"""

import argparse
import grp
import importlib
import os
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import remove_file, say
from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.base.units import spell_size
from fumehood.cli.invocation import Invocation, Parser, not_empty, size
from fumehood.enforce import host
from fumehood.linux.limits import lift_own_limits
from fumehood.linux.mount_table import MountTable
from fumehood.protocol.address import DEFAULT_SOCKET
from fumehood.protocol.membership import DEFAULT_GROUP
from fumehood.service.access import require_acls, set_responders
from fumehood.service.callers import service_account
from fumehood.service.keys import ensure_key
from fumehood.service.modules import LATE_MODULES
from fumehood.service.quotas import Caps
from fumehood.service.record_files import prepare_state_folder
from fumehood.service.server import Server, Settings, listen
from fumehood.state.folder import StateFolder

_RESPONDERS = "fumehood-responders"


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above zero")
    return int(text)


def _group_id(name: str) -> int:
    with suppress(KeyError):
        return int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid
    raise FumehoodError(
        f"there is no group {name}", f"Make it with `groupadd --system {name}`, or name another."
    )


def _responders(name: str | None) -> int | None:
    if name:
        return _group_id(name)
    with suppress(FumehoodError):
        return _group_id(_RESPONDERS)
    return None


def _add_arguments(parser: Parser) -> None:
    option, usual = parser.add_argument, Caps()
    option(
        "--socket", type=not_empty, default=DEFAULT_SOCKET, metavar="PATH", help=f"default: {DEFAULT_SOCKET}"
    )
    option(
        "--group",
        type=not_empty,
        default=DEFAULT_GROUP,
        metavar="G",
        help=f"who may use it; default: {DEFAULT_GROUP}",
    )
    option(
        "--responders",
        type=not_empty,
        metavar="G",
        help=f"who may read every record; default: {_RESPONDERS}, if it exists",
    )
    option(
        "--max-sessions",
        type=_count,
        default=usual.sessions,
        metavar="N",
        help=f"live sessions for each user; default: {usual.sessions}",
    )
    for flag, what, default in (
        ("--max-pinned", "kernel memory for each user's sessions", usual.pinned_bytes),
        ("--max-disk", "the size of each user's records", usual.disk_bytes),
    ):
        option(
            flag, type=size, default=default, metavar="SIZE", help=f"{what}; default: {spell_size(default)}"
        )


def _prepare(state: StateFolder, responders: int | None) -> str:
    """Returns the name of the account that records."""
    lift_own_limits()
    prepare_state_folder(state)
    require_acls(state)
    set_responders(state, responders)
    ensure_key(state, account := service_account())
    for name in LATE_MODULES:
        importlib.import_module(name)
    return account.name


def main(parser: Parser, invocation: Invocation) -> int:
    _add_arguments(parser)
    options = invocation.parse(parser)
    if not invocation.is_root():
        raise FumehoodError(
            "the service must run as root",
            "Run `sudo systemctl enable --now fumehood.socket`, or `sudo fumehood serve`.",
        )
    state, path = StateFolder.chosen(options.state_dir, os.environ), os.path.abspath(options.socket)
    group, responders = _group_id(options.group), _responders(options.responders)
    for stage in host.common_stages(MountTable.read()):
        stage.check()
    caps = Caps(options.max_sessions, options.max_pinned, options.max_disk)
    settings = Settings(state, group, options.group, caps, os.getcwd())
    os.chdir("/")
    os.umask(0o022)
    # First, so that a second service changes nothing.
    listener, own_path = listen(path, group)
    try:
        account = _prepare(state, responders)
        serving = f"serving the group {options.group} on {listener.getsockname()}"
        say(printable(f"fumehood: {serving}; records go to {state.path}, as the account {account}") + "\n")
        Server(listener, own_path, settings).run()
    finally:
        if own_path:
            remove_file(own_path)
    return YES
