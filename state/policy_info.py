"""What a session may know of its own rules. It lies beside its $TMPDIR, and the session cannot change it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_json, read_text, replace_json
from fumehood.base.gaps import Gap
from fumehood.policy.model import Policy, Scratch

# Short, since programs put sockets in $TMPDIR and a socket's path has 108 bytes.
SCRATCH_PLACES = ("/tmp", "/var/tmp", "/run", "/var/lib")


class SessionPolicyInfo(NamedTuple):
    session: str | None
    backend: str | None
    policy: Policy
    held: Policy  # as far as mounts can hold it
    gaps: list[Gap]

    def write(self, path: str, uid: int) -> None:
        told = self
        if self.policy.coarse_feedback:
            coarse = Policy(coarse_feedback=True, private_net=self.policy.private_net)
            told = self._replace(policy=coarse, held=Policy(), gaps=[])
        fields = {**told._asdict(), "policy": told.policy.to_json(), "held": told.held.to_json()}
        replace_json(path, fields, lambda descriptor: os.fchown(descriptor, uid, -1))


def _own_ids() -> Iterator[str]:
    """An inner sandbox may hide the cgroup, and an MCP client the environment."""
    with suppress(OSError):
        yield from re.findall(r"(?m)^0::.*/fumehood-(\w+)/agent$", read_text("/proc/self/cgroup"))
    yield from filter(str.isalnum, [os.environ.get("FUMEHOOD_SESSION", "")])


def own_scratch() -> str | None:
    """None outside a session."""
    folders = (f"{place}/fumehood-{session}" for session in _own_ids() for place in SCRATCH_PLACES)
    return next((folder for folder in folders if os.path.exists(Scratch(folder).policy_info)), None)


def own_policy_info() -> SessionPolicyInfo | None:
    if folder := own_scratch():
        with suppress(OSError, ValueError, KeyError, TypeError):
            fields = read_json(Scratch(folder).policy_info)
            policy, held = (Policy.from_json(fields[name]) for name in ("policy", "held"))
            gaps = [Gap(*gap) for gap in fields["gaps"]]
            return SessionPolicyInfo(fields["session"], fields["backend"], policy, held, gaps)
    return None
