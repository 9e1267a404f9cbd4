"""fumehood canary"""

import os
import sys
import time

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import NO, YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.enforce import host
from fumehood.service.record_files import prepare_state_folder
from fumehood.session.client.caller import Caller
from fumehood.session.supervisor.canary_session import look_after_abandoned, run_canary_session
from fumehood.state.folder import StateFolder


def _backends_to_try(state: StateFolder) -> list[str]:
    """The one that `run` would choose, and each that has a series, so that none keeps a stale 1."""
    backends = set(state.counters.read().totals.canaries)
    try:
        backends.add(host.choose_backend("auto"))
    except (FumehoodError, OSError):
        # The trial will tell why. A host that never ran a session still gets its 0.
        backends = backends or {host.BACKENDS[-1]}
    return [backend for backend in host.BACKENDS if backend in backends]


def _passes(state: StateFolder, caller: Caller, backend: str) -> bool:
    failure = None
    try:
        run_canary_session(state, caller, backend)
    except Exception as error:
        failure = explain(error)
        sys.stderr.write(failure.lines())
    state.counters.note_canary(backend, (time.time(), not failure))
    print(f"{backend}: the canary {'failed' if failure else 'passed'}", flush=True)
    return not failure


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "--backend",
        choices=("auto", *host.BACKENDS),
        default="auto",
        help="default: the one that `run` would choose, and each that has had a canary",
    )
    parser.add_argument("--forget", action="store_true", help="try nothing, and drop that back end's series")
    options = invocation.parse(parser)
    if options.forget and options.backend == "auto":
        parser.error("--forget needs --backend with a back end's name")
    invocation.require_root()
    state, caller = invocation.state(options), invocation.caller
    # The host is on trial, not the caller's folder.
    os.chdir("/")
    os.umask(0o022)
    prepare_state_folder(state)
    if options.forget:
        state.counters.note_canary(options.backend, None)
        return YES
    backends = _backends_to_try(state) if options.backend == "auto" else [options.backend]
    outcomes = [_passes(state, caller, backend) for backend in backends]
    uncovered = look_after_abandoned(state)
    for session in uncovered:
        cause = f"the abandoned session {session} has processes, and its programs are not all attached"
        sys.stderr.write(FumehoodError(cause, f"End it with `fumehood stop {session}`.").lines())
    state.counters.measure_records()
    return YES if all(outcomes) and not uncovered else NO
