"""An agent's lists of domains as the hosts of a policy."""

from collections.abc import Mapping

from fumehood.base.errors import FumehoodError
from fumehood.policy.hosts import Host, parse_host
from fumehood.policy.importers.draft import NO_DENIED_HOSTS, Draft, check_rule_count
from fumehood.policy.sources.preset_files import load_preset

_EVERY_HOST = Host("*", None)


def limit_network(key: str, allowed: Mapping[str, str], denied: Mapping[str, str], draft: Draft) -> None:
    """`allowed` and `denied` hold patterns by their keys. With none allowed, the network is off."""
    check_rule_count(len(allowed) + len(denied))
    denies = {at: _hosts(pattern) for at, pattern in denied.items()}
    refused = {host for hosts in denies.values() for host in hosts}
    listed = {at: _hosts(pattern) for at, pattern in allowed.items()}
    kept = [host for hosts in listed.values() for host in hosts if refused.isdisjoint(_covering(host))]
    if _EVERY_HOST in kept:
        draft.left_out("Every host is allowed, so the policy lists none.", *allowed)
        draft.wider("With every host allowed, a session also reaches this machine and its network.", key)
        if denied:
            draft.wider(NO_DENIED_HOSTS, *denied)
        return
    # Spelt out, since a preset's hosts count only beside others, and the agent must reach its model.
    hosts = [*map(parse_host, load_preset(draft.agent).also_hosts), *kept]
    for host in hosts:
        draft.add("only_hosts", str(host))
    draft.wider("Commands in the session can reach the agent's model and sign-in hosts too.", key)
    draft.narrower(
        "The agent itself reaches only the listed hosts, and asks about no other. Add those of another model "
        "provider or of an MCP server to network.only_hosts.",
        key,
    )
    for at, named in listed.items():
        if not named:
            draft.narrower("Left out: a host is a name, *.name or an address.", at)
        elif any(not refused.isdisjoint(_covering(host)) for host in named):
            draft.left_out("A denied domain covers these, in whole or in part.", at)
    admitted, wider_than_admitted = set(hosts), {each for host in hosts for each in _covering(host)}
    for at, named in denies.items():
        if not named or any(_overlaps(host, admitted, wider_than_admitted) for host in named):
            draft.wider(NO_DENIED_HOSTS, at)
        else:
            draft.left_out("These need no rule: no listed host covers them.", at)


def _overlaps(denied: Host, admitted: set[Host], wider_than_admitted: set[Host]) -> bool:
    if denied in wider_than_admitted or denied._replace(port=None) in wider_than_admitted:
        return True
    # A deny of every port also meets an allow of one.
    names = {each.name for each in _covering(denied)}
    return any(
        host.name in names and (denied.port is None or host.port in (None, denied.port)) for host in admitted
    )


def _covering(host: Host) -> set[Host]:
    """The patterns that cover all that this one does."""
    labels = host.name.split(".")
    names = {host.name, *(".".join(["*", *labels[cut:]]) for cut in range(1, len(labels) + 1))}
    return {Host(name, port) for name in names for port in (host.port, None)}


def _hosts(pattern: str) -> list[Host]:
    """`**.name` is the name and all beneath it. Empty if a policy cannot spell it."""
    if pattern == "*":
        return [_EVERY_HOST]
    spellings = (pattern[3:], pattern[1:]) if pattern.startswith("**.") else (pattern,)
    try:
        return [parse_host(each) for each in spellings]
    except FumehoodError:
        return []
