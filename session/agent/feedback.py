"""What an agent is told of its denials and its record: in full, or coarse, with no path or rule."""

from collections import Counter

from fumehood.base.text import Json, counted, printable

_MOST_DENIALS, _WIDTH = 12, 300
_ADVICE = "Retrying, sudo or chmod will not help. Find another way, or tell the user what you need and why."


def of_denials(events: list[Json], *, coarse: bool) -> str:
    folded: Counter[tuple[str, str, str, str]] = Counter()
    for event in events:
        if event["enforced"]:
            folded[event["denied"], event["target"], event["rule"], event["hint"]] += event["count"]
    if not folded:
        return ""
    headline = f"Fumehood's policy refused {counted(len(folded), 'operation')}."
    lines = [
        printable(f"- {kind} {target[:_WIDTH]}: {rule[:_WIDTH]} (for the user: {hint[:_WIDTH]})")
        for kind, target, rule, hint in list(folded)[-_MOST_DENIALS:]
    ]
    return "\n".join([headline, *(() if coarse else lines), _ADVICE])


def coarse_receipt(receipt: Json) -> str:
    parts = (("ran", "program"), ("changed", "change"), ("denied", "denial"))
    return "So far: " + ", ".join(counted(len(receipt[key]), noun) for key, noun in parts) + "."
