"""Answers a limited session's DNS queries. No query is passed on: a name or a record could carry data out."""

import socket
from collections.abc import Iterable
from contextlib import suppress

import dns.exception
import dns.flags
import dns.message
import dns.name
import dns.opcode
import dns.rdata
import dns.reversename
import dns.rrset
import dns.update  # parsing imports it, for a message of that kind
from dns.rcode import Rcode
from dns.rdata import Rdata
from dns.rdataclass import IN
from dns.rdatatype import RdataType

from fumehood.gateways.http import HttpError
from fumehood.gateways.link import Link, Peer
from fumehood.gateways.names.stand_ins import StandIns
from fumehood.gateways.web.outbound import TLS_PORT, Outbound
from fumehood.gateways.web.parent_proxy import parent_proxy
from fumehood.linux.resolv_conf import resolver_settings
from fumehood.policy.hosts import LOCALHOST, Address, address_of, is_name, refusal

_TTL_SECONDS = 60
_REMEMBERED = 65_536
_Answer = tuple[Rcode, list[Rdata]]
_NO_SUCH_NAME: _Answer = (Rcode.NXDOMAIN, [])

# dnspython would import these at their first use, when its files may be out of reach.
for _kind in (RdataType.A, RdataType.AAAA, RdataType.PTR):
    dns.rdata.get_rdata_class(IN, _kind)  # type: ignore[no-untyped-call]


def _records(addresses: Iterable[Address], kind: RdataType) -> list[Rdata]:
    """For any other type of record, the name exists and has none."""
    version = {RdataType.A: 4, RdataType.AAAA: 6}.get(kind)
    return [dns.rdata.from_text(IN, kind, str(each)) for each in addresses if each.version == version]


class Resolver:
    def __init__(self, link: Link, outbound: Outbound, stand_ins: StandIns) -> None:
        self._link, self._outbound, self._stand_ins = link, outbound, stand_ins
        settings, own_name = resolver_settings(), socket.gethostname().lower()
        self._search, self._ndots = [f".{domain}" for domain in settings.search], settings.ndots
        self._own_names = {own_name + domain for domain in ("", *self._search)}
        self._passed_over: set[tuple[str, RdataType]] = set()
        self._refused: set[str] = set()
        self._logged: set[tuple[int | None, str]] = set()

    async def answer(self, wire: bytes, peer: Peer, is_followed: bool = False) -> bytes | None:
        """None for what is no query. `is_followed` if it comes from a container's network."""
        try:
            query = dns.message.from_wire(wire, question_only=True)
            response = dns.message.make_response(query, recursion_available=True)
        except dns.exception.DNSException:
            return None
        if query.opcode() != dns.opcode.QUERY or len(query.question) != 1:
            response.question = []
            response.set_rcode(Rcode.NOTIMP)
        else:
            code, records = await self._answer(question := query.question[0], peer, is_followed)
            response.set_rcode(code)
            if records and question.rdclass == IN:
                response.answer.append(dns.rrset.from_rdata_list(question.name, _TTL_SECONDS, records))
        return response.to_wire()

    async def _answer(self, question: dns.rrset.RRset, peer: Peer, is_followed: bool) -> _Answer:
        name, policy = question.name.to_text(omit_final_dot=True).lower(), self._link.policy
        if name.rpartition(".")[2] == "localhost":
            return Rcode.NOERROR, _records(LOCALHOST, question.rdtype)
        with suppress(dns.exception.SyntaxError, ValueError):
            return self._reverse(address_of(dns.reversename.to_address(question.name)), question.rdtype)
        is_listed = self._link.hosts.lists(name)
        if is_followed and not is_listed and self._link.find_container:
            found = list(filter(None, map(address_of, await self._link.find_container(name))))
            if found and await self._log(peer, name, found):
                return Rcode.NOERROR, _records(found, question.rdtype)
        if name in self._own_names and not is_listed:
            # As systemd answers it. Servers look it up to print it, so it is no denial.
            return Rcode.NOERROR, _records(LOCALHOST, question.rdtype)
        if self._is_a_second_try(name) or (not is_listed and self._is_an_early_try(name, question.rdtype)):
            return _NO_SUCH_NAME
        if not is_name(name) or not (is_listed or policy.ask_hosts):
            rule, hint = refusal(policy, name, None)
            await self._deny(peer, name, rule, hint if is_name(name) else "no rule can list such a name")
            return _NO_SUCH_NAME
        if not (addresses := self._stand_ins.of(name)):
            rule = f"a session looks up at most {self._stand_ins.most:,} names"
            await self._deny(peer, name, rule, "start a new session")
            return Rcode.SERVFAIL, []
        if not await self._log(peer, name, addresses):
            return Rcode.SERVFAIL, []
        # One that is not listed goes nowhere until a person has approved a connect to it.
        if is_listed and not await self._exists(name):
            return _NO_SUCH_NAME
        return Rcode.NOERROR, _records(addresses, question.rdtype)

    def _reverse(self, address: Address | None, kind: RdataType) -> _Answer:
        """Many tools ask this by themselves, and no rule could allow it. So it is no denial."""
        if not (name := address and self._stand_ins.name_at(address)):
            return _NO_SUCH_NAME
        return Rcode.NOERROR, [dns.rdata.from_text(IN, kind, f"{name}.")] if kind == RdataType.PTR else []

    def _is_a_second_try(self, name: str) -> bool:
        """Resolvers also try each name under the search domains. Its own query is the one that counts."""
        hosts = self._link.hosts
        for stem in (name.removesuffix(domain) for domain in self._search if name.endswith(domain)):
            was_refused = stem in self._refused and not hosts.lists(stem)
            if (was_refused and "." in stem) or (
                not hosts.lists(name) and (was_refused or hosts.lists(stem))
            ):
                return True
        return False

    def _is_an_early_try(self, name: str, kind: RdataType) -> bool:
        """With `ndots:5`, as in Kubernetes, a name's own query comes last. A repeat was meant as it is."""
        stems = [name.removesuffix(domain) for domain in self._search if name.endswith(domain)]
        stem = min(stems, key=len, default="")
        if not 0 < stem.count(".") < self._ndots or (name, kind) in self._passed_over:
            return False
        self._passed_over.update((each, kind) for each in (name, *stems))
        return len(self._passed_over) < _REMEMBERED

    async def _exists(self, name: str) -> bool:
        try:
            # The caller's proxy may be the only one who can tell.
            proxy = parent_proxy(self._link.environment, "https", name, TLS_PORT)
            return bool(proxy or await self._outbound.resolve(name))
        except HttpError:
            return False

    async def _deny(self, peer: Peer, name: str, rule: str, hint: str) -> None:
        if len(self._refused) >= _REMEMBERED:
            self._refused.clear()
        self._refused.add(name)
        await self._link.deny(peer, "connect", name, rule, hint)

    async def _log(self, peer: Peer, name: str, addresses: list[Address]) -> bool:
        """Before the name goes out. The supervisor drops what two queries at once would log twice."""
        if (peer.actor, name) not in self._logged:
            told = list(map(str, addresses))
            if not await self._link.log(
                peer, {"kind": "lookup", "name": name, "server": "gateway", "addresses": told}
            ):
                return False
            if len(self._logged) >= _REMEMBERED:
                self._logged.clear()
            self._logged.add((peer.actor, name))
        return True
