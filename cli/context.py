"""fumehood context"""

from collections.abc import Iterable, Iterator

from fumehood.base.errors import FumehoodError
from fumehood.base.status import YES
from fumehood.base.text import counted, printable
from fumehood.cli.invocation import Invocation, Parser
from fumehood.cli.rule_flags import has_rule_flags
from fumehood.cli.walls import add_wall_flags, find_walls
from fumehood.enforce.policy.model import Policy
from fumehood.enforce.policy.views import stand_ins

# A block for a prompt must stay short, whatever the policy's size.
_MOST_CHARACTERS = 700


def _listed(paths: Iterable[str], home: str) -> str:
    prefix = home.rstrip("/") + "/"
    names = [
        f"~/{path.removeprefix(prefix)}" if path.startswith(prefix) and home != "/" else path
        for path in paths
    ]
    names = [f'"{name}"' if "," in name else name for name in names]
    shown: list[str] = []
    for name in names:
        if sum(map(len, shown)) + len(name) > _MOST_CHARACTERS:
            return ", ".join([*shown, f"and {len(names) - len(shown):,} more (`fumehood policy show`)"])
        shown.append(name)
    return ", ".join(shown)


def _lines(policy: Policy) -> Iterator[str]:
    def line(title: str, paths: Iterable[str]) -> Iterator[str]:
        if text := _listed(paths, policy.home):
            yield f"{title}: {text}"

    if policy.audit:
        yield "This session is audited: what breaks these rules is recorded, not refused. Keep to them."
    else:
        yield "The kernel holds these rules for every process here. No retry, sudo or chmod gets past one."
    yield from line("Workspace roots (writable)", policy.roots)
    yield from line(
        "Also writable", ["$TMPDIR", *stand_ins(policy), *policy.git_folders, *policy.allow_write]
    )
    yield "All else is read-only" + ("." if stand_ins(policy) else ", /tmp included.")
    yield from line("Unix sockets", ["the session's own", *policy.allow_sockets])
    yield "Other sockets, Docker's among them, are off limits. The IP network is open."
    yield from line("Only these programs run", policy.only_exec)
    yield "Denies that no approval can lift:"
    yield from line("- no reading or writing", policy.deny_read)
    yield from line("- no writing", policy.deny_write)
    yield from line("- no running", policy.deny_exec)
    yield from line("- no connecting", policy.deny_sockets)
    yield "- no changing Fumehood, its policy or its records, and no signals to processes outside"
    if policy.scrub_env:
        yield "Secret-shaped environment variables have been removed."
    if policy.max_execs:
        yield f"At most {counted(policy.max_execs, 'program')} may be started in all."
    if policy.timeout:
        yield f"The session ends {policy.timeout:,.15g} s after its start."
    yield "`fumehood policy check write|read|exec|connect TARGET` answers for one target."
    yield "If the work needs more, tell the user which path, and why."


def context_block(policy: Policy) -> str:
    # No path may close the block.
    lines = (printable(line).replace("</", "<\\/") for line in _lines(policy))
    return "\n".join(["<fumehood>", *lines, "</fumehood>"])


def _recorded_policy(path: str) -> Policy:
    from fumehood.cli.show import read_receipt

    try:
        return Policy.from_json(read_receipt(path)["policy"])
    except ValueError as error:
        raise FumehoodError(f"{path}: {error}", "The log has been altered.") from None


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("session", metavar="SESSION", nargs="?", help="from outside: the session to speak of")
    add_wall_flags(parser)
    options = invocation.parse(parser)
    if options.session is not None:
        if has_rule_flags(options):
            parser.error("give a session or rules, not both")
        state = invocation.state(options)
        policy = _recorded_policy(state.log(invocation.find(state, options.session).session))
    else:
        walls = find_walls(invocation, options)
        # A block that describes walls which are not there would mislead whoever reads it.
        if not walls.session and not has_rule_flags(options):
            raise FumehoodError(
                "this is no session", "Run it inside one, name one, or give rules as for `run`."
            )
        policy = walls.policy
    print(context_block(policy))
    return YES
