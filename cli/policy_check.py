"""fumehood policy check"""

import os
import re
import shutil
import stat
import sys
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.status import COULD_NOT_TELL, NO, YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser, not_empty, print_json
from fumehood.cli.walls import add_wall_flags, find_walls
from fumehood.enforce.host_defaults import HARMLESS_DEVICES
from fumehood.enforce.namespace.held import gap_at
from fumehood.enforce.policy.model import COMMAND_LINE
from fumehood.enforce.policy.rules import ACTIONS, Action, Rules
from fumehood.linux.mount_table import MountTable
from fumehood.observer import denials
from fumehood.observer.denials import Denials
from fumehood.observer.disk import HostDisk
from fumehood.session.briefing import Briefing

_ENDPOINT = re.compile(r"(?:tcp://)?(?:\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})")
_DOCKER_PORTS = (2375, 2376)
_OWN_FILES = re.compile(r"/dev/(?:std(?:in|out|err)|fd/\d+)|/proc/self/\w+")


class Answer(NamedTuple):
    action: str
    target: str
    allowed: bool
    rule: str
    source: str | None = None
    hint: str | None = None
    gap: Gap | None = None  # why the namespace back end answers otherwise


def _resolve(action: Action, target: str, rules: Rules, *, is_inside: bool) -> str:
    if action == "connect":
        target = target.removeprefix("unix://")
        if target.startswith("@"):
            return target
    if action == "exec" and "/" not in target:
        if not (found := shutil.which(target)):
            raise FumehoodError(f"no program named {target} is on PATH", "Give its path.")
        target = found
    spelt = os.path.abspath(target := os.path.expanduser(target))
    # What the host has in its /tmp says nothing of the session's own.
    return spelt if not is_inside and rules.view.host_path(spelt) != spelt else os.path.realpath(target)


def _of_endpoint(target: str, port: int) -> Answer:
    if port in _DOCKER_PORTS:
        denial = denials.docker_port(target)
        return Answer("connect", target, False, denial.rule, hint=denial.hint)
    return Answer("connect", target, True, "default: any IP address")


def check(walls: Briefing, action: Action, target: str) -> Answer:
    if action == "connect" and (endpoint := _ENDPOINT.fullmatch(target)):
        return _of_endpoint(target, int(endpoint[1]))
    if action in ("write", "read") and (target in HARMLESS_DEVICES or _OWN_FILES.fullmatch(target)):
        return Answer(action, target, True, "default: harmless devices, and the process's own files")
    rules = Rules(walls.policy)
    path = _resolve(action, target, rules, is_inside=walls.session is not None)
    if not walls.session:
        mounts = MountTable.read()
        names = mounts.paths_to(mounts.locate(path)) if path.startswith("/") else []
        path = next((each for each in (path, *names) if rules.judge(action, each).is_explicit_deny), path)
    rule, mode = rules.judge(action, path), HostDisk().mode(path)
    if action in ("write", "read") and (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)):
        rule = rules.judge("write", path)
        if not rule.opens_devices and not rule.is_explicit_deny:
            denial = denials.device(path)
            return Answer(action, path, False, denial.rule, hint=denial.hint)
    gap = (
        None if walls.backend == "bpf-lsm" or walls.policy.audit else gap_at(rules, walls.held, action, path)
    )
    hint = None if rule.allows else Denials(rules, {}).by_rule(rule, path, 0).hint
    source = None if rule.source == COMMAND_LINE else rule.source
    return Answer(action, path, rule.allows, rule.name, source, hint, gap)


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument("action", choices=ACTIONS)
    parser.add_argument("target", type=not_empty, metavar="TARGET", help="a path, a program or HOST:PORT")
    add_wall_flags(parser)
    parser.add_json()
    walls = find_walls(invocation, options := invocation.parse(parser))
    answer = check(walls, options.action, options.target)
    for gap in () if walls.session else walls.gaps:
        print(f"fumehood: {printable(gap.text)}", file=sys.stderr)
    if options.json:
        print_json(answer._asdict() | {"gap": answer.gap and answer.gap._asdict()})
    else:
        source = f" (from {answer.source})" if answer.source and answer.allowed else ""
        lines = [
            f"{'allowed' if answer.allowed else 'denied'}: {answer.action} {answer.target}",
            f"  rule: {answer.rule}{source}{f'; {answer.hint}' if answer.hint else ''}",
            *([f"  gap:  not so on the namespace back end: {answer.gap.text}"] if answer.gap else []),
            *(["  This session is audited, so only tampering is refused."] if walls.policy.audit else []),
        ]
        print("\n".join(map(printable, lines)))
    if answer.gap and walls.backend == "namespace":
        return COULD_NOT_TELL
    return YES if answer.allowed else NO
