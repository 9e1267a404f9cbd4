"""fumehood policy"""

import importlib

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser

_COMMANDS = {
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
        lines = "".join(f"  {each:9}{text}\n" for each, text in _COMMANDS.items())
        print(f"usage: {parser.prog} COMMAND [OPTIONS]\n\n{lines}", end="")
        return YES
    if name not in _COMMANDS:
        cause = f"there is no command 'policy {name}'" if name else "`policy` needs a second word"
        raise FumehoodError(cause, f"Use one of: {', '.join(_COMMANDS)}.")
    invocation.arguments = [f"policy {name}", *words[:skipped], *words[skipped + 1 :]]
    module = importlib.import_module(f"fumehood.cli.commands.policy_{name}")
    status: int = module.main(Parser(f"policy {name}", _COMMANDS[name]), invocation)
    return status
