"""What `run --name` does about other sessions of that name."""

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.waiting import wait_until
from fumehood.observer.log.reader import LogReader
from fumehood.policy.model import Policy
from fumehood.protocol.plan import SessionPlan
from fumehood.session.client.connection import SessionConnection
from fumehood.session.client.joining import join
from fumehood.session.client.request import RunRequest
from fumehood.state.folder import StateFolder, Summary

# A killed supervisor closes its socket a moment before its monitor drops the lock.
_DYING_SECONDS = 0.5


def taken_by_another(request: RunRequest) -> FumehoodError:
    return FumehoodError(
        f"a live session named {request.name} exists, and belongs to another user", "Choose another name."
    )


def abandoned_namesakes(state: StateFolder, request: RunRequest) -> list[Gap]:
    from fumehood.service.teardown import cgroup_in

    warnings = []
    for summary in filter(None, map(state.summary, state.uncleared())):
        cgroup = cgroup_in(state.manifest(summary.session))
        if (
            (summary.name, summary.uid) == (request.name, request.owner.uid)
            and cgroup
            and cgroup.is_populated()
        ):
            text = f"an abandoned session of this name still runs; use `fumehood stop {summary.session}`"
            warnings.append(Gap("abandoned-namesake", text))
    return warnings


def join_namesake(state: StateFolder, request: RunRequest, plan: SessionPlan) -> SessionConnection | None:
    """None if the name is free, or has just come free."""
    name = request.name or ""
    namesake = state.live_namesake(name)
    if namesake is None:
        return None
    _check_reusable(state, request, plan, namesake)
    try:
        return join(state, namesake, plan.environment)
    except FumehoodError:
        if wait_until(lambda: not state.live_namesake(name), _DYING_SECONDS):
            return None
        raise


def _rule_lines(policy: Policy) -> set[str]:
    return {f"{key} {value}" for key, value in policy.settings()}


def _check_reusable(state: StateFolder, request: RunRequest, plan: SessionPlan, namesake: Summary) -> None:
    which = f"a live session named {request.name} exists"
    replace = f"Choose another name, or end it with `fumehood stop {request.name}`."
    if namesake.uid != request.owner.uid:
        raise taken_by_another(request)
    if not request.reuse:
        raise FumehoodError(which, f"Add --keep --reuse to join it. {replace}")
    with open(state.log(namesake.session), "rb") as file:
        header = LogReader(file, file.name).header
    theirs = _rule_lines(Policy.from_json(header["policy"]))
    ours = _rule_lines(plan.policy)
    if request.snapshot and not header.get("snapshot"):
        ours.add("snapshot")
    if request.backend not in ("auto", namesake.backend):
        theirs.add(f"backend {namesake.backend}")
        ours.add(f"backend {request.backend}")
    if theirs != ours:
        difference = [f"-{line}" for line in sorted(theirs - ours)] + [
            f"+{line}" for line in sorted(ours - theirs)
        ]
        raise FumehoodError(
            f"{which}, but its policy differs (- its own, + this one): {'; '.join(difference)}",
            f"Give the same rules. {replace}",
        )
