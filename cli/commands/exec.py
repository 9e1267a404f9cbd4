"""fumehood exec"""

import os

from fumehood.cli.invocation import Invocation, Parser


def main(parser: Parser, invocation: Invocation) -> int:
    parser.usage = "fumehood exec SESSION -- COMMAND..."
    parser.add_session()
    options, command = invocation.parse_with_command(parser)
    state = invocation.state(options)
    summary = invocation.find(state, options.session)

    from fumehood.linux.identity import become
    from fumehood.session.client.caller import share_pipes
    from fumehood.session.client.joining import join
    from fumehood.session.client.runner import CommandRunner

    caller = invocation.caller
    connection = join(state, summary, caller.environment)
    if os.geteuid() == 0:
        share_pipes(caller.descriptors.values(), summary.uid)
        become(caller.user)
    return CommandRunner(connection, caller, command).wait().leave()
