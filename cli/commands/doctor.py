"""fumehood doctor"""

import os
import signal
import tempfile
from collections.abc import Iterable
from typing import TypedDict

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import COULD_NOT_TELL, NO, YES
from fumehood.base.text import printable
from fumehood.base.version import VERSION
from fumehood.cli.commands.show import read_receipt
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.enforce import host
from fumehood.linux.mount_table import MountTable
from fumehood.observer.events import GapEntry
from fumehood.policy.model import RuleSource
from fumehood.service.record_files import check_state_folder
from fumehood.session.client.caller import Caller
from fumehood.session.client.request import RunRequest
from fumehood.session.supervisor.canary_session import run_trial, try_host_policy
from fumehood.state.folder import StateFolder

_TRIAL = (
    "echo > inside; echo > ../outside; unshare --user --map-root-user --mount true && echo > nested; true"
)


class _Result(TypedDict):
    ok: bool
    cause: str | None
    fix: str | None


class _Check(_Result):
    name: str


class _Backend(_Result):
    checks: list[_Check]
    gaps: list[GapEntry]


class _Findings(TypedDict):
    ok: bool
    backend: str | None  # the one that `run` would choose
    checks: list[_Check]
    backends: dict[str, _Backend]


class _Report(_Findings):
    version: str
    kernel: str


def _pass_stages(stages: Iterable[host.Stage]) -> list[_Check]:
    """Stops at the first that fails, since the later ones build on it."""
    results: list[_Check] = []
    for stage in stages:
        try:
            stage.check()
        except (FumehoodError, OSError) as failure:
            error = explain(failure)
            return [*results, {"name": stage.name, "ok": False, "cause": error.cause, "fix": error.fix}]
        results.append({"name": stage.name, "ok": True, "cause": None, "fix": None})
    return results


def _try_session(backend: str, caller: Caller, gaps: list[GapEntry]) -> None:
    """A real session, canary included, in a state folder of its own."""
    with tempfile.TemporaryDirectory(prefix="fumehood-doctor-") as folder, open(os.devnull, "r+b") as null:
        root, outside = f"{folder}/work/root", f"{folder}/work/outside"
        os.makedirs(root)
        for path in (folder, f"{folder}/work", root):
            os.chmod(path, 0o755)
        for path in (f"{folder}/work", root):
            os.chown(path, caller.user.uid, caller.user.gid)
        caller = caller._replace(
            descriptors=dict.fromkeys(range(3), null.fileno()), environment={"PATH": os.defpath}
        )
        state = StateFolder(os.path.realpath(f"{folder}/state"))
        command = ("/bin/sh", "-c", f'cd "$0" && {{ {_TRIAL}; }}', root)
        rules = RuleSource(roots=(root,))
        request = RunRequest(
            command, caller.user, state.path, rules, backend=backend, is_trial=True, has_host_policy=False
        )
        session, status = run_trial(request, caller)
        if status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        receipt = read_receipt(state.log(session))
        gaps += receipt["gaps"]
        if not os.path.exists(f"{root}/nested") and all(gap["code"] != "inner-sandbox" for gap in gaps):
            text = "a user namespace could not be set up, so an inner sandbox (bubblewrap) may not start"
            gaps.append({"code": "inner-sandbox", "text": text})
        facts = {
            "a write inside the root was refused": os.path.exists(f"{root}/inside"),
            "a write outside the root went through": not os.path.exists(outside),
            "a write was not recorded": any(each["path"].endswith("/inside") for each in receipt["changed"]),
            "a denial was not recorded": any(
                each["target"].endswith("/outside") for each in receipt["denied"]
            ),
        }
    for fault, is_absent in facts.items():
        if not is_absent:
            raise FumehoodError(
                f"in a trial session, {fault}", "Do not rely on this back end here; report it."
            )


def _try_host_policy(caller: Caller, backend: str | None) -> None:
    with tempfile.TemporaryDirectory(prefix="fumehood-doctor-") as folder:
        os.chmod(folder, 0o755)
        try_host_policy(StateFolder(os.path.realpath(f"{folder}/state")), caller, backend)


def _examine(caller: Caller, state: StateFolder) -> _Findings:
    # The host is on trial, not the caller's folder.
    os.chdir("/")
    checks = _pass_stages(host.common_stages(MountTable.read()))
    backends: dict[str, _Backend] = {}
    for backend in host.BACKENDS:
        gaps: list[GapEntry] = []
        trial = host.Stage("trial", lambda: _try_session(backend, caller, gaps))  # noqa: B023
        stages = _pass_stages([*host.backend_stages(backend), trial]) if checks[-1]["ok"] else []
        last = (stages or checks)[-1]
        backends[backend] = {
            "ok": last["ok"],
            "cause": last["cause"],
            "fix": last["fix"],
            "checks": stages,
            "gaps": gaps,
        }
    # `auto` goes by the same stages, short of the trial.
    loaded = (
        name for name, each in backends.items() if any(stage["name"] == "trial" for stage in each["checks"])
    )
    chosen = next(loaded, None)
    working = chosen if chosen and backends[chosen]["ok"] else None
    # The trials above had neither, and each can stop every real session.
    if checks[-1]["ok"]:
        checks += _pass_stages([host.Stage("state-folder", lambda: check_state_folder(state))])
        checks += _pass_stages([host.Stage("host-policy", lambda: _try_host_policy(caller, working))])
    return {
        "ok": bool(working) and all(check["ok"] for check in checks),
        "backend": chosen,
        "checks": checks,
        "backends": backends,
    }


def _check_lines(checks: list[_Check]) -> Iterable[str]:
    for check in checks:
        yield f"  ok    {check['name']}" if check["ok"] else f"  FAIL  {check['name']}: {check['cause']}"
        if not check["ok"]:
            yield f"        {check['fix']}"


def _verdict(report: _Report) -> str:
    if report["ok"]:
        return f"`fumehood run` uses {report['backend']}."
    if failed := [check["name"] for check in report["checks"] if not check["ok"] and report["backend"]]:
        return f"`fumehood run` fails until this is mended: {', '.join(failed)}."
    for name, backend in report["backends"].items():
        if backend["ok"]:
            return f"`fumehood run` would choose {report['backend']}, and fail. `--backend {name}` works."
    return "No session has been shown to work here."


def _text(report: _Report) -> str:
    lines = [f"fumehood {report['version']} on Linux {report['kernel']}", *_check_lines(report["checks"])]
    for name, backend in report["backends"].items():
        lines += [
            f"{name}: {'works' if backend['ok'] else 'not available'}",
            *_check_lines(backend["checks"]),
        ]
        lines += [f"  gap   {gap['code']}: {gap['text']}" for gap in backend["gaps"]]
    lines.append(_verdict(report))
    return "\n".join(map(printable, lines))


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_json()
    options = invocation.parse(parser)
    findings: _Findings
    try:
        invocation.require_root()
    except FumehoodError as error:
        check: _Check = {"name": "privilege", "ok": False, "cause": error.cause, "fix": error.fix}
        findings, status = {"ok": False, "backend": None, "checks": [check], "backends": {}}, COULD_NOT_TELL
    else:
        findings = _examine(invocation.caller, invocation.state(options))
        status = YES if findings["ok"] else NO
    report: _Report = {"version": VERSION, "kernel": os.uname().release, **findings}
    if options.json:
        print_json(report)
    else:
        print(_text(report))
    return status
