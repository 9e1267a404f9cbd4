"""What a credential may say: where its key goes, and in which header."""

import re
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.policy.hosts import is_loopback, parse_host
from fumehood.policy.model import Credential

_URL = re.compile(r"(https?)://([^/?#@\s]+)((?:/[\w.~%!$&'()*+,;=:@-]*)*)", re.ASCII | re.IGNORECASE)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HEADER = re.compile(r"[A-Za-z0-9_-]+")
_FRAMING = ("host", "connection", "content-length", "transfer-encoding", "upgrade")


class Upstream(NamedTuple):
    is_tls: bool
    name: str
    port: int
    path: str  # empty, or with a slash at its start and none at its end


def parse_upstream(url: str) -> Upstream:
    # The URL is not repeated: a key may have been put in it.
    if not (parts := _URL.fullmatch(url)) or "*" in parts[2]:
        raise FumehoodError(
            "an upstream is no URL of one host, or has a user or a query",
            "Write it as https://api.example.org or https://api.example.org/v1.",
        )
    is_tls, host = parts[1].lower() == "https", parse_host(parts[2])
    if not is_tls and not is_loopback(host.name):
        raise FumehoodError(
            f"the key would go to {host} unencrypted",
            "Use https://. Only a loopback upstream may be http://.",
        )
    return Upstream(is_tls, host.name, host.port or (443 if is_tls else 80), parts[3].rstrip("/"))


def check_credential(credential: Credential) -> None:
    parse_upstream(credential.upstream)
    names = {credential.variable, credential.base_url_variable}
    if len(names) != 2 or not all(map(_VARIABLE.fullmatch, names)):
        raise FumehoodError(
            "variable and base_url_variable must name two variables",
            "Give names such as OPENAI_API_KEY and OPENAI_BASE_URL, with no $, and never the key itself.",
        )
    if not _HEADER.fullmatch(credential.header) or credential.header.lower() in _FRAMING:
        raise FumehoodError("header names no header that can carry a key", "Give its name alone: x-api-key.")
    if not (credential.prefix.isascii() and credential.prefix.isprintable()):
        raise FumehoodError("prefix has characters that no header can", 'For example: prefix = "Bearer "')
