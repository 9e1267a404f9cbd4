"""What a receipt tells a person of the network: listeners, fetches, connects and unused lookups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from fumehood.base.units import spell_size
from fumehood.observer.receipt.connections import named_target
from fumehood.observer.receipt.gateway_uses import endpoint
from fumehood.observer.receipt.items import BRIEF, FULL, Item, Section, tally

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import ConnectionEntry, FetchEntry, ListenerEntry, Receipt


def _listener(entry: ListenerEntry) -> Item:
    subject = f"{entry['address']} port {entry['port']}/{entry['protocol']}"
    detail = f"published at {entry['published']}" if entry["published"] else ""
    return Item("listened", " on ", subject, tone="info", detail=detail, by=entry["by"])


def _fetch(fetch: FetchEntry) -> Item:
    detail = f"{spell_size(fetch['bytes_sent'])} sent, {spell_size(fetch['bytes_received'])} received"
    if fetch["failed"]:
        detail += f"; {fetch['failed']:,} failed: {fetch['last_failure']}"
    item = Item("fetched", " from ", endpoint(fetch["host"], fetch["port"]), detail=detail, by=fetch["by"])
    item.count, item.tone = max(fetch["count"], fetch["failed"]), "info"
    if fetch["failed"] >= fetch["count"] and not (fetch["bytes_sent"] or fetch["bytes_received"]):
        item.label, item.joint, item.tone = "failed", " to fetch from ", "plain"
    return item


def _connection(entry: ConnectionEntry) -> Item:
    outcome, protocol = entry["outcome"], entry["protocol"]
    if outcome == "connected":
        label, joint, remark = "connected", " to ", f"{entry['failed']:,} failed" if entry["failed"] else ""
    elif outcome == "failed":
        label, joint, remark = "failed", " to connect to ", ""
    elif protocol == "udp":
        label, joint, remark = "sent", " to ", "udp"
    else:
        label, joint, remark = "tried", " to connect to ", "outcome unknown"
    address = entry["target"].rpartition(":")[0].strip("[]") if entry["host"] else ""
    subject, detail = named_target(entry["target"], entry["host"]), ", ".join(filter(None, [address, remark]))
    item = Item(label, joint, subject, detail=detail, count=entry["count"], by=entry["by"])
    item.tone, item.level = (
        "info" if outcome == "connected" else "plain",
        FULL if protocol == "unix" else BRIEF,
    )
    return item


def _connections(receipt: Receipt) -> Iterator[Item]:
    rules = receipt["policy"].get("network")
    rules = rules if isinstance(rules, Mapping) else {}
    let_in = rules.get("host_ports")
    told = {str(each["port"]) for each in receipt["listening"]}
    told.update(map(str, let_in) if isinstance(let_in, list) else ())
    names = {address: each["name"] for each in receipt["lookups"] for address in each["addresses"]}
    servers = {each["server"] for each in receipt["lookups"]}
    # Those through the gateway are the fetches.
    for entry in (each for each in receipt["connected"] if each["protocol"] != "proxy"):
        item, (address, _, port) = _connection(entry), entry["target"].rpartition(":")
        address = address.strip("[]")
        is_local = address.startswith("127.") or address == "::1"
        if is_local and port == "53" and address in servers:
            item.level = FULL  # the names say more
        elif not (is_local or entry["host"]) and address in names:
            item.note = f"an address of {names[address]}, which another program looked up"
        elif is_local and rules.get("private") and entry["outcome"] == "failed" and port not in told:
            told.add(port)
            item.note = (
                f"the session has its own loopback; for a server on the host's, add --host-port {port}"
            )
        yield item


def _lookups(receipt: Receipt) -> Iterator[Item]:
    """A name can carry data out with no connect at all. After a failure, it may be the reason."""
    used = {each["host"] for each in receipt["connected"]}
    level = BRIEF if receipt["exit_code"] else FULL
    for each in receipt["lookups"]:
        if each["name"] not in used:
            detail = "no connect followed" if each["addresses"] else "no address"
            yield Item("looked up", " ", each["name"], detail=detail, by=each["by"], level=level)


def network_section(receipt: Receipt) -> Section:
    items = [*map(_listener, receipt["listening"]), *map(_fetch, receipt["fetches"])]
    items += (*_connections(receipt), *_lookups(receipt))
    return Section(items, tally(Counter(item.label for item in items)))
