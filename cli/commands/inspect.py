"""fumehood inspect"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Literal, TypedDict

import psutil

from fumehood.base.status import YES
from fumehood.base.text import command_line, counted, printable
from fumehood.cli.commands.show import read_receipt
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.observer.receipt.text import section
from fumehood.policy.model import Policy
from fumehood.protocol.control import SupervisorWatch, supervisor_pid
from fumehood.service.cgroup import GRACE_SECONDS
from fumehood.service.teardown import cgroup_in
from fumehood.session.cleanup.metrics import overdue_ms
from fumehood.session.processes import live_processes
from fumehood.state.folder import StateFolder, Summary

if TYPE_CHECKING:
    from fumehood.linux.processes import Process
    from fumehood.observer.events import Address, Attachment, GapEntry, GrantEntry
    from fumehood.observer.receipt.model import AskEntry, Attributed, ContainerEntry, State

    class _Use(TypedDict):
        cpu_seconds: float | None
        memory_bytes: int | None

    class _Process(Process, _Use):
        id: int | None  # of its exec

    class _Listener(Attributed, Address):
        published: str | None
        pids: list[int]

    class _Would(TypedDict):
        stop: str
        reap: str

    class _Report(TypedDict):
        session: str
        name: str | None
        profile: str
        user: str
        state: State
        backend: str
        roots: list[str]
        policy: Mapping[str, object]
        gaps: list[GapEntry]
        supervisor_pid: int | None
        supervisor_fault: Literal["stopped", "silent"] | None
        cgroup: str | None
        attached: Attachment | None
        log: str
        processes: list[_Process]
        listening: list[_Listener]
        asks: list[AskEntry]
        grants: list[GrantEntry]
        containers: list[ContainerEntry]
        would: _Would


_LONGEST_DELAY_MS = 5_000


def _use_of_host(pid: int) -> _Use:
    try:
        process = psutil.Process(pid)
        times = process.cpu_times()
        return {"cpu_seconds": round(times.user + times.system, 2), "memory_bytes": process.memory_info().rss}
    except psutil.Error:
        return {"cpu_seconds": None, "memory_bytes": None}


def _fault_of_supervisor(state: StateFolder, session: str) -> Literal["stopped", "silent"] | None:
    watch = SupervisorWatch(session, supervisor_pid(state, session))
    watch.look()
    if watch.is_stopped:
        return "stopped"
    return "silent" if overdue_ms(state, session) > _LONGEST_DELAY_MS and not watch.is_running else None


def _report_of(state: StateFolder, summary: Summary) -> _Report:
    receipt = read_receipt(state.log(summary.session))
    manifest = state.manifest(summary.session)
    cgroup = cgroup_in(manifest)
    attached = receipt["attached"]
    exec_ids = {run["pid"]: run["id"] for run in receipt["ran"]}
    processes: list[_Process] = [
        {**each, **_use_of_host(each["pid"]), "id": exec_ids.get(each["pid"])}
        for each in live_processes(state, summary.session)
    ]
    recorded = {(each["port"], each["protocol"]): each for each in receipt["listening"]}
    listening: dict[tuple[object, ...], _Listener] = {}
    for process in processes:
        for each in process["listening"]:
            known = recorded.get((each["port"], each["protocol"]))
            published = known["published"] if known and known.get("is_published") else None
            entry: _Listener = {
                **each,
                "published": published,
                "by": known["by"] if known else [],
                "pids": [],
            }
            listening.setdefault(tuple(each.values()), entry)["pids"].append(process["pid"])
    is_supervised = receipt["state"] in ("running", "kept")
    if manifest is None:
        would_stop = would_reap = "do nothing: it has ended"
    else:
        count = counted(len(processes), "process", "processes")
        would_stop = f"end {count} (SIGTERM, then SIGKILL after {GRACE_SECONDS:.0f} s) and clear up"
        is_confining = bool(processes)
        if manifest.attached_id:
            would_stop = f"detach, and leave {count} running"
            is_confining &= manifest.has_followed_rules
        reasons = {"its supervisor is alive": is_supervised, "it has live processes": is_confining}
        spared = next((f"spare it: {reason}" for reason, holds in reasons.items() if holds), None)
        what = "detach it" if manifest.attached_id else "remove its cgroups, rules and temporary folder"
        would_reap = spared or f"{what} once it is old enough"
    return {
        "session": receipt["session"],
        "name": receipt["name"],
        "profile": receipt["profile"],
        "user": receipt["user"],
        "state": receipt["state"],
        "backend": receipt["backend"],
        "roots": receipt["roots"],
        "policy": receipt["policy"],
        "gaps": receipt["gaps"],
        "supervisor_pid": manifest.supervisor_pid if manifest and is_supervised else None,
        "supervisor_fault": _fault_of_supervisor(state, summary.session) if is_supervised else None,
        "cgroup": (attached["cgroup"] if attached else cgroup.agent) if cgroup else None,
        "attached": attached,
        "log": state.log(summary.session),
        "processes": processes,
        "listening": list(listening.values()),
        "asks": [ask for ask in receipt["asks"] if is_supervised and ask["decision"] is None],
        "grants": receipt["grants"],
        "containers": [each for each in receipt["containers"] if each["state"] in ("created", "left")],
        "would": {"stop": would_stop, "reap": would_reap},
    }


def _tree(processes: list[_Process]) -> Iterator[str]:
    pids = {process["pid"] for process in processes}
    children: dict[int | None, list[_Process]] = {}
    for process in reversed(processes):
        children.setdefault(process["ppid"] if process["ppid"] in pids else None, []).append(process)
    pending = [(process, 0) for process in children.get(None, [])]
    while pending:
        process, depth = pending.pop()
        figures = f"{process['cpu_seconds'] or 0:7.1f} s {(process['memory_bytes'] or 0) / 2**20:7.1f} MiB"
        yield f"{process['pid']:<8}{figures}  {'  ' * depth}{command_line(process['argv'], 80)}"
        pending += [(child, depth + 1) for child in children.get(process["pid"], [])]


def _rule_lines(stored: Mapping[str, object]) -> Iterator[str]:
    for key, value in (policy := Policy.from_json(stored)).settings():
        if key != "files.roots":
            yield f"{key}: {value}"
    yield from (f"in containers, no program named {name}" for name in policy.deny_in_containers)
    yield "only a rule that is listed here refuses" if policy.attached else "the default policy"


def process_tree(state: StateFolder, session: str) -> Iterator[str]:
    found = live_processes(state, session)
    return _tree([{**each, **_use_of_host(each["pid"]), "id": None} for each in found])


def _listener_line(listener: _Listener) -> str:
    line = "{address} port {port}/{protocol}, pid ".format(**listener) + ", ".join(map(str, listener["pids"]))
    return f"{line}, published at {listener['published']}" if listener["published"] else line


def _text(report: _Report) -> str:
    name = f" ({report['name']})" if report["name"] else ""
    supervisor = f", supervisor pid {report['supervisor_pid']}" if report["supervisor_pid"] else ""
    fault = report["supervisor_fault"]
    sections: dict[str, Iterable[str]] = {
        "warning": [f"the supervisor is {fault}: the rules hold, but the record is behind"] if fault else [],
        "attached": [report["attached"]["cgroup"]] if report["attached"] else [],
        "roots": report["roots"],
        "rules": _rule_lines(report["policy"]),
        "granted": (each["rule"] for each in report["grants"]),
        "waiting": (
            f"ask {ask['id']}, since {ask['asked_at'][11:19]} UTC: {ask['what']}" for ask in report["asks"]
        ),
        "gaps": (f"{gap['code']}: {gap['text']}" for gap in report["gaps"]),
        "processes": list(_tree(report["processes"])) or ["none"],
        "listening": map(_listener_line, report["listening"]),
        "docker": (
            f"container {each['id'][:12]} {each['name'] or ''} ({each['image']})"
            for each in report["containers"]
        ),
        "log": [report["log"]],
        "stop": [f"would {report['would']['stop']}"],
        "reap": [f"would {report['would']['reap']}"],
    }
    which = f"session {report['session']}{name} of {report['user']}"
    headline = f"{which}: {report['state']} [{report['backend']}]{supervisor}"
    return f"{printable(headline)}\n" + "".join(map(section, sections, sections.values()))


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session()
    parser.add_json()
    options = invocation.parse(parser)
    state = invocation.state(options)
    report = _report_of(state, invocation.find(state, options.session))
    if options.json:
        print_json(report)
    else:
        print(_text(report), end="")
    return YES
