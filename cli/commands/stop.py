"""fumehood stop"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.waiting import wait_until
from fumehood.cli.invocation import Invocation, Parser
from fumehood.protocol import control
from fumehood.service.teardown import cgroup_in
from fumehood.session.cleanup.reaper import clear_up
from fumehood.state.folder import StateFolder

_EXIT_SECONDS = 60


def _ask_supervisor(state: StateFolder, session: str) -> bool:
    """True if it ended the session."""
    supervisor = control.connect(state, session)
    if supervisor is None:
        return False
    supervisor.send({"kind": "stop"})
    answer = supervisor.receive()
    if answer["kind"] == "error":
        raise supervisor.error_for(answer, "supervisor")
    return answer["kind"] == "finished"


def stop(state: StateFolder, session: str, invocation: Invocation) -> None:
    """The supervisor does it for the owner. Only with the supervisor dead does it take root."""
    # It does not answer in its last moments, and nothing may be taken down under it.
    if not wait_until(
        lambda: _ask_supervisor(state, session) or not state.is_supervised(session), _EXIT_SECONDS
    ):
        raise FumehoodError(
            f"the supervisor of session {session} does not answer",
            "Kill it (`fumehood inspect` gives its pid), then stop the session again.",
        )
    manifest = state.manifest(session)
    cgroup = cgroup_in(manifest)
    if not state.is_uncleared(session):
        return
    wait_until(lambda: not state.is_supervised(session), _EXIT_SECONDS)
    invocation.require_root()
    if manifest and cgroup:
        cgroup.end_work(manifest.init_pid)
        if not cgroup.kill():
            raise FumehoodError(
                f"a killed process of session {session} is stuck in the kernel; it stays confined",
                "See what it waits for (`fumehood inspect`), then stop the session again.",
            )
    clear_up(state, session)


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    options = invocation.parse(parser)
    state = invocation.state(options)
    summary = invocation.find(state, options.session)
    had_ended = summary.state == "exited" or not state.is_uncleared(summary.session)
    stop(state, summary.session, invocation)
    print(f"session {summary.session} {'had ended' if had_ended else 'stopped'}", file=sys.stderr)
    return YES
