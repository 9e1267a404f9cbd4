"""fumehood doctor"""

import os
import signal
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import TypedDict

from fumehood.base.errors import FumehoodError
from fumehood.base.status import COULD_NOT_TELL, NO, YES
from fumehood.base.text import printable
from fumehood.base.version import VERSION
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.enforce import apparmor, host
from fumehood.linux.mount_table import MountTable
from fumehood.observer.events import GapEntry
from fumehood.observer.log.reader import LogReader
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.policy.model import RuleSource
from fumehood.protocol.verbs import Check
from fumehood.service.callers import SERVICE_ACCOUNT, STAND_IN_ACCOUNT
from fumehood.service.keys import public_key_path
from fumehood.service.limits import FLAGS, missing_controllers
from fumehood.service.network.pasta import find_pasta
from fumehood.service.upkeep import pass_stages
from fumehood.session.client.caller import Caller
from fumehood.session.client.request import RunRequest
from fumehood.session.client.trials import run_trial, try_host_policy
from fumehood.state.folder import StateFolder

_ADD_ACCOUNT = f"useradd --system --no-user-group --shell /usr/sbin/nologin {SERVICE_ACCOUNT}"
# AppArmor may let bubblewrap alone make a user namespace.
_TRIAL = """echo > inside; echo > ../outside
if command -v bwrap; then bwrap --unshare-all --ro-bind / / true
else unshare --user --map-root-user --mount true; fi && echo > nested; true"""


class _Result(TypedDict):
    ok: bool
    cause: str | None
    fix: str | None


class _Backend(_Result):
    checks: list[Check]
    gaps: list[GapEntry]


class _Findings(TypedDict):
    ok: bool
    backend: str | None  # the one that `run` would choose
    checks: list[Check]
    backends: dict[str, _Backend]


class _Report(_Findings):
    version: str
    kernel: str
    through: str | None  # "service" or "root"
    account: str | None  # that records sessions
    public_key: str | None  # the file, if seals are signed


def _state_for_trial(state: StateFolder, folder: str) -> StateFolder:
    """The service chooses a folder aside by itself."""
    return StateFolder(os.path.realpath(f"{folder}/state")) if os.geteuid() == 0 else state


def _try_session(backend: str, caller: Caller, state: StateFolder, gaps: list[GapEntry]) -> None:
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
        state = _state_for_trial(state, folder)
        command = ("/bin/sh", "-c", f'cd "$0" && {{ {_TRIAL}; }}', root)
        rules = RuleSource(roots=(root,))
        request = RunRequest(command, caller.user, state.path, rules, backend=backend, purpose="kernel-trial")
        log, status = run_trial(request, caller)
        if status == 128 + signal.SIGINT:
            raise KeyboardInterrupt
        with log:
            receipt = fold_receipt(LogReader(log, "the trial's log"), is_supervised=False)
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


def _try_host_policy(caller: Caller, state: StateFolder, backend: str | None) -> None:
    with tempfile.TemporaryDirectory(prefix="fumehood-doctor-") as folder:
        os.chmod(folder, 0o755)
        try_host_policy(_state_for_trial(state, folder), caller, backend)


def _examine(caller: Caller, state: StateFolder, found: dict[str, list[Check]]) -> _Findings:
    """`found` are root's checks."""
    # The host is on trial, not the caller's folder.
    os.chdir("/")
    checks = found["host"]
    backends: dict[str, _Backend] = {}
    for backend in host.BACKENDS:
        gaps: list[GapEntry] = []
        trial = host.Stage("trial", lambda: _try_session(backend, caller, state, gaps))  # noqa: B023
        if (stages := found.get(backend, [])) and stages[-1]["ok"]:
            stages += pass_stages([trial])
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
        checks += found["state-folder"]
        checks += pass_stages([host.Stage("host-policy", lambda: _try_host_policy(caller, state, working))])
    return {
        "ok": bool(working) and all(check["ok"] for check in checks),
        "backend": chosen,
        "checks": checks,
        "backends": backends,
    }


def _check_lines(checks: list[Check]) -> Iterable[str]:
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


def _notes(report: _Report) -> Iterable[str]:
    if report["through"] == "service":
        yield "  ok    service: your sessions need no sudo"
    if report["account"] == STAND_IN_ACCOUNT:
        yield f"  note  there is no account {SERVICE_ACCOUNT}, so recorders run as '{STAND_IN_ACCOUNT}'"
        yield f"        Its other processes could kill a recorder. As root, run `{_ADD_ACCOUNT}`."
    if report["public_key"]:
        yield f"  ok    seals are signed: `fumehood verify --key` takes {report['public_key']}"
    elif report["account"]:
        yield "  note  seals are unsigned, since there is no key; `fumehood serve` makes one"
    with suppress(FumehoodError):
        if missing := missing_controllers(host.cgroup_mount(MountTable.read()).point):
            flags = ", ".join(FLAGS[each] for each in missing)
            yield f"  note  cgroup v2 lacks the controllers for {flags}, so `run` refuses those"
    if any(apparmor.OBSTACLE in gap["text"] for each in report["backends"].values() for gap in each["gaps"]):
        yield "  note  AppArmor limits user namespaces, so Codex's and Claude Code's sandboxes cannot start"
        yield "        Sessions are not weakened. To let bubblewrap work, run as root:"
        yield from (f"          {command}" for command in apparmor.FIX)
    if not find_pasta():
        yield "  note  the package passt is missing, which --private-net needs for an open network"


def _text(report: _Report) -> str:
    lines = [f"fumehood {report['version']} on Linux {report['kernel']}", *_check_lines(report["checks"])]
    lines += _notes(report)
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
    state, through, account = invocation.state(options), None, None
    try:
        with invocation.root_link(state) as root:
            through, account = "root" if root.child else "service", root.await_welcome()["account"]
            found = root.ask({"kind": "check"})["checks"]
    except FumehoodError as error:
        check: Check = {"name": "privilege", "ok": False, "cause": error.cause, "fix": error.fix}
        findings, status = {"ok": False, "backend": None, "checks": [check], "backends": {}}, COULD_NOT_TELL
    else:
        findings = _examine(invocation.caller, state, found)
        status = YES if findings["ok"] else NO
    report: _Report = {
        "version": VERSION,
        "kernel": os.uname().release,
        "through": through,
        "account": account,
        "public_key": key if os.path.exists(key := public_key_path(state)) else None,
        **findings,
    }
    if options.json:
        print_json(report)
    else:
        print(_text(report))
    return status
