"""The value of --listen."""

import argparse
import re
from typing import NamedTuple

_FORM = re.compile(r"(?:\[(?P<ipv6>[^\[\]\s]+)\]|(?P<host>[\w.-]*))(?::(?P<port>\d{1,5}))?", re.ASCII)


class Address(NamedTuple):
    host: str = "127.0.0.1"
    port: int = 9876

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def listen_address(text: str) -> Address:
    """With no host it is loopback, and not every interface as in other exporters."""
    found, default = _FORM.fullmatch(f":{text}" if text.isdecimal() else text), Address()
    if not found or int(found["port"] or 0) > 0xFFFF:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not HOST:PORT, [IPV6]:PORT, a host, or a port up to 65535"
        )
    return Address(found["ipv6"] or found["host"] or default.host, int(found["port"] or default.port))
