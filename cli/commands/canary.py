"""fumehood canary"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import NO, YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.enforce import host
from fumehood.service.record_files import prepare_state_folder
from fumehood.session.client.caller import Caller
from fumehood.session.client.trials import (
    folder_aside,
    look_after_abandoned,
    run_canary_session,
    try_host_policy,
)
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


def _succeeds(trial: Callable[[], None]) -> bool:
    try:
        trial()
    except Exception as error:
        sys.stderr.write(explain(error).lines())
        return False
    return True


def _try_host_policy(state: StateFolder, caller: Caller, backend: str | None) -> None:
    # With no back end nothing is started, and the state folder may be what is broken.
    with folder_aside(state) if backend else nullcontext(state) as aside:
        try_host_policy(aside, caller, backend)


def _all_pass(state: StateFolder, caller: Caller, backends: list[str]) -> bool:
    """The host's policy is tried on a back end that works without it, so that a failure is the policy's."""
    working = [each for each in backends if _succeeds(partial(run_canary_session, state, caller, each))]
    is_policy_sound = _succeeds(partial(_try_host_policy, state, caller, next(iter(working), None)))
    state.counters.note_host_policy(is_broken=not is_policy_sound)
    for backend in backends:
        has_passed = is_policy_sound and backend in working
        state.counters.note_canary(backend, (time.time(), has_passed))
        print(f"{backend}: the canary {'passed' if has_passed else 'failed'}", flush=True)
    return is_policy_sound and working == backends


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
    have_passed = _all_pass(state, caller, backends)
    uncovered = look_after_abandoned(state)
    for session in uncovered:
        cause = f"the abandoned session {session} has processes, and its programs are not all attached"
        sys.stderr.write(FumehoodError(cause, f"End it with `fumehood stop {session}`.").lines())
    state.counters.measure_records()
    return YES if have_passed and not uncovered else NO
