"""Checks that the rules of a private network fit together."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.policy.hosts import is_loopback, parse_host
from fumehood.policy.kinds import MAX_PORTS
from fumehood.policy.model import DOCKER_PORTS, Policy, RuleSource


def check_ports(policy: Policy, flags: Sequence[RuleSource]) -> Iterator[Gap]:
    """A file may name ports for the runs that add --private-net. On the command line they are a mistake."""
    for field in ("publish", "host_ports"):
        flag = policy.rows[field].flag
        if len(getattr(policy, field)) > MAX_PORTS:
            raise FumehoodError(f"{flag} names more than {MAX_PORTS} ports", "Name fewer.")
        if not policy.private_net and any(getattr(each, field) for each in flags):
            raise FumehoodError(
                f"{flag} needs --private-net", "Add that. Without it, the session shares the host's ports."
            )
    if not policy.private_net:
        return
    _check_clashes(policy)
    if name := next((each for each in policy.allow_sockets if each.startswith("@")), None):
        raise FumehoodError(
            f"--private-net cannot reach the abstract socket {name}, which belongs to the host's network",
            "Have the server listen on a path, or drop one of the two.",
        )
    for host in map(parse_host, policy.only_hosts):
        if is_loopback(host.name) and host.port not in policy.ports_let_in:
            remedy = f"use --host-port {host.port or 'PORT'}"
            yield Gap("no-effect", f"--only-host {host} has no effect with --private-net; {remedy}")


def _check_clashes(policy: Policy) -> None:
    for shared, count in Counter(entry.partition(":")[0] for entry in policy.publish).items():
        if count > 1:
            raise FumehoodError(f"--publish puts two ports on the host's {shared}", "Give each its own.")
    for port in policy.ports_let_in:
        if port in DOCKER_PORTS:
            raise FumehoodError(f"--host-port {port} is Docker's, which no rule allows", "Use --docker.")
        if port in (*policy.fixed_ports, *policy.fixed_ports.values()):
            raise FumehoodError(
                f"--host-port and --publish both name the port {port}",
                "Use --host-port for a server on the host, and --publish for one in the session.",
            )
