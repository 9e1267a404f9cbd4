"""fumehood rm"""

import sys

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.status import NO, YES
from fumehood.cli.commands.stop import ask_to_end
from fumehood.cli.invocation import Invocation, Parser
from fumehood.protocol.control import NoAnswerError
from fumehood.service.teardown import has_confined_processes


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    parser.add_argument("--force", action="store_true", help="stop it first if it is live")
    options = invocation.parse(parser)
    state = invocation.state(options)
    summary = invocation.find(state, options.session)
    if not options.force and (summary.is_live or has_confined_processes(state.manifest(summary.session))):
        refusal = FumehoodError(f"session {summary.session} is still live", "Stop it first, or add --force.")
        sys.stderr.write(refusal.lines())
        return NO
    with invocation.root_link(state) as root:
        is_hung = False
        try:
            ask_to_end(state, summary.session)
        except NoAnswerError:
            is_hung = True
        root.ask({"kind": "remove", "session": summary.session})
        if is_hung:
            say(f"fumehood: the supervisor of session {summary.session} did not answer, and was killed\n")
        root.sweep_stores(state, {summary.session})
    print(f"session {summary.session} removed", file=sys.stderr)
    return YES
