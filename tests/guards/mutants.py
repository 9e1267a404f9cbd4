"""Takes one guard out of a throwaway installation, where rules become what the kernel enforces.

The policy, the recorder and the rules that protect Fumehood stay whole. So the canary passes, the session
starts and claims to hold every rule, and only the suite is left to notice.
"""

from typing import NamedTuple


class Guard(NamedTuple):
    covers: str  # an expression that is true of a `rule` of this guard
    lifted: str  # the fields of a `policy` that has no such rule


GUARDS = {
    "write": Guard(
        "rule.action == 'write' and not rule.hides", "deny_write=(), allow_write=(*policy.allow_write, '/')"
    ),
    "socket": Guard(
        "rule.action == 'connect' and not rule.hides",
        "deny_sockets=(), allow_sockets=(*policy.allow_sockets, '/')",
    ),
    "exec": Guard("rule.action == 'exec' and not rule.hides", "deny_exec=(), only_exec=()"),
    "hidden path": Guard("rule.hides", "deny_read=()"),
}

_IN_THE_RULE_TABLE = """
def _verdict(rule, *rest, whole=_verdict):
    if not rule.allows and rule.rank != Rank.OWN and {covers}:
        rule = rule._replace(allows=True, rank=Rank.ALLOW)
    return whole(rule, *rest)
"""
_IN_THE_MOUNT_PLAN = """
def _plan_without_guard(self, sandbox, *rest, whole=MountPlan.__init__):
    policy = sandbox.rules.policy
    rules = type(sandbox.rules)(policy._replace({lifted}))
    paths = {{path: rule for path, rule in sandbox.matches.paths.items() if not ({covers})}}
    whole(self, sandbox._replace(rules=rules, matches=sandbox.matches._replace(paths=paths)), *rest)

MountPlan.__init__ = _plan_without_guard
"""
# By back end: the definition that is wrapped, wherever it lies, and the code to add to its module.
_MUTATIONS = {
    "bpf-lsm": ("def _verdict(rule: Rule,", _IN_THE_RULE_TABLE),
    "namespace": ("class MountPlan:", _IN_THE_MOUNT_PLAN),
}


def module_to_mutate(package, backend):
    definition = _MUTATIONS[backend][0]
    found = [path for path in package.rglob("*.py") if f"\n{definition}" in path.read_text()]
    assert len(found) == 1, f"`{definition}` is in {len(found)} modules, not in one: mend {__file__}"
    return found[0]


def take_out(guard, backend, installation):
    with module_to_mutate(installation.site / "fumehood", backend).open("a") as module:
        module.write(_MUTATIONS[backend][1].format(**GUARDS[guard]._asdict()))
