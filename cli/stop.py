"""fumehood stop"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.session import control
from fumehood.session.reaper import clear_up
from fumehood.session.state import StateFolder
from fumehood.session.teardown import cgroup_in


def stop(state: StateFolder, session: str, invocation: Invocation) -> None:
    """The supervisor does it for the owner. Only with the supervisor dead does it take root."""
    if supervisor := control.connect(state, session):
        supervisor.send("stop")
        answer = supervisor.receive()
        if answer.kind == "error":
            raise FumehoodError(answer.fields["cause"], answer.fields["fix"])
        if answer.kind == "finished":
            return
    if session not in state.uncleared():
        return
    invocation.require_root()
    manifest = state.manifest(session)
    if manifest and (cgroup := cgroup_in(manifest)):
        cgroup.end_work(manifest.init_pid)
        cgroup.kill()
    clear_up(state, session)


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    options = invocation.parse(parser)
    state = invocation.state(options)
    summary = invocation.find(state, options.session)
    stop(state, summary.session, invocation)
    print(
        f"session {summary.session} {'had ended' if summary.state == 'exited' else 'stopped'}",
        file=sys.stderr,
    )
    return YES
