"""fumehood policy import"""

import os
import sys

from fumehood.base.status import YES
from fumehood.cli.invocation import Invocation, Parser, not_empty
from fumehood.policy.importers.settings_file import import_file
from fumehood.policy.sources.toml_text import policy_toml


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "file",
        type=not_empty,
        metavar="FILE",
        help="Codex's config.toml or .rules file, or Claude Code's settings.json",
    )
    imported = import_file(invocation.parse(parser).file, os.environ)
    report = list(imported.report())
    # TOML is UTF-8, whatever the locale.
    sys.stdout.buffer.write(policy_toml(imported.rule_source, report).encode())
    # On one terminal, the comments have said it already.
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        print(*report, sep="\n", file=sys.stderr)
    return YES
