"""What another policy would have made of a record's IP traffic and fetches."""

from fumehood.observer.replay.judge import Verdict
from fumehood.policy.hosts import (
    Host,
    HostRules,
    address_of,
    is_loopback,
    parse_host,
    refusal,
    refusal_of_address,
)
from fumehood.policy.model import DNS_PORT, Policy

_OTHER_PROTOCOL = "a limited network "


def _endpoint(target: str) -> tuple[str, int] | None:
    name, _, port = target.rpartition(":")
    return (name.strip("[]"), int(port)) if port.isdecimal() and len(port) < 6 else None


class NetworkJudge:
    def __init__(self, policy: Policy, recorded: Policy, own_name: str, *, knows_names: bool) -> None:
        self._own_name = own_name.lower()
        self._policy, self._recorded, self._knows_names = policy, recorded, knows_names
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
            if not address.is_global and not self._rules.covers(Host(str(address), port))
        ]

    def listen(self, port: int) -> None:
        if 0 < port < 1 << 16:
            self._own_ports.add(port)

    def _refusal(self, name: str, port: int | None) -> Verdict:
        rule, hint = refusal(self._policy, name, port)
        if self._policy.ask_hosts and not (self._policy.private_net and is_loopback(name)):
            return Verdict("maybe", "ask-hosts", "a person would have been asked")
        return Verdict("refuse", rule, hint)

    def _is_limited(self, name: str) -> bool:
        return self._policy.limits_network or (self._policy.private_net and is_loopback(name))

    def lookup(self, name: str) -> Verdict | None:
        is_answered = self._policy.ask_hosts or name.endswith(".arpa") or self._rules.lists(name[:300])
        is_answered = is_answered or f"{name}.".startswith(f"{self._own_name}.")
        return None if is_answered or not self._policy.limits_network else self._refusal(name, None)

    def connect(self, target: str, host: str | None) -> Verdict | None:
        if not (self._policy.limits_network or self._policy.private_net):
            return None
        if not (endpoint := _endpoint(target)) or not (address := address_of(endpoint[0])):
            return Verdict("maybe", "no decision", "the recorded address cannot be read")
        port, is_local = endpoint[1], is_loopback(endpoint[0])
        is_own = is_local and (port in self._own_ports or self._recorded.private_net)
        # The gateway answers any query, and each is judged by its name.
        is_query = port == DNS_PORT and (self._knows_names or not self._policy.limits_network)
        if is_own or is_query or not self._is_limited(endpoint[0]):
            return None
        if host and not is_local and self._rules.rule_for(host[:300], port):
            is_allowed = self._rules.may_resolve_to(address, port)
            return (
                None
                if is_allowed
                else Verdict("refuse", *refusal_of_address(self._policy, host, address, port)[1:])
            )
        if self._rules.rule_for(*endpoint):
            return None
        lacks_name = not (self._knows_names or self._recorded.limits_network)
        if self._has_names and lacks_name and (port == DNS_PORT or not is_local):
            note = "no name is recorded, and it may have been a listed one"
            return Verdict("maybe", self._policy.network_rule, note)
        return self._refusal(host if host and not is_local else endpoint[0], port)

    def fetch(self, name: str, port: int, rule: str | None) -> Verdict | None:
        if not self._is_limited(name) or rule in self._kept_credentials:
            return None
        if not (admitting := self._rules.rule_for(name[:300], port)):
            return self._refusal(name, port)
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
        if rule.startswith(_OTHER_PROTOCOL):
            return Verdict("refuse", rule, hint)
        # A refused lookup has a name and no port.
        if (endpoint := _endpoint(target[:300])) is None and self._rules.lists(target[:300]):
            return Verdict("allow", "only-host: the name is listed", "")
        if endpoint and (admitting := self._rules.rule_for(*endpoint)):
            return Verdict("allow", admitting, "")
        verdict = self._refusal(*endpoint or (target, None))
        return verdict if verdict.would == "maybe" else Verdict("refuse", verdict.rule, hint)
