"""Why a call needs a person's approval, and the names of the rules that an ask shows."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from fumehood.gateways.docker.documents import JsonValue, Struct

OUTSIDE_THE_ROOTS = "docker: no mounts from outside the roots"
PAST_THE_POLICY = "docker: no reach past the policy"
NOT_OWNED = "docker: not made by this session"
LIMITED_NETWORK = "docker: the session's network is limited"
UNKNOWN_ENDPOINT = "docker: unknown endpoint"
OPAQUE_TUNNEL = "docker: BuildKit's tunnels cannot be read"


class ApprovalReason(NamedTuple):
    rule: str  # one of the above, or the name of a rule in the policy
    detail: str = ""


def unsafe_setting(name: str, value: JsonValue) -> ApprovalReason:
    shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return ApprovalReason(PAST_THE_POLICY, f"sets {name}={shown}")


def unknown_settings(fields: Struct, known: frozenset[str]) -> Iterator[ApprovalReason]:
    return (unsafe_setting(name, fields[name]) for name in fields.nonzero_except(known))
