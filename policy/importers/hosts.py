"""An agent's lists of domains as the hosts of a policy."""

from collections.abc import Iterator, Mapping

from fumehood.base.errors import FumehoodError
from fumehood.policy.hosts import parse_host
from fumehood.policy.importers.draft import NO_DENIED_HOSTS, Draft
from fumehood.policy.sources.preset_files import load_preset


def limit_network(key: str, allowed: Mapping[str, str], denied: Mapping[str, str], draft: Draft) -> None:
    """`allowed` and `denied` hold patterns, each with its key. With none allowed, the network is off."""
    refused = {host for pattern in denied for host in _hosts(pattern)}
    for denied_key in denied.values():
        draft.wider(NO_DENIED_HOSTS, denied_key)
    if "*" in allowed:
        draft.left_out("These allow every host, and so does the policy.", allowed["*"])
        return
    # Spelt out, since a preset's hosts count only beside others, and the agent must reach its model.
    for host in load_preset(draft.agent).also_hosts:
        draft.add("only_hosts", host)
    draft.wider("Commands in the session can reach the agent's model and sign-in hosts too.", key)
    draft.narrower(
        "The agent itself reaches only the listed hosts, and asks about no other. Add those of another model "
        "provider or of an MCP server to network.only_hosts.",
        key,
    )
    for pattern, allowed_key in allowed.items():
        if not (hosts := list(_hosts(pattern))):
            draft.narrower("Left out: a host is a name, *.name or an address.", allowed_key)
        for host in hosts:
            if host not in refused:
                draft.add("only_hosts", host)


def _hosts(pattern: str) -> Iterator[str]:
    """`**.name` is the name and all beneath it."""
    spellings = (pattern[3:], pattern[1:]) if pattern.startswith("**.") else (pattern,)
    try:
        yield from [str(parse_host(each)) for each in spellings]
    except FumehoodError:
        return
