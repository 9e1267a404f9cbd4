"""Would the rules allow this? For `policy check`, and for an agent that asks its supervisor."""

import os
import re
import stat
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.text import printable
from fumehood.enforce.namespace.held import gap_at
from fumehood.enforce.resolve.host_defaults import HARMLESS_DEVICES
from fumehood.observer.live import denials
from fumehood.observer.live.denials import OwnersDisk
from fumehood.observer.live.disk import HostDisk
from fumehood.policy import program_names
from fumehood.policy.hints import Hints
from fumehood.policy.model import COMMAND_LINE, DOCKER_PORTS, Policy
from fumehood.policy.rules import Action, Rules
from fumehood.state.policy_info import SessionPolicyInfo

_ENDPOINT = r"(?:tcp://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):(\d{1,5})"
_OPEN_NETWORK = "default: any IP address"
_OWN_FILES = r"/dev/(?:std(?:in|out|err)|fd/\d+)|/proc/self/\w+"


class Answer(NamedTuple):
    action: str
    target: str
    allowed: bool
    rule: str
    source: str | None = None
    hint: str | None = None
    gap: Gap | None = None  # why the namespace back end answers otherwise

    def text(self) -> str:
        source = f" (from {self.source})" if self.source and self.allowed else ""
        lines = [
            f"{'allowed' if self.allowed else 'denied'}: {self.action} {self.target}",
            f"  rule: {self.rule}{source}{f'; {self.hint}' if self.hint else ''}",
            *([f"  gap:  not so on the namespace back end: {self.gap.text}"] if self.gap else []),
        ]
        return "\n".join(map(printable, lines))


def _of_endpoint(policy: Policy, target: str, name: str, port: int) -> Answer:
    if port in DOCKER_PORTS:
        denial = denials.docker_port(target)
        return Answer("connect", target, False, denial.rule, hint=denial.hint)
    if not (policy.limits_network or policy.private_net):
        return Answer("connect", target, True, _OPEN_NETWORK)
    # Slow to import. A supervisor with such a network has it already, for its gateway.
    from fumehood.policy.hosts import HostRules, is_loopback, refusal

    if rule := HostRules(policy).rule_for(name, port):
        return Answer("connect", target, True, rule, policy.sources.get(rule))
    rule, hint = refusal(policy, name, port)
    if policy.private_net and is_loopback(name):
        hint = f"the session reaches only its own server there; for the host's, {hint}"
    elif policy.ask_hosts:
        hint = f"it would wait for a person, or {hint}"
    elif not policy.limits_network:
        return Answer("connect", target, True, _OPEN_NETWORK)
    return Answer("connect", target, False, rule, hint=hint)


def without_path(policy: Policy, action: Action, target: str) -> Answer | None:
    """For the targets that are not to be resolved."""
    if action == "connect" and (endpoint := re.fullmatch(_ENDPOINT, target)):
        return _of_endpoint(policy, target, endpoint[1].strip("[]"), int(endpoint[2]))
    if action in ("write", "read") and (target in HARMLESS_DEVICES or re.fullmatch(_OWN_FILES, target)):
        return Answer(action, target, True, "default: harmless devices, and the process's own files")
    return None


def spelt_path(program: str) -> str:
    """Its last name picks the program, where several are one file."""
    import shutil

    found = os.path.expanduser(program) if "/" in program else shutil.which(program, os.F_OK)
    return os.path.abspath(found or program)


def check(
    info: SessionPolicyInfo,
    rules: Rules,
    action: Action,
    path: str,
    spelt: str = "",
    hints: Hints | None = None,
) -> Answer:
    """The caller has resolved the path's symlinks. `spelt` is a program's path before that."""
    if answer := without_path(rules.policy, action, path):
        return answer
    if not path.startswith(("/", "@")) or not {".", ".."}.isdisjoint(path.split("/")):
        raise FumehoodError("the target is no resolved, absolute path", "Give one.")
    path = "/" + "/".join(filter(None, path.split("/"))) if path.startswith("/") else path
    rule, mode = rules.judge(action, path), HostDisk().mode(path)
    if action in ("write", "read") and (stat.S_ISCHR(mode) or stat.S_ISBLK(mode)):
        rule = rules.judge("write", path)
        if not rule.opens_devices and not rule.is_explicit_deny:
            denial = denials.device(path)
            return Answer(action, path, False, denial.rule, hint=denial.hint)
    by_name = action == "exec" and rule.allows and spelt
    if by_name and (refusal := program_names.judge(rules.policy, path, spelt, [spelt])):
        return Answer(action, refusal.target, False, refusal.rule, hint=refusal.hint)
    gap = None if info.backend == "bpf-lsm" or info.policy.audit else gap_at(rules, info.held, action, path)
    hints = hints or Hints(rules.policy, OwnersDisk(), os.environ)
    hint = None if rule.allows else hints.of(rule, path, "change" if mode else "new")
    source = None if rule.source == COMMAND_LINE else rule.source
    return Answer(action, path, rule.allows, rule.name, source, hint, gap)
