"""The first line of a session's log."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.base.version import VERSION
from fumehood.linux.cgroups import container_in
from fumehood.observer.live.baseline import linked_later
from fumehood.observer.log.redact import redact, redact_labels
from fumehood.observer.log.validation import MisfitError, as_header
from fumehood.observer.log.writer import SIGNED_FORMAT, UNSIGNED_FORMAT
from fumehood.protocol.plan import SessionPlan, Terms
from fumehood.service.requests import bad_request

if TYPE_CHECKING:
    from fumehood.observer.events import Header

_TRACE_WIDTH = 512


def header_of(
    plan: SessionPlan, terms: Terms, backend: str, gaps: Iterable[Gap], *, is_signed: bool
) -> Header:
    policy, system = plan.policy, os.uname()
    owner, environment = terms.owner, plan.environment
    header: Header = {
        "kind": "header",
        "format": SIGNED_FORMAT if is_signed else UNSIGNED_FORMAT,
        "session": terms.session,
        "name": plan.name,
        "profile": plan.profile,
        "labels": redact_labels(dict(plan.labels)),
        "command": redact(list(plan.command)),
        "user": owner.name,
        "uid": owner.uid,
        "caller_uid": terms.caller_uid,
        "home": plan.home,
        "cwd": plan.folder,
        "host": system.nodename,
        "kernel": system.release,
        "version": VERSION,
        "backend": backend,
        "started_at": now(),
        "roots": list(policy.roots),
        "policy": policy.to_json(),
        "linked": linked_later(policy),
        "snapshot": plan.snapshot.facts if plan.snapshot else None,
        "reads": policy.reads,
        "has_names": True,
        "traceparent": environment.get("TRACEPARENT", "")[:_TRACE_WIDTH] or None,
        "tracestate": environment.get("TRACESTATE", "")[:_TRACE_WIDTH] or None,
        "gaps": [{"code": gap.code, "text": gap.text} for gap in gaps],
    }
    if policy.attached:
        header["attached"] = {"cgroup": policy.attached, "container": container_in(policy.attached)}
    # A header that no reader takes would hide the whole log, and the snapshot's facts are the client's word.
    try:
        as_header({**header, "policy": {}})
    except MisfitError as error:
        raise bad_request(f"the plan's {error} is not valid") from None
    return header
