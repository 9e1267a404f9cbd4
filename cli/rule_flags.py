"""The flags that give rules, which `run`, `policy` and `context` share."""

import argparse
from collections.abc import Mapping
from functools import partial

from fumehood.cli.invocation import Parser, not_empty
from fumehood.policy import kinds
from fumehood.policy.model import RuleSource
from fumehood.policy.row import Row
from fumehood.policy.table import ROWS


class _PresetNames:
    """Reads the presets only when the help is printed."""

    def __str__(self) -> str:
        from fumehood.policy.sources.preset_files import preset_names, read_preset

        *names, last = sorted(preset_names(), key=lambda name: read_preset(name).implied)
        return f"{', '.join(names)} or {last}"


def _place_in_help(row: Row) -> int:
    """Presets, the other lists, switches that turn something on, limits, and then the rest."""
    kind = row.kind
    groups = (row.key == "presets", isinstance(kind, kinds.Entries), kind is kinds.OFF)
    return (*groups, isinstance(kind, kinds.Limit), True).index(True)


def _parsed(row: Row, text: str) -> object:
    try:
        return row.kind.from_flag(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_rule_flags(parser: Parser, helps: Mapping[str, str] = {}) -> None:
    """`helps` has other words for some fields."""
    add = parser.add_argument_group("rules (each may repeat)").add_argument
    add("--policy", type=not_empty, metavar="FILE", action="append", default=[], help="a policy in TOML")
    no_saved = helps.get("no_saved", "load neither your saved policy nor a trusted .fumehood.toml")
    add("--no-saved", action="store_true", help=no_saved)
    for field, row in sorted(ROWS.items(), key=lambda each: _place_in_help(each[1])):
        if not row.flag:
            continue
        if isinstance(row.kind, kinds.Switch):
            action = add(row.flag, dest=field, action="store_false" if row.kind.default else "store_true")
        else:
            store = "append" if isinstance(row.kind, kinds.Entries) else "store"
            action = add(row.flag, dest=field, action=store, metavar=row.metavar, type=partial(_parsed, row))
        # argparse fills in a help's %(name)s from the action's attributes.
        vars(action).update(help=helps.get(field, row.help), preset_names=_PresetNames())


def rules_in_flags(options: argparse.Namespace) -> RuleSource:
    given = {field: getattr(options, field) for field, row in ROWS.items() if row.flag}
    return RuleSource()._replace(
        **{
            field: tuple(value) if isinstance(value, list) else value
            for field, value in given.items()
            if value is not None
        }
    )


def has_rule_flags(options: argparse.Namespace) -> bool:
    return bool(options.policy or options.no_saved) or rules_in_flags(options) != RuleSource()
