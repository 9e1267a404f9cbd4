"""A session's live processes, with their use of the host and their ports."""

import socket
from collections.abc import Iterable

from fumehood.base.text import Json
from fumehood.observer.redact import redact
from fumehood.session.state import StateFolder
from fumehood.session.teardown import cgroup_in


def describe(pids: Iterable[int]) -> list[Json]:
    """Leaves out those that have ended meanwhile."""
    described = []
    for pid in pids:
        # Most sessions leave nothing running, and should not pay for this import.
        import psutil

        try:
            process = psutil.Process(pid)
            facts = process.as_dict(
                ["ppid", "name", "cmdline", "cpu_times", "memory_info", "net_connections"]
            )
        except psutil.Error:
            continue
        ports = {
            (each.laddr.ip, each.laddr.port, "tcp" if each.type == socket.SOCK_STREAM else "udp")
            for each in facts["net_connections"] or ()
            if each.laddr
            and (each.status == psutil.CONN_LISTEN or (each.type == socket.SOCK_DGRAM and not each.raddr))
        }
        times, memory = facts["cpu_times"], facts["memory_info"]
        described.append(
            {
                "pid": pid,
                "ppid": facts["ppid"],
                "argv": redact(facts["cmdline"] or [facts["name"] or ""]),
                "cpu_seconds": round(times.user + times.system, 2) if times else None,
                "memory_bytes": memory.rss if memory else None,
                "listening": [
                    dict(zip(("address", "port", "protocol"), each, strict=True)) for each in sorted(ports)
                ],
            }
        )
    return described


def live_processes(state: StateFolder, session: str) -> list[Json]:
    """Needs no supervisor, and no root for the session's owner."""
    manifest = state.manifest(session)
    cgroup = cgroup_in(manifest)
    return describe(cgroup.pids(but=manifest.init_pid)) if manifest and cgroup else []
