"""Parses a request as the engine will understand it, and rebuilds it for the engine from those parts."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

import h11

from fumehood.gateways.docker.documents import JsonObject, malformed
from fumehood.gateways.http import Headers

MAX_PATH = 2048
MAX_FIELDS = 1000
_VERSION = re.compile(r"/v[0-9.][0-9A-Za-z.-]*(?=/)")  # Podman takes 5.8.0-dev too
_AUTHORITY = re.compile(r"\Ahttps?://[^/?]*")
_FALSE = ("", "0", "no", "false", "none")
FRAMING = (b"connection", b"keep-alive", b"transfer-encoding", b"trailer", b"upgrade")
_SET_BY_GATEWAY = (
    *FRAMING,
    b"host",
    b"content-length",
    b"content-type",
    b"expect",
    b"te",
    b"accept-encoding",
)


@dataclass
class Call:
    method: str
    version: str  # such as "/v1.47", or empty
    path: str
    query: list[tuple[str, str]]
    headers: Headers
    document: JsonObject = field(default_factory=dict)

    def values(self, parameter: str) -> list[str]:
        """Podman takes a name in any case."""
        return [value for name, value in self.query if name.lower() == parameter.lower()]

    def value(self, parameter: str) -> str:
        return next(iter(self.values(parameter)), "")

    def is_on(self, parameter: str) -> bool:
        return any(value.strip().lower() not in _FALSE for value in self.values(parameter))

    def header(self, wanted: bytes) -> bytes:
        return next((value for name, value in self.headers if name == wanted), b"")

    @property
    def target(self) -> str:
        query = f"?{urlencode(self.query)}" if self.query else ""
        return self.version + quote(self.path, safe="/:@") + query

    def request(self, framing: Headers) -> h11.Request:
        kept = [(name, value) for name, value in self.headers if name not in _SET_BY_GATEWAY]
        headers = [(b"host", b"docker"), *kept, *framing]
        return h11.Request(method=self.method, target=self.target, headers=headers)


def is_clean(path: str) -> bool:
    """The engine does not route any other: it redirects to the clean one."""
    return path.isprintable() and {"", ".", ".."}.isdisjoint(path.split("/")[1:])


def parse(request: h11.Request) -> Call:
    raw_path, _, query = _AUTHORITY.sub("", request.target.decode("latin-1")).partition("?")
    if max(query.count("&") + 1, len(request.headers)) > MAX_FIELDS:
        raise malformed(f"it has over {MAX_FIELDS:,} parameters or headers")
    try:
        path = unquote(raw_path, errors="strict")
        parameters = parse_qsl(query, keep_blank_values=True, errors="strict")
    except ValueError:
        raise malformed("its URL is not UTF-8") from None
    names = {name for name, _ in parameters}
    if len(set(map(str.lower, names))) < len(names) or not all(map(str.isascii, names)):
        raise malformed("a parameter's name is spelt in two ways, or is not ASCII")
    if len(path) > MAX_PATH:
        raise malformed(f"its path is over {MAX_PATH:,} characters")
    path = path.removesuffix("/") if path.endswith("/networks/") else path  # the engine has both
    if not path.startswith("/") or not is_clean(path):
        raise malformed("its path is not in its plain form")
    version = found[0] if (found := _VERSION.match(path)) else ""
    return Call(request.method.decode(), version, path[len(version) :], parameters, list(request.headers))
