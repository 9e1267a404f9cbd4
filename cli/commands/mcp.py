"""fumehood mcp"""

from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser


def main(parser: Parser, invocation: Invocation) -> int:
    invocation.parse(parser)
    # The SDK takes a second to load, which --help need not wait for.
    from fumehood.cli.agent.mcp_server import make_server

    # It serves outside a session too, so that the same settings do; each tool then says so.
    make_server().run("stdio")
    return YES
