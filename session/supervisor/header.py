"""The first line of a session's log."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.version import VERSION
from fumehood.linux.identity import file_rights_of
from fumehood.observer.live.baseline import linked_later
from fumehood.observer.log.redact import redact, redact_labels
from fumehood.observer.log.writer import FORMAT
from fumehood.session.supervisor.plan import SessionPlan

if TYPE_CHECKING:
    from fumehood.observer.events import Header

_TRACE_WIDTH = 512


def header_of(plan: SessionPlan, backend: str, gaps: Iterable[Gap]) -> Header:
    request, policy, system = plan.request, plan.policy, os.uname()
    owner, environment = plan.sandbox.owner, plan.sandbox.environment
    with file_rights_of(owner):
        linked = linked_later(policy)
    return {
        "kind": "header",
        "format": FORMAT,
        "session": plan.session,
        "name": request.name,
        "profile": request.profile,
        "labels": redact_labels(dict(request.labels)),
        "command": redact(list(request.command)),
        "user": owner.name,
        "uid": owner.uid,
        "caller_uid": plan.caller.uid,
        "home": plan.sandbox.home,
        "cwd": plan.folder,
        "host": system.nodename,
        "kernel": system.release,
        "version": VERSION,
        "backend": backend,
        "started_at": now(),
        "roots": list(policy.roots),
        "policy": policy.to_json(),
        "linked": linked,
        "snapshot": plan.snapshot.facts if plan.snapshot else None,
        "traceparent": environment.get("TRACEPARENT", "")[:_TRACE_WIDTH] or None,
        "tracestate": environment.get("TRACESTATE", "")[:_TRACE_WIDTH] or None,
        "gaps": [{"code": gap.code, "text": gap.text} for gap in gaps],
    }
