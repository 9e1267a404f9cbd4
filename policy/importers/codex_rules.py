"""Codex's .rules files as a policy. Their Starlark is parsed as Python, and never run."""

import ast
import itertools
import math
import re
import warnings

from fumehood.base.errors import FumehoodError
from fumehood.policy.importers.commands import CommandField, add_prefix
from fumehood.policy.importers.draft import NO_DENIED_HOSTS, Draft, Folders, Imported, check_rule_count

_FIELDS: dict[str, CommandField] = {"forbidden": "deny_commands", "prompt": "ask_commands"}
_FIX = 'A rule looks like: prefix_rule(pattern = ["git", "push"], decision = "forbidden")'


def is_rules_file(text: str, file: str) -> bool:
    return file.endswith(".rules") or bool(re.search(r"^prefix_rule *\(", text, re.MULTILINE))


def convert(text: str, file: str, folders: Folders) -> Imported:
    draft = Draft("codex", folders)
    count = 0
    for statement in _statements(text, file):
        key = f"line {statement.lineno}"
        arguments = _prefix_rule(statement)
        if arguments is None:
            _other_statement(statement, key, draft)
            continue
        decision = arguments.get("decision", "allow")
        if decision == "allow":
            draft.left_out("These let a command out of Codex's sandbox, but lift no rule of the policy.", key)
            continue
        choices = _choices(arguments.get("pattern"))
        if not choices or not isinstance(decision, str) or decision not in _FIELDS:
            raise FumehoodError(f"{file}: the rule on {key} lacks a valid pattern or decision", _FIX)
        count += math.prod(map(len, choices))
        check_rule_count(count)
        for words in itertools.product(*choices):
            add_prefix(_FIELDS[decision], words, key, draft)
    draft.wider("Codex also obeys its config.toml and other rules files. Only this file was read.")
    return draft.finish(f"{file}, as Codex's rules on commands")


def _other_statement(statement: ast.stmt, key: str, draft: Draft) -> None:
    match statement:
        case ast.Expr(ast.Call(ast.Name("host_executable"))):
            draft.left_out("A command rule covers each program of its name, wherever it lies.", key)
        case ast.Expr(ast.Call(ast.Name("network_rule"), _, named)):
            if ("decision", "allow") in [(each.arg, getattr(each.value, "value", None)) for each in named]:
                draft.narrower("Where the network is limited, add these hosts to network.also_hosts.", key)
            else:
                draft.wider(NO_DENIED_HOSTS, key)
        case _:
            draft.wider("Left out: only a prefix_rule with literal arguments is read.", key)


def _statements(text: str, file: str) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings(action="ignore"):  # a warning would quote the line
            return ast.parse(text).body
    except SyntaxError as error:
        raise FumehoodError(f"{file} has a syntax error on line {error.lineno or 1}", _FIX) from None
    except (ValueError, RecursionError, MemoryError):
        raise FumehoodError(f"{file} cannot be read as Codex's rules", _FIX) from None


def _prefix_rule(statement: ast.stmt) -> dict[str | None, object] | None:
    match statement:
        case ast.Expr(ast.Call(ast.Name("prefix_rule"), positional, named)) if all(
            each.arg for each in named
        ):
            nodes: dict[str | None, ast.expr] = dict(zip(("pattern", "decision"), positional, strict=False))
            nodes |= {each.arg: each.value for each in named if each.arg in ("pattern", "decision")}
            try:
                return {name: ast.literal_eval(node) for name, node in nodes.items()}
            except (ValueError, TypeError, RecursionError):
                return None
    return None


def _choices(pattern: object) -> list[list[str]]:
    """The words that may stand at each place. Empty if `pattern` is none."""
    places = (
        [each if isinstance(each, list) else [each] for each in pattern] if isinstance(pattern, list) else []
    )
    is_valid = all(place and all(isinstance(word, str) for word in place) for place in places)
    return places if is_valid else []
