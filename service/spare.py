"""What a handler of the service makes before its client comes, so that no start waits for it."""

import os
import re
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.namespace.layers import barrier_id_map
from fumehood.enforce.namespace.plan import MountPlan
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.mount_table import MountTable
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules
from fumehood.probes.registration import create_ring
from fumehood.probes.ring import default_size
from fumehood.protocol.peers import is_a_sessions
from fumehood.protocol.plan import WORD, parse_policy
from fumehood.service.callers import service_account
from fumehood.service.planner_process import PlannerProcess
from fumehood.service.supervisor_process import SupervisorProcess


def _rehearse() -> None:
    """The first run of any code in a fork pays for the pages that it touches. This run changes nothing."""
    policy = parse_policy(Policy(roots=("/usr/share",), home="/nowhere", scratch="/nowhere").to_json())
    sandbox = SandboxContext(
        Rules(policy), MountTable.read(), service_account(), "/nowhere", {}, (), Matches({})
    )
    compile_rules(sandbox.rules, sandbox.mounts)
    MountPlan(sandbox, {})


class Spare:
    def __init__(self, *, has_time: bool) -> None:
        """A planner is no help to a client that waits already."""
        self.planner = PlannerProcess(service_account()) if has_time else None
        self.supervisor = SupervisorProcess(service_account(), is_spare=True)
        self.id_map = barrier_id_map()
        self._ring: int | None = None
        # Every start needs these patterns compiled.
        is_a_sessions("")
        re.compile(WORD)
        if has_time:
            with suppress(OSError, FumehoodError):
                _rehearse()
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
