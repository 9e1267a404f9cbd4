"""Starts a session for `fumehood.api`, as `run` does, and hands it over.

A start forks, blocks signals, sets the umask and prints. None of that may happen in the API's caller.
"""

from __future__ import annotations

import os
import signal
import sys
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.cli.commands.run import parse, start_session
from fumehood.cli.invocation import Invocation, Parser
from fumehood.protocol.channel import Channel
from fumehood.session.client.caller import this_process
from fumehood.session.client.root_link import NotServedError

if TYPE_CHECKING:
    from fumehood.protocol.messages import Admitted, StartForApi
    from fumehood.session.client.connection import SessionConnection

_NO_SERVICE = FumehoodError(
    "a session needs the Fumehood service or root, and this host has no service",
    "Have an administrator start it, `fumehood serve`, and add you to its group. Or run as root.",
)


def _start(message: StartForApi) -> SessionConnection:
    invocation = Invocation(message["arguments"])
    invocation.caller = this_process()._replace(environment=message["environment"], descriptors={})
    _, request = parse(Parser("run", "start a session"), invocation)
    try:
        return start_session(request, invocation.caller, os.getpid())
    except NotServedError as error:
        raise error.reason or _NO_SERVICE from None


def main() -> int:
    channel: Channel[Admitted, StartForApi] = Channel.adopt(int(sys.argv[1]))
    channel.socket.setblocking(True)
    channel.socket.set_inheritable(False)
    # Both come from the caller, and would pass on to root's processes.
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (message := channel.receive())["kind"] == "start":
        try:
            connection = _start(message)
            channel.send(connection.terms, connection.descriptors())
        except Exception as error:
            channel.send_error(explain(error))
    os._exit(0)
