"""fumehood policy schema"""

import json

from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.policy.sources.schema import json_schema


def main(parser: Parser, invocation: Invocation) -> int:
    invocation.parse(parser)
    print(json.dumps(json_schema(), indent=2))
    return YES
