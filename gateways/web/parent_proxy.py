"""Finds the parent proxy: the caller's own, as https_proxy and the like name it."""

import base64
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from fumehood.gateways.http import Headers, HttpError
from fumehood.policy.hosts import address_of, is_loopback


class ParentProxy(NamedTuple):
    name: str
    port: int
    is_tls: bool
    headers: Headers


def parent_proxy(environment: Mapping[str, str], scheme: str, name: str, port: int) -> ParentProxy | None:
    def setting(variable: str) -> str:
        return environment.get(variable, environment.get(variable.upper(), "")).strip()

    url = setting(f"{scheme}_proxy") or setting("all_proxy")
    exceptions = setting("no_proxy").lower().replace(",", " ").split()
    if not url or is_loopback(name) or any(_covers(each, name, port) for each in exceptions):
        return None
    try:
        return _parse(url if "://" in url else f"http://{url}")
    except ValueError:
        # Going direct instead would get round a proxy that the user relies on.
        raise HttpError(
            502, f"the caller's {scheme}_proxy or all_proxy is no http:// or https:// URL"
        ) from None


def _parse(url: str) -> ParentProxy:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError
    headers = []
    if parts.username is not None:
        secret = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(secret)))
    is_tls = parts.scheme == "https"
    return ParentProxy(
        parts.hostname.encode("idna").decode(), parts.port or (443 if is_tls else 80), is_tls, headers
    )


def _covers(exception: str, name: str, port: int) -> bool:
    exception = exception.removesuffix(f":{port}") if not address_of(exception) else exception
    if exception == "*":
        return True
    if address := address_of(name):
        with suppress(ValueError):
            return address in ipaddress.ip_network(exception.strip("[]"), strict=False)
        return False
    return f".{name}".endswith(f".{exception.lstrip('*').strip('.')}")
