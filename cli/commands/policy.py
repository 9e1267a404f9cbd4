"""fumehood policy"""

import importlib

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser

SUBCOMMANDS = {
    "show": "print the rules in force",
    "check": "say whether an action would be allowed, and by which rule",
    "trust": "show what this project's .fumehood.toml allows, and let it load by itself",
    "learn": "print a policy that would have let a recorded run through",
    "import": "print a policy made from an agent's own settings",
    "schema": "print the JSON Schema of policy files",
}


def main(parser: Parser, invocation: Invocation) -> int:
    words = invocation.arguments[1:]
    # --state-dir may stand before the command's second word too.
    skipped = 2 if words[:1] == ["--state-dir"] else int(any(w.startswith("--state-dir=") for w in words[:1]))
    name = next(iter(words[skipped:]), "")
    if name in ("--help", "-h"):
        from fumehood.cli.help import overview

        print(overview("policy", SUBCOMMANDS), end="")
        return YES
    if name not in SUBCOMMANDS:
        cause = f"there is no command 'policy {name}'" if name else "`policy` needs a second word"
        raise FumehoodError(cause, f"Use one of: {', '.join(SUBCOMMANDS)}.")
    invocation.arguments = [f"policy {name}", *words[:skipped], *words[skipped + 1 :]]
    module = importlib.import_module(f"fumehood.cli.commands.policy_{name}")
    status: int = module.main(Parser(f"policy {name}", SUBCOMMANDS[name]), invocation)
    return status
