"""What cannot be held or seen in a session's containers, or in what it is attached to."""

import os
from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.gaps import Gap
from fumehood.base.text import counted
from fumehood.policy.followed import NEED_HOOKS, NEVER_HELD, flags_among
from fumehood.policy.model import Policy

CGROUP_TOP = "/sys/fs/cgroup"


def obstacle_to_following(policy: Policy) -> str | None:
    """Why the session's containers cannot be its members, as far as that shows without asking the engine."""
    if not os.path.exists(f"{CGROUP_TOP}/cgroup.controllers"):
        return "the host runs them in cgroup v1"
    with suppress(OSError):
        if os.stat(policy.docker_socket or "").st_uid != 0:
            return "the engine's socket is not root's, as with a rootless engine or Docker Desktop"
    return None


def unfollowed(reason: str) -> Gap:
    return Gap("containers", f"what happens inside containers is neither recorded nor confined: {reason}")


def gaps_of_containers(policy: Policy, *, has_hooks: bool) -> Iterator[Gap]:
    if reason := obstacle_to_following(policy):
        yield unfollowed(reason)
        return
    yield Gap(
        "engine",
        "what the container engine does itself, as in a build or `docker cp`, is not recorded or confined",
    )
    if never := flags_among(policy, ("only_exec", *NEVER_HELD)):
        yield Gap("container-rules", f"these rules do not hold inside containers: {', '.join(never)}")
    if not has_hooks and (unheld := [each for each in flags_among(policy, NEED_HOOKS) if each not in never]):
        yield Gap("container-rules", f"inside containers, only bpf-lsm holds {', '.join(unheld)}")


def gaps_of_attaching(policy: Policy, found: int) -> Iterator[Gap]:
    were = counted(found, "process was", "processes were")
    yield Gap("unknown-past", f"{were} running already; what happened before the session began is unknown")
    yield Gap(
        "leaves-cgroup",
        "what is started outside the cgroup, as through systemd, Docker or with root's rights, is not seen",
    )
    if flags_among(policy, NEED_HOOKS):
        yield Gap("open-files", "the rules do not reach what was open, mapped or running already")
    if policy.limits_network:
        yield Gap(
            "attached-network",
            "raw packets, and lookups through nscd or systemd-resolved's socket, pass the list of hosts",
        )
