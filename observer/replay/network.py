"""What another policy would have made of a record's IP traffic and fetches."""

from fumehood.observer.replay.judge import Verdict
from fumehood.policy.hosts import Host, HostRules, address_of, parse_host, refusal
from fumehood.policy.model import Policy

_LOOKUP_PORT = 53
_OTHER_PROTOCOL = "a limited network "


def _endpoint(target: str) -> tuple[str, int] | None:
    name, _, port = target.rpartition(":")
    return (name.strip("[]"), int(port)) if port.isdecimal() and len(port) < 6 else None


class NetworkJudge:
    def __init__(self, policy: Policy, recorded: Policy) -> None:
        self._policy, self._recorded = policy, recorded
        self._rules = HostRules(policy)
        self._own_ports: set[int] = set()
        self._credentials = {f"credential {each.variable}": each.upstream for each in policy.credentials}
        self._kept_credentials = {
            rule
            for each in recorded.credentials
            if self._credentials.get(rule := f"credential {each.variable}") == each.upstream
        }
        self._has_names = bool(policy.credentials) or any(
            name != "localhost" and not address_of(name) for name, _ in map(parse_host, policy.only_hosts)
        )
        self._dropped = [
            Host(str(address), port)
            for address, port in HostRules(recorded).addresses()
            if not address.is_global and not self._rules.rule_for(str(address), port or 0)
        ]

    def listen(self, port: int) -> None:
        if 0 < port < 1 << 16:
            self._own_ports.add(port)

    def connect(self, target: str) -> Verdict | None:
        if not self._policy.limits_network:
            return None
        if not (endpoint := _endpoint(target)) or not (address := address_of(endpoint[0])):
            return Verdict("maybe", "no decision", "the recorded address cannot be read")
        port, is_local = endpoint[1], address.is_loopback or address.is_unspecified
        if self._rules.rule_for(*endpoint) or (is_local and port in self._own_ports):
            return None
        # With no proxy to use, the program went straight to an address for which it may have had a name.
        if self._has_names and not self._recorded.limits_network and (port == _LOOKUP_PORT or not is_local):
            note = "no name is recorded, and a listed one would have gone through the proxy"
            return Verdict("maybe", self._policy.network_rule, note)
        return Verdict("refuse", *refusal(self._policy, *endpoint))

    def fetch(self, name: str, port: int, rule: str | None) -> Verdict | None:
        if not self._policy.limits_network or rule in self._kept_credentials:
            return None
        if not (admitting := self._rules.rule_for(name[:300], port)):
            return Verdict("refuse", *refusal(self._policy, name, port))
        dropped = next((each for each in self._dropped if each.port in (None, port)), None)
        if dropped and not address_of(name):
            return Verdict(
                "maybe", admitting, f"if it resolved to {dropped}, which this policy does not list"
            )
        return None

    def denial(self, target: str, rule: str, hint: str) -> Verdict | None:
        """None unless it was a limit on the network that refused."""
        if not rule.startswith(("only-host:", "no-network", _OTHER_PROTOCOL)):
            return None
        if not self._policy.limits_network:
            return Verdict("allow", "default: any IP address", "")
        endpoint = None if rule.startswith(_OTHER_PROTOCOL) else _endpoint(target[:300])
        if endpoint is None:
            return Verdict("refuse", rule, hint)
        if admitting := self._rules.rule_for(*endpoint):
            return Verdict("allow", admitting, "")
        return Verdict("refuse", self._policy.network_rule, hint)
