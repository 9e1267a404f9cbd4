"""fumehood policy show"""

from collections.abc import Iterator

from fumehood.base.status import YES
from fumehood.base.text import printable
from fumehood.cli.effective_policy import add_policy_flags, effective_policy
from fumehood.cli.invocation import Invocation, Parser, print_json
from fumehood.observer.receipt.text import section
from fumehood.policy.kinds import Limit
from fumehood.policy.model import COMMAND_LINE, Policy
from fumehood.policy.program_names import names_of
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
        if name.startswith("only-exec ") and (names := names_of(rules.policy.only_exec_names, [rule.path])):
            where = f", called as {' or '.join(names)}"
        yield _with_source(f"{'allow' if rule.allows else 'deny':6}{name}{where}", rule.source)


def _row_lines(policy: Policy) -> Iterator[tuple[str, str]]:
    """What the table of rules shows, each line beside the title of its section."""
    for field, row in policy.rows.items():
        if row.shown is None:
            continue
        (title, line), value = row.shown, getattr(policy, field)
        if not isinstance(line, str):
            if text := line(policy):
                yield (
                    title,
                    _with_source(text, policy.source_of(field)) if isinstance(row.kind, Limit) else text,
                )
        elif isinstance(row.kind, Limit):
            if value:
                yield title, _with_source(line.format(value), policy.source_of(field))
        else:
            for entry in row.kind.texts(value):
                yield title, _with_source(line.format(entry), policy.source_of(field, entry))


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
    sections: dict[str, list[str]] = {action: list(_lines(rules, action)) for action in ACTIONS}
    for title, line in _row_lines(policy):
        sections.setdefault(title, []).append(line)
    sections["gaps"] = [f"{gap.code}: {gap.text}" for gap in info.gaps]
    print(f"The rules of session {info.session}" if info.session else "The rules that `run` would use here")
    if policy.locked_by:
        print(printable(f"The host's policy is locked by {policy.locked_by}"))
    for file in policy.saved:
        print(printable(f"With the saved settings in {file}"))
    print("".join(map(section, sections, sections.values())), end="")
    return YES
