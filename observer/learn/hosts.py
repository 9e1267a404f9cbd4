"""The hosts that a run needed: those that it was refused, and those that it reached with no rule for them."""

from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.observer.receipt.model import ConnectionEntry, DenialEntry, Receipt
from fumehood.policy.hosts import Host, HostRules, address_of, is_loopback, is_public, parse_host
from fumehood.policy.model import DNS_PORT, DOCKER_PORTS, Policy

_NOBODY = ("timeout", "--unattended")


def _parsed(spelling: str) -> Host | None:
    """A record may come from anywhere, and no name in it becomes a wildcard."""
    with suppress(FumehoodError):
        return None if "*" in spelling or "/" in spelling else parse_host(spelling)
    return None


def refused_host(denial: DenialEntry) -> Host | None:
    """A refused lookup has no port. An address always has."""
    if denial["kind"] != "connect" or not denial["rule"].startswith(("only-host:", "no-network")):
        return None
    host = _parsed(denial["target"])
    return host if host and (host.port or not address_of(host.name)) else None


def refused_by_a_person(receipt: Receipt) -> set[str]:
    """Going by the last answer for each host."""
    answered = (ask for ask in receipt["asks"] if ask["kind"] == "host" and ask["decided_by"] not in _NOBODY)
    last = {ask["what"]: ask["decision"] for ask in answered if ask["decision"] in ("approved", "refused")}
    return {host for host, decision in last.items() if decision == "refused"}


def hazard_of(host: Host) -> str | None:
    address = address_of(host.name)
    if host.port == DNS_PORT:
        return "a name server carries data to anyone, and the gateway looks up names itself"
    if address and not (address.is_global or address.is_loopback):
        return "it is inside your network, where services may trust this machine"
    return None


def _hosts_of(
    entry: ConnectionEntry, target: Host, names: dict[str, list[tuple[str, set[int]]]], unused: set[str]
) -> Iterator[Host]:
    """Names that share an address cannot be told apart, so each that the same program looked up counts."""
    address = address_of(target.name)
    if not entry["host"] or entry["protocol"] != "tcp" or not (address and is_public(address)):
        yield target
    looked_up = names.get(target.name, ())
    if entry["host"]:
        found = [entry["host"], *(name for name, by in looked_up if not by.isdisjoint(entry["by"]))]
    else:
        # As in `curl $(dig +short NAME)`.
        found = [name for name, _ in looked_up if name in unused and not is_loopback(target.name)]
    yield from filter(None, (_parsed(f"{name}:{target.port}") for name in found))


def _reached(receipt: Receipt, policy: Policy) -> Iterator[Host]:
    own_ports = {each["port"] for each in receipt["listening"]}
    names: dict[str, list[tuple[str, set[int]]]] = {}
    for lookup in receipt["lookups"]:
        for address in lookup["addresses"]:
            names.setdefault(address, []).append((lookup["name"], set(lookup["by"])))
    unused = {each["name"] for each in receipt["lookups"]} - {each["host"] for each in receipt["connected"]}
    for entry in receipt["connected"]:
        if entry["protocol"] not in ("tcp", "udp") or not (target := _parsed(entry["target"])):
            continue
        is_own = is_loopback(target.name) and (policy.private_net or target.port in own_ports)
        # A name that was not reached this time is still one that the run wants.
        is_needed = entry["outcome"] != "failed" or (entry["host"] and not is_loopback(target.name))
        if is_needed and not is_own and target.port not in (None, DNS_PORT, *DOCKER_PORTS):
            found = _hosts_of(entry, target, names, unused)
            yield from (each for each in found if entry["outcome"] != "failed" or each != target)


def needed_hosts(receipt: Receipt, policy: Policy) -> list[Host]:
    """Beyond those that `policy` lists."""
    needed = {*filter(None, map(refused_host, receipt["denied"]))}
    approved = (
        ask["what"] for ask in receipt["asks"] if (ask["kind"], ask["decision"]) == ("host", "approved")
    )
    granted = (each["path"] for each in receipt["grants"] if each["rule"].startswith("only-host "))
    needed.update(filter(None, map(_parsed, (*approved, *granted))))
    if not policy.limits_network or policy.audit:
        rules = HostRules(policy)
        needed.update(each for each in _reached(receipt, policy) if not rules.covers(each))
    # Once the port is known, the name's refused lookup needs no rule for all of them.
    with_port = {each.name for each in needed if each.port}
    return sorted((each for each in needed if each.port or each.name not in with_port), key=str)
