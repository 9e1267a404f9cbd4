"""Spells the rules of a recorded session again, as a policy file would."""

from collections.abc import Sequence

from fumehood.base.paths import is_within, rebase
from fumehood.policy import globs
from fumehood.policy.model import Policy, RuleSource
from fumehood.policy.sources.gather import HOST_POLICY

# The word that starts the name of each field's rules.
_RULE_WORDS = {
    "roots": "root",
    "allow_write": "allow-write",
    "deny_write": "deny-write",
    "deny_read": "deny-read",
    "allow_sockets": "allow-socket",
    "deny_sockets": "deny-socket",
    "deny_exec": "deny-exec",
    "only_exec": "only-exec",
    "deny_commands": "deny-command",
    "ask_commands": "ask-command",
    "only_hosts": "only-host",
}


def from_home(path: str, home: str) -> str:
    return rebase(path, home, "~") if home != "/" and is_within(path, home) else path


def own_rules(policy: Policy, presets: Sequence[RuleSource]) -> RuleSource:
    """Leaves to the host's policy, and to `presets`, the rules that they will bring again."""
    returning = {HOST_POLICY, *(preset.source for preset in presets)}
    names = [preset.source.removeprefix("preset ") for preset in presets]
    nested = {name for preset in presets for name in preset.presets}

    def entries(field: str) -> tuple[str, ...]:
        word = _RULE_WORDS[field]
        own = [
            path for path in getattr(policy, field) if policy.sources.get(f"{word} {path}") not in returning
        ]
        if field in ("deny_write", "deny_read"):
            own = _for_all_roots(own, [*map(globs.escape, policy.roots)])
        return tuple(from_home(path, policy.home) for path in own)

    return RuleSource(
        presets=tuple(name for name in names if name not in nested),
        private_tmp=policy.private_tmp and not any(preset.private_tmp for preset in presets),
        scrub_env=policy.scrub_env and not any(preset.scrub_env for preset in presets),
        keep_env=tuple(
            name for name in policy.keep_env if not any(name in each.keep_env for each in presets)
        ),
        env_defaults={
            name: value
            for name, value in policy.env_defaults.items()
            if not any(name in preset.env_defaults for preset in presets)
        },
        timeout=policy.timeout,
        max_execs=policy.max_execs,
        ask_timeout=policy.ask_timeout,
        network_enabled=policy.network_enabled,
        credentials=policy.credentials,
        docker_socket=policy.docker_socket and from_home(policy.docker_socket, policy.home),
        allow_buildkit=policy.allow_buildkit,
        coarse_feedback=policy.coarse_feedback and not any(preset.coarse_feedback for preset in presets),
    )._replace(**{field: entries(field) for field in _RULE_WORDS})  # type: ignore[arg-type]


def _for_all_roots(paths: list[str], roots: Sequence[str]) -> list[str]:
    """Writes `:roots/…` for what is denied alike in each root."""
    denied = set(paths)

    def spelling(path: str) -> str:
        for root in roots:
            if is_within(path, root) and all(rebase(path, root, other) in denied for other in roots):
                return rebase(path, root, ":roots")
        return path

    return list(dict.fromkeys(map(spelling, paths)))
