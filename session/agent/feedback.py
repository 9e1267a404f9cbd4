"""What an agent is told of its denials and its record: in full, or coarse, with no path or rule."""

from __future__ import annotations

from collections import Counter
from operator import itemgetter
from typing import TYPE_CHECKING

from fumehood.base.text import counted, printable
from fumehood.policy.tool_habits import is_bytecode

if TYPE_CHECKING:
    from fumehood.observer.events import Deny
    from fumehood.observer.receipt.model import Receipt


_MOST_DENIALS, _WIDTH, _RULE_WIDTH, _HINT_WIDTH = 12, 300, 200, 400
_ADVICE = "Retrying, sudo or chmod will not help. Find another way, or tell the user what you need and why."


def of_denials(events: list[Deny], *, coarse: bool) -> str:
    folded: Counter[tuple[str, str, str, str]] = Counter()
    bytecode = set()
    for event in filter(itemgetter("enforced"), events):
        if event["denied"] == "write" and is_bytecode(event["target"]):
            bytecode.add(event["target"])
        else:
            folded[event["denied"], event["target"], event["rule"], event["hint"]] += event["count"]
    # Python has gone on without its cache, so alone that is not worth the agent's attention.
    if not folded:
        return ""
    headline = f"Fumehood's policy refused {counted(len(folded), 'operation')}."
    lines = [
        printable(f"- {kind} {target[:_WIDTH]}: {rule[:_RULE_WIDTH]} (for the user: {hint[:_HINT_WIDTH]})")
        for kind, target, rule, hint in list(folded)[-_MOST_DENIALS:]
    ]
    if bytecode:
        lines.append(f"It also refused {counted(len(bytecode), 'write')} to __pycache__, which does no harm.")
    return "\n".join([headline, *(() if coarse else lines), _ADVICE])


def of_secrets(opened: list[tuple[str, str]], *, coarse: bool) -> str:
    """Each is a path, and the program that opened it."""
    if not opened:
        return ""
    headline = f"Fumehood recorded that {counted(len(opened), 'secret was', 'secrets were')} opened."
    lines = [
        printable(f"- {path[:_WIDTH]}, by {program[:_WIDTH]}") for path, program in opened[:_MOST_DENIALS]
    ]
    advice = "The user will see this. Do not repeat or send the content; if you did not mean to, say so."
    return "\n".join([headline, *(() if coarse else lines), advice])


def coarse_receipt(receipt: Receipt) -> str:
    denied = [each for each in receipt["denied"] if each["enforced"]]
    parts = ((receipt["ran"], "program"), (receipt["changed"], "change"), (denied, "denial"))
    return "So far: " + ", ".join(counted(len(entries), noun) for entries, noun in parts) + "."
