"""The grant that a denial's hint names, and what it would open."""

from __future__ import annotations

import re
import shlex
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.paths import are_nested
from fumehood.policy.table import GRANTABLE

if TYPE_CHECKING:
    from fumehood.observer.events import Deny

_FIELDS = {flag: field for field, (flag, _) in GRANTABLE.items()}
# A hint's own words are those before its first path.
_FOR_A_PATH = re.compile(
    r"""[^'/]*?allow it with --([a-z-]+) ((?:'[^']*'|"'")+|[\w@%+=:,./-]+?)[,;]?(?: |$)"""
)
_OPENS = {
    "allow_write": "create, change and delete anything at or beneath {}",
    "allow_read": "read anything at or beneath {}",
    "allow_sockets": "connect to the socket {}, and have whatever listens there act for it",
    "only_exec": "run {}",
    "only_hosts": "connect to {}, and send it whatever it can read",
}


class Grant(NamedTuple):
    field: str
    value: str

    @property
    def flag(self) -> str:
        return f"--{GRANTABLE[self.field][0]} {shlex.quote(self.value)}"

    @property
    def opens(self) -> str:
        return f"Until the session ends, each of its processes may {_OPENS[self.field].format(self.value)}."


def grant_for(denial: Deny) -> Grant | None:
    """Only one that covers the denial's own target, since an agent chooses the names in a hint."""
    target, hint = denial["target"], denial["hint"]
    if denial["denied"] == "connect" and not target.startswith(("/", "@")):
        return Grant("only_hosts", target) if f"allow it with --only-host {target}" in hint else None
    if not (found := _FOR_A_PATH.match(hint)) or found[1] not in _FIELDS or found[1] == "only-host":
        return None
    (value,) = shlex.split(found[2])
    # The hint for a new folder may name one further down.
    is_related = value == target or (value[:1] == "/" and are_nested(target, value))
    return Grant(_FIELDS[found[1]], value) if is_related else None
