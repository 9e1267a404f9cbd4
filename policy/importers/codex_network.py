"""Codex's network: a switch, and domains that hold only while the feature `network_proxy` is on."""

import re

from fumehood.policy.importers.draft import NO_DENIED_HOSTS, Draft
from fumehood.policy.importers.hosts import limit_network
from fumehood.policy.importers.settings_table import Table

_ACCESS = ("allow", "deny", "none")
_PROXY_OPTIONS = ("proxy_url", "socks_url", "enable_socks5", "enable_socks5_udp", "allow_upstream_proxy")
_OPENINGS = ("allow_local_binding", "dangerously_allow_all_unix_sockets")


class Network:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._is_on, self._key = False, ""  # without a key, Codex has no sandbox
        self._proxy_key: str | None = None
        # By pattern or path: the access, and the key that gave it.
        self._domains: dict[str, tuple[str | None, str]] = {}
        self._sockets: dict[str, tuple[str | None, str]] = {}

    def switch(self, is_on: bool, key: str) -> None:
        self._is_on, self._key = is_on, key

    def read_profile(self, table: Table) -> None:
        if (enabled := table.flag("enabled")) is not None:
            self.switch(enabled, table.key_of("enabled"))
        self._read_lists(table)

    def read_feature(self, features: Table) -> None:
        """Its lists are laid over a profile's, so it comes last."""
        if features.holds_table("network_proxy"):
            table = features.table("network_proxy")
            is_on, key = table.flag("enabled"), table.key_of("enabled")
            self._read_lists(table)
        else:
            is_on, key = features.flag("network_proxy"), features.key_of("network_proxy")
        if is_on is not None:
            self._proxy_key = key if is_on else None

    def convert(self) -> None:
        draft, is_sandboxed = self._draft, bool(self._key)
        if self._is_on:
            self._convert_domains()
            self._convert_sockets()
            return
        if is_sandboxed:
            limit_network(f"{self._key}, which leaves the network off", {}, {}, draft)
        reason = "These are not in force " + (
            "while the network is off." if is_sandboxed else "in this mode."
        )
        for path, (access, key) in self._sockets.items():
            if access == "deny":
                draft.socket("deny_sockets", path, key)
            else:
                draft.left_out(reason, key)
        for key in (*filter(None, [self._proxy_key]), *(key for _, key in self._domains.values())):
            draft.left_out(reason, key)

    def _read_lists(self, table: Table) -> None:
        for name, entries in (("domains", self._domains), ("unix_sockets", self._sockets)):
            for spelling in (listed := table.table(name)):
                same = _host_of(spelling) if name == "domains" else spelling
                access, key = listed.choice(spelling, _ACCESS), listed.key_of(spelling)
                earlier = entries.get(same)
                # Of two spellings in one table, the deny wins.
                if earlier and earlier[0] == "deny" and earlier[1].startswith(f"{listed.key}."):
                    self._draft.left_out("A denied domain covers these, in whole or in part.", key)
                    continue
                if earlier:
                    self._draft.left_out("A later entry replaces these.", earlier[1])
                entries[same] = access, key
        for name in _OPENINGS:
            if table.flag(name):
                self._draft.narrower(
                    "A session reaches only those sockets, and under a list of hosts only those local "
                    "addresses, that the policy names.",
                    table.key_of(name),
                )
        for name in _PROXY_OPTIONS:
            if table.take(name) is not None:
                self._draft.left_out("These set up Codex's own proxy.", table.key_of(name))
        self._draft.unknown(table.take_rest(), may_restrict=True)

    def _convert_domains(self) -> None:
        draft = self._draft
        allowed, denied, unset = (
            {key: pattern for pattern, (access, key) in self._domains.items() if access == wanted}
            for wanted in _ACCESS
        )
        for key in unset:
            draft.left_out("These neither allow nor deny.", key)
        if self._proxy_key or allowed:
            limit_network(self._proxy_key or self._key, allowed, denied, draft)
        elif denied:
            draft.wider(NO_DENIED_HOSTS, *denied)
        if draft.lists_hosts and not self._proxy_key:
            draft.narrower(
                "Codex holds to its domains only with features.network_proxy on, and this file does not turn "
                "it on. The policy holds to them anyway.",
                *allowed,
            )

    def _convert_sockets(self) -> None:
        draft = self._draft
        for path, (access, key) in self._sockets.items():
            if access == "deny":
                draft.socket("deny_sockets", path, key)
            elif access != "allow":
                draft.left_out("These neither allow nor deny.", key)
            elif draft.socket("allow_sockets", path, key) and self._proxy_key:
                draft.wider("On Linux, Codex's proxy lets no command connect to these. The policy does.", key)


def _host_of(pattern: str) -> str:
    """Codex takes no notice of a port."""
    return re.sub(r"^([^:]*|\[.*\]):\d+$", r"\1", pattern.strip().lower()).removesuffix(".")
