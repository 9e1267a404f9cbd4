"""Puts a session's limits on memory, CPUs and processes into its cgroup."""

import os
from collections.abc import Iterable
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text, write_text
from fumehood.base.paths import is_within, lineage
from fumehood.policy.model import Policy
from fumehood.probes.attachment import has_programs
from fumehood.service.cgroup import SessionCgroup, has_systemd

FLAGS = {"memory": "--max-memory", "cpu": "--max-cpus", "pids": "--max-processes"}  # by controller
_PERIOD_US = 100_000
_MOST_PIDS = 1 << 22
_UNKILLABLE = "-1000"


def _words(folder: str, name: str) -> list[str]:
    with suppress(FileNotFoundError):
        return read_text(f"{folder}/{name}").split()
    return []


def missing_controllers(top: str) -> list[str]:
    """`top` is where cgroup v2 is mounted."""
    return [each for each in FLAGS if each not in _words(top, "cgroup.controllers")]


def _values(policy: Policy) -> dict[str, str]:
    """By controller. The init is one more process."""
    values = {
        "memory": policy.max_memory and str(policy.max_memory),
        "cpu": policy.max_cpus and f"{round(policy.max_cpus * _PERIOD_US)} {_PERIOD_US}",
        "pids": policy.max_processes and str(min(policy.max_processes + 1, _MOST_PIDS)),
    }
    return {controller: value for controller, value in values.items() if value}


def require_controllers(top: str, policy: Policy) -> None:
    if missing := [each for each in missing_controllers(top) if each in _values(policy)]:
        raise FumehoodError(
            f"{FLAGS[missing[0]]} cannot be held: this host's cgroup v2 has no {missing[0]} controller",
            "Go without it, or boot with systemd.unified_cgroup_hierarchy=1 cgroup_no_v1=all "
            f"cgroup_enable={missing[0]}. In a container, have its host delegate the controller.",
        )


def _hand_down(folders: Iterable[str], controller: str) -> None:
    for folder in folders:
        if controller not in _words(folder, "cgroup.subtree_control"):
            write_text(f"{folder}/cgroup.subtree_control", f"+{controller}")


def _size(words: list[str]) -> float:
    return int(words[0]) / int((*words, "1")[1])


def _callers_limits(left: list[str]) -> dict[str, str]:
    """One limit must lift no other, so the tightest of the cgroups that are left behind go along."""
    if guarded := next(filter(has_programs, left), None):
        raise FumehoodError(
            f"a session with limits needs a cgroup outside {guarded}, whose BPF rules it would escape",
            "Go without them, or put them on that unit: MemoryMax=, CPUQuota= and TasksMax=.",
        )
    limits = {}
    for controller in FLAGS:
        found = (_words(folder, f"{controller}.max") for folder in left)
        if values := [words for words in found if words and words[0] != "max"]:
            limits[controller] = " ".join(min(values, key=_size))
    return limits


def apply_limits(cgroup: SessionCgroup, policy: Policy, top: str, usual_parent: str | None) -> None:
    """`usual_parent` is where the session would lie if it had no limits, should that be elsewhere."""
    way = [each for each in reversed(list(lineage(cgroup.folder))) if is_within(each, top)]
    own = [each for each in way[-2:] if os.path.basename(each).startswith(os.path.basename(cgroup.folder))]
    left = [each for each in lineage(usual_parent or top) if is_within(each, top) and each not in way]
    inherited, values = _callers_limits(left), _values(policy)
    # It tells the peak.
    if "memory" in _words(own[0], "cgroup.controllers"):
        with suppress(OSError):
            _hand_down(own, "memory")
    for controller in inherited | values:
        try:
            # systemd hands them down as far as a scope that it has delegated.
            _hand_down(own if has_systemd() and own[1:] else way, controller)
        except OSError as error:
            raise FumehoodError(
                f"the limits cannot be held: the {controller} controller does not reach {cgroup.folder} "
                f"({error.strerror})",
                "Go without them. In a container, move its processes from its top cgroup into one beneath.",
            ) from None
        for folder, limits in ((cgroup.folder, inherited), (cgroup.agent, values)):
            if controller in limits:
                write_text(f"{folder}/{controller}.max", limits[controller])
    # Else a runaway would fill the swap before it died.
    if policy.max_memory and os.path.exists(swap := f"{cgroup.agent}/memory.swap.max"):
        write_text(swap, "0")


class OomShield:
    """Keeps the kernel from choosing Fumehood's own processes in a session that is out of memory.

    A fork would inherit that, and the right to get it back. So the init has it only while it forks nothing.
    """

    def __init__(self, init_pid: int) -> None:
        self._init_pid = init_pid
        self._usual = read_text(f"/proc/{init_pid}/oom_score_adj")

    def lower(self) -> None:
        write_text(f"/proc/{self._init_pid}/oom_score_adj", self._usual)

    def raise_over(self, helpers: Iterable[int]) -> None:
        for pid in (self._init_pid, *helpers):
            with suppress(ProcessLookupError, FileNotFoundError):
                write_text(f"/proc/{pid}/oom_score_adj", _UNKILLABLE)
