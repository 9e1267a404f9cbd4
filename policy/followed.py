"""The rules in cgroups that a session follows: those of its containers, or the one that it is attached to.

Such processes were not started for the default policy, and a container is bounded by its mounts. So all is
allowed there but what a rule refuses by name.
"""

from collections.abc import Iterator
from functools import cached_property

from fumehood.policy.model import COMMAND_LINE, Policy
from fumehood.policy.rules import HIDE_HOME, KERNEL_SETTINGS, OWN_FILES, Rank, Rule, Rules

APPROVED_MOUNT = "container: a mount outside the roots"
# Fields of the policy. Only security hooks can hold these for a process that runs already.
NEED_HOOKS = ("deny_write", "deny_read", "hide_home", "deny_sockets", "deny_exec", "only_exec")
# These need the session's seccomp filter, or its own cgroup.
NEVER_HELD = ("deny_commands", "ask_commands", "max_execs", "max_memory", "max_cpus", "max_processes")
# And these shape a command as it starts.
NEED_A_START = (
    *("private_tmp", "private_net", "publish", "host_ports"),
    *("scrub_env", "credentials", "docker_socket"),
)


def flags_among(policy: Policy, fields: tuple[str, ...]) -> list[str]:
    """Of those that the policy sets."""
    given = {field for field in fields if getattr(policy, field)}
    given |= {"deny_exec"} if policy.deny_in_containers else set()
    return [f"--{policy.rows[field].word}" for field in fields if field in given]


def has_rules(policy: Policy) -> bool:
    """Whether security hooks have anything to refuse there."""
    return not policy.attached or bool(flags_among(policy, NEED_HOOKS))


def _is_held(rule: Rule, policy: Policy) -> bool:
    if rule.allows or rule.rank == Rank.DENY or rule.name == HIDE_HOME:
        return True
    if not policy.attached:
        # A person may approve a mount of the engine's socket, or a privileged container.
        return rule.rank == Rank.OWN and rule.action != "connect" and rule.name != KERNEL_SETTINGS
    # The canary tries Fumehood's own files.
    return (rule.action, rule.rank) == ("exec", Rank.FALLBACK) or (
        rule.name == OWN_FILES and has_rules(policy)
    )


def _rules_of(rules: Rules) -> Iterator[Rule]:
    policy = rules.policy
    for name in policy.deny_in_containers:
        source = policy.sources.get(rule_name := f"deny-exec {name}", COMMAND_LINE)
        yield Rule("exec", f"@{name}", False, Rank.DENY, rule_name, source)
    elsewhere = "attached: no rule refuses it" if policy.attached else APPROVED_MOUNT
    for rule in rules.all:
        if _is_held(rule, policy):
            yield rule
        elif rule.rank == Rank.FALLBACK:
            yield rule._replace(allows=True, name=elsewhere)


class FollowedRules(Rules):
    def __init__(self, rules: Rules) -> None:
        """What a grant adds comes last in `rules`, and so here too."""
        self._own = rules
        self._index(rules.policy, tuple(_rules_of(rules)))

    @cached_property
    def enforced(self) -> Rules:
        return FollowedRules(self._own.enforced) if self.policy.audit else self
