"""What /etc/resolv.conf and /etc/hosts tell a program's resolver."""

import re
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_text


class ResolverSettings(NamedTuple):
    servers: list[str]
    search: list[str]  # the domains that a name is also tried under
    ndots: int  # a name with fewer dots is tried under those first


def parse_resolv_conf(text: str) -> ResolverSettings:
    servers, search, ndots = [], [], 1
    for key, *values in filter(None, map(str.split, text.lower().splitlines())):
        if key == "nameserver" and values:
            servers.append(values[0].partition("%")[0])
        elif key in ("search", "domain"):
            search = [domain for each in values if (domain := each.strip("."))]
        elif key == "options" and (given := re.findall(r"ndots:([0-9]{1,2})\b", " ".join(values))):
            ndots = int(given[-1])
    return ResolverSettings(servers or ["127.0.0.1"], search, ndots)


def resolver_settings() -> ResolverSettings:
    with suppress(OSError):
        return parse_resolv_conf(read_text("/etc/resolv.conf"))
    return parse_resolv_conf("")


def fixed_names() -> dict[str, list[str]]:
    """The names that /etc/hosts gives each address."""
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        lines = (line.partition("#")[0].split() for line in read_text("/etc/hosts").lower().splitlines())
        for address, *given in filter(None, lines):
            names.setdefault(address, []).extend(given)
    return names
