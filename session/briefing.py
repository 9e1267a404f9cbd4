"""What a session may know of its own walls. It lies beside its $TMPDIR, and the session cannot change it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_json, read_text, write_all
from fumehood.base.gaps import Gap
from fumehood.enforce.policy.model import Policy, Scratch

# Short, since programs put sockets in $TMPDIR and a socket's path has 108 bytes.
SCRATCH_PLACES = ("/tmp", "/var/tmp", "/run", "/var/lib")


class Briefing(NamedTuple):
    session: str | None
    backend: str | None
    policy: Policy
    held: Policy  # as far as mounts can hold it
    gaps: list[Gap]

    def write(self, path: str, uid: int) -> None:
        fields = {**self._asdict(), "policy": self.policy.to_json(), "held": self.held.to_json()}
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400)
        try:
            write_all(descriptor, json.dumps(fields).encode())
            os.fchown(descriptor, uid, -1)
        finally:
            os.close(descriptor)


def _own_ids() -> Iterator[str]:
    """An inner sandbox may hide the cgroup, and an MCP client the environment."""
    with suppress(OSError):
        yield from re.findall(r"(?m)^0::.*/fumehood-(\w+)/agent$", read_text("/proc/self/cgroup"))
    yield from filter(str.isalnum, [os.environ.get("FUMEHOOD_SESSION", "")])


def own_briefing() -> Briefing | None:
    """None outside a session."""
    for session in _own_ids():
        for place in SCRATCH_PLACES:
            with suppress(OSError, ValueError, KeyError, TypeError):
                fields = read_json(Scratch(f"{place}/fumehood-{session}").briefing)
                policy, held = (Policy.from_json(fields[name]) for name in ("policy", "held"))
                return Briefing(
                    session, fields["backend"], policy, held, [Gap(*gap) for gap in fields["gaps"]]
                )
    return None
