"""A policy as a short block for a prompt."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from fumehood.base.text import printable
from fumehood.policy.followed import has_rules
from fumehood.policy.model import Policy
from fumehood.policy.program_names import listed_programs
from fumehood.policy.views import stand_ins

# A block for a prompt must stay short, whatever the policy's size.
_MOST_CHARACTERS, _MOST_PORTS = 700, 20
_COARSE = (
    "A policy confines every process here. No retry, sudo or chmod gets past it.",
    "Work in the workspace. If the work needs more, tell the user what, and why.",
)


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


def _line(home: str, title: str, paths: Iterable[str]) -> Iterator[str]:
    if text := _listed(paths, home):
        yield f"{title}: {text}"


def _attached_lines(policy: Policy) -> Iterator[str]:
    line = partial(_line, policy.home)
    yield "What the processes here do is recorded. Only what follows is refused, and paths are the host's."
    yield from line("- reading or writing", policy.deny_read)
    yield from line("- writing", policy.deny_write)
    yield from line("- running", dict.fromkeys((*policy.deny_exec, *policy.deny_in_containers)))
    yield from line("- running any program but", listed_programs(policy))
    yield from line("- connecting to", policy.deny_sockets)
    if policy.hide_home:
        yield from line("- reading in the home folder, outside", ["the roots", *policy.allow_read])
    if policy.limits_network:
        yield from line("- reaching any host but", ["their own listeners", *policy.only_hosts])
    if not (has_rules(policy) or policy.limits_network):
        yield "- nothing"


def _lines(policy: Policy) -> Iterator[str]:
    line = partial(_line, policy.home)
    if policy.attached:
        yield from _attached_lines(policy)
        return
    if policy.audit:
        yield "This session is audited: what breaks these rules is recorded, not refused. Keep to them."
    else:
        yield "The kernel holds these rules for every process here. No retry, sudo or chmod gets past one."
    yield from line("Workspace roots (writable)", policy.roots)
    yield from line(
        "Also writable", ["$TMPDIR", *stand_ins(policy), *policy.git_folders, *policy.allow_write]
    )
    lost = " and /tmp" if "/tmp" in stand_ins(policy) else ""
    yield f"Files in $TMPDIR{lost} are deleted at the end: put what the user should get in the workspace."
    if "/tmp" in stand_ins(policy):
        yield "This /tmp is the session's own: what the user has put in theirs cannot be seen."
    yield "All else is read-only" + ("." if stand_ins(policy) else ", /tmp included.")
    if policy.hide_home:
        yield "The home folder cannot be read, but for what is writable and what follows."
        yield from line("Readable there", policy.allow_read)
    yield from line("Unix sockets", ["the session's own", *policy.allow_sockets])
    yield "Other sockets, Docker's among them, are off limits."
    if policy.docker_socket:
        yield "Docker works through $DOCKER_HOST. What touches others' containers or the host asks a person."
    if policy.limits_network:
        yield from line("Network, over TCP", ["the session's own listeners", *policy.only_hosts])
        yield f"Other hosts {'wait until a person approves' if policy.ask_hosts else 'are off limits'}."
    else:
        yield "The IP network is open."
    if policy.private_net:
        yield "localhost and its ports are this session's own, and the user's servers are not on it."
        yield from line("Ports of the user's localhost that are let in", policy.host_ports)
        yield "The user reaches each server here at another address. Once it listens, run `fumehood context`."
    yield from line("Only these programs run", listed_programs(policy))
    yield from line("These wait until a person approves", policy.ask_commands)
    yield "Denies that no approval can lift:"
    yield from line("- no reading or writing", policy.deny_read)
    yield from line("- no writing", policy.deny_write)
    yield from line("- no running", [*policy.deny_exec, *policy.deny_commands])
    yield from line("- no connecting", policy.deny_sockets)
    yield "- no changing Fumehood, its policy or its records, and no signals to processes outside"
    for field, row in sorted(policy.rows.items(), key=lambda each: each[1].key):
        if row.told and (value := getattr(policy, field)) != row.kind.default:
            yield row.told(value)
    if policy.reads != "none":
        yield "Opens of the user's keys, tokens and .env files are recorded, and the user sees them."
    yield "`fumehood policy check write|read|exec|connect TARGET` answers for one target."
    yield "If the work needs more, tell the user which path, and why."


def published_lines(published: Mapping[int, str]) -> list[str]:
    """By the session's port, its address on the host."""
    latest = list(published.items())[-_MOST_PORTS:]
    return [f"The user reaches this session's port {port} at {address}." for port, address in latest]


def context_block(policy: Policy, published: Mapping[int, str], *, for_agent: bool = True) -> str:
    rules = _COARSE if for_agent and policy.coarse_feedback else _lines(policy)
    # No path may close the block.
    lines = (printable(line).replace("</", "<\\/") for line in (*rules, *published_lines(published)))
    return "\n".join(["<fumehood>", *lines, "</fumehood>"])
