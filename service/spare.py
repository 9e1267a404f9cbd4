"""What a handler of the service makes before its client comes, so that no start waits for it."""

import os
import re
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.enforce.namespace.layers import barrier_id_map
from fumehood.probes.registration import create_ring
from fumehood.probes.ring import default_size
from fumehood.protocol.peers import is_a_sessions
from fumehood.protocol.plan import WORD
from fumehood.service.callers import service_account
from fumehood.service.supervisor_process import SupervisorProcess


class Spare:
    def __init__(self) -> None:
        self.supervisor = SupervisorProcess(service_account(), is_spare=True)
        self.id_map = barrier_id_map()
        self._ring: int | None = None
        # Every start needs these patterns compiled.
        is_a_sessions("")
        re.compile(WORD)
        # A start tries again, and tells its client what is wrong.
        with suppress(OSError, FumehoodError):
            self._ring = create_ring(default_size())

    def take_ring(self, size: int) -> int | None:
        """None if it has none of that size."""
        ring, self._ring = self._ring, None
        if ring is not None and size != default_size():
            os.close(ring)
            return None
        return ring
