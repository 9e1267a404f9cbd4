"""A supervisor's first steps, while the client still makes its plan. It is the service account by now."""

from __future__ import annotations

import importlib
import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from fumehood.base import hashing
from fumehood.base.errors import FumehoodError, explain
from fumehood.linux import libc
from fumehood.linux.identity import Identity, take_file_rights
from fumehood.linux.mount_table import MountTable
from fumehood.observer.log.shapes import HEADER
from fumehood.policy.model import Policy
from fumehood.policy.sources.gather import host_sources
from fumehood.protocol.plan import WORD, SessionPlan, Terms, parse_policy

if TYPE_CHECKING:
    from fumehood.session.monitor_link import MonitorChannel


def _warm_up() -> None:
    for name in ("session.supervisor.loop", "observer.log.signatures"):
        importlib.import_module(f"fumehood.{name}")
    from fumehood.policy.environment import variable_names
    from fumehood.session.supervisor.start import watch_secrets

    hashing.load()
    # The patterns that these compile, and the names' hashes, are the same for every user.
    watch_secrets(Policy(roots=("/nowhere",), home="/nowhere"), {}, os.getuid(), MountTable.read())
    parse_policy(Policy(roots=("/nowhere",), home="/nowhere", scratch="/nowhere").to_json())
    variable_names({"NAME": ""})
    re.compile(WORD)
    for _, _, pattern in HEADER:
        re.compile(pattern if isinstance(pattern, str) else "")
    # For what that imports. The files are read again when a session comes.
    with suppress(FumehoodError):
        host_sources()


def prepare(monitor: MonitorChannel, monitor_pid: int, is_spare: bool) -> Callable[[], object]:
    if is_spare:
        _warm_up()
    assigned, keys = monitor.receive_with_descriptors()
    if assigned["kind"] != "terms":
        return bool
    terms = Terms(**assigned["terms"])  # type: ignore[arg-type]
    terms = terms._replace(owner=Identity(*terms.owner))
    take_file_rights(terms.owner)
    # Only now, since a change of user resets it.
    libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != monitor_pid:
        return bool
    try:
        of_host = [] if terms.purpose == "kernel-trial" else host_sources()
        monitor.send({"kind": "host-policy", "sources": [each.to_json() for each in of_host]})
        from fumehood.enforce.resolve.secrets import secret_spellings
        from fumehood.session.supervisor import loop, start

        # While the installation can still be read.
        secret_spellings()
        hashing.load()
        signer = None
        for key in keys:
            from fumehood.observer.log.signatures import Signer

            with open(key, "rb") as file:
                signer = Signer(file.read())
        if (message := monitor.receive())["kind"] != "plan":
            return bool
        plan = SessionPlan.from_json(message["plan"])
        start.import_what_it_needs(plan, of_host)
    except Exception as error:
        monitor.send_error(explain(error))
        return bool
    return partial(loop.supervise, start.SessionStart(monitor, terms, plan, of_host, signer))
