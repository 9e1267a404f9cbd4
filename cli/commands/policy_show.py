"""fumehood policy show"""

from collections.abc import Iterator

from fumehood.base.status import YES
from fumehood.cli.effective_policy import add_policy_flags, effective_policy
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.observer.receipt.text import section
from fumehood.policy.model import COMMAND_LINE, Policy
from fumehood.policy.rules import ACTIONS, Action, Rank, Rule, Rules

_NAMED_PATHS = 2


def _with_source(text: str, source: str) -> str:
    return text if source == COMMAND_LINE or text.endswith(source) else f"{text} (from {source})"


def _lines(rules: Rules, action: Action) -> Iterator[str]:
    """The rule that wins comes first. A default that names many paths takes one line."""
    alike: dict[str, list[Rule]] = {}
    for rule in sorted(rules.all, key=lambda rule: -rule.rank):
        if rule.action == action and not (rule.hides and rule.rank == Rank.DENY and action != "read"):
            alike.setdefault(rule.name, []).append(rule)
    for name, (rule, *others) in alike.items():
        paths = [
            each.path for each in (rule, *others) if each.path and not each.glob and each.path not in name
        ]
        more = f" and {len(paths) - _NAMED_PATHS} more" if paths[_NAMED_PATHS:] else ""
        is_named = paths and rule.rank in (Rank.OWN, Rank.DEFAULT)
        where = f": {', '.join(paths[:_NAMED_PATHS])}{more}" if is_named else ""
        yield _with_source(f"{'allow' if rule.allows else 'deny':6}{name}{where}", rule.source)


def _commands(policy: Policy) -> Iterator[str]:
    for verb, commands in (("deny", policy.deny_commands), ("ask", policy.ask_commands)):
        for name in (f"{verb}-command {command}" for command in commands):
            yield _with_source(f"{verb:6}{name}", policy.sources.get(name, COMMAND_LINE))


def _network(policy: Policy) -> Iterator[str]:
    for name in (f"only-host {host}" for host in policy.only_hosts):
        yield _with_source(f"allow {name}", policy.sources.get(name, COMMAND_LINE))
    yield f"deny  {policy.network_rule}" if policy.limits_network else "allow default: any IP address"
    yield from (f"key   {credential}, kept outside" for credential in policy.credentials)
    if policy.docker_socket:
        yield (
            f"docker {policy.docker_socket}, through the gateway"
            + ", BuildKit included" * policy.allow_buildkit
        )


def _environment(policy: Policy) -> Iterator[str]:
    if policy.scrub_env:
        yield "drop secret-shaped variables" + (f", but {', '.join(policy.keep_env)}" * bool(policy.keep_env))
    yield from (f"{name}={value}, unless it is set" for name, value in policy.env_defaults.items())


def _limits(policy: Policy) -> Iterator[str]:
    for name, value, unit in (
        ("timeout", policy.timeout, " s"),
        ("max-execs", policy.max_execs, ""),
        ("ask-timeout", policy.ask_timeout, " s"),
    ):
        if value:
            yield _with_source(f"{name} {value:.15g}{unit}", policy.sources.get(name, COMMAND_LINE))


def main(parser: Parser, invocation: Invocation) -> int:
    add_policy_flags(parser)
    parser.add_json()
    info = effective_policy(invocation, options := invocation.parse(parser))
    policy, rules = info.policy, Rules(info.policy)
    if options.json:
        listed = [
            {
                "action": rule.action,
                "path": rule.path or None,
                "allows": rule.allows,
                "rule": rule.name,
                "source": rule.source if rule.rank in (Rank.ALLOW, Rank.DENY) else None,
            }
            for rule in rules.all
        ]
        print_json({**policy.to_json(), "rules": listed, "gaps": [gap._asdict() for gap in info.gaps]})
        return YES
    sections: dict[str, Iterator[str]] = {action: _lines(rules, action) for action in ACTIONS}
    sections |= {
        "commands": _commands(policy),
        "network": _network(policy),
        "env": _environment(policy),
        "limits": _limits(policy),
        "gaps": (f"{gap.code}: {gap.text}" for gap in info.gaps),
    }
    print(f"The rules of session {info.session}" if info.session else "The rules that `run` would use here")
    print("".join(map(section, sections, sections.values())), end="")
    return YES
