"""What /etc/resolv.conf tells a program's resolver."""

from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_text


class ResolverSettings(NamedTuple):
    servers: list[str]
    search: list[str]  # the domains that a name is also tried under


def parse_resolv_conf(text: str) -> ResolverSettings:
    servers, search = [], []
    for key, *values in filter(None, map(str.split, text.lower().splitlines())):
        if key == "nameserver" and values:
            servers.append(values[0].partition("%")[0])
        elif key in ("search", "domain"):
            search = [domain for each in values if (domain := each.strip("."))]
    return ResolverSettings(servers or ["127.0.0.1"], search)


def resolver_settings() -> ResolverSettings:
    with suppress(OSError):
        return parse_resolv_conf(read_text("/etc/resolv.conf"))
    return parse_resolv_conf("")
