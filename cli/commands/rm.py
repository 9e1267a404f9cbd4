"""fumehood rm"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.status import NO, YES
from fumehood.cli.commands.stop import stop
from fumehood.cli.invocation import Invocation, Parser
from fumehood.service.snapshots import sweep_stores
from fumehood.service.teardown import cgroup_in
from fumehood.session.cleanup.removal import Remover


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    parser.add_argument("--force", action="store_true", help="stop it first if it is live")
    options = invocation.parse(parser)
    state = invocation.state(options)
    summary = invocation.find(state, options.session)
    cgroup = cgroup_in(state.manifest(summary.session))
    if not options.force and (summary.is_live or (cgroup and cgroup.is_populated())):
        refusal = FumehoodError(f"session {summary.session} is still live", "Stop it first, or add --force.")
        sys.stderr.write(refusal.lines())
        return NO
    invocation.require_root()
    stop(state, summary.session, invocation, spares_record=False)
    Remover(state, invocation.caller.user).remove(summary.session, "rm")
    sweep_stores(state, {summary.session})
    print(f"session {summary.session} removed", file=sys.stderr)
    return YES
