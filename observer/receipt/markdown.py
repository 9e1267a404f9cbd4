"""The receipt for a job's summary or a pull request.

All that a session can name stands in a fenced block, where Markdown, HTML, links and mentions are plain text.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from fumehood.base.text import counted
from fumehood.observer.receipt.conditions import conditions_met
from fumehood.observer.receipt.summary import ReceiptSummary
from fumehood.observer.receipt.text import render

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt

# GitHub takes 1 MiB for a step's summary, but only 65,536 characters for a comment.
MOST_BYTES = 60_000
_FOR_THE_REST, _WIDTH = 2000, 400
_CONCERNS = {
    "incomplete": "the record is INCOMPLETE",
    "denied": "something was tried that a rule forbids",
    "secrets": "a secret was opened unexpectedly",
    "flagged": "a file that runs later was changed",
    "stale-tests": "a test result is stale",
    "leftovers": "processes were left running",
}


def _fenced(text: str, room: int) -> str:
    lines = [line if len(line) <= _WIDTH else f"{line[: _WIDTH - 3]}..." for line in text.splitlines()]
    kept: list[str] = []
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0:
            kept.append(f"... and {counted(len(lines) - len(kept), 'more line')}")
            break
        kept.append(line)
    body = "\n".join(kept)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}text\n{body}\n{fence}"


def markdown(receipt: Receipt, status: int | None, why: str | None) -> str:
    """`status` is what `run` exits with, and `why` says so if that is not the command's."""
    summary, met = ReceiptSummary(receipt), conditions_met(receipt)
    concerns = [words for condition, words in _CONCERNS.items() if condition in met]
    verdict = "FAILED" if status else "passed, but needs a look" if concerns else "passed"
    if any(gap["code"] in ("cancelled", "caller-gone") for gap in receipt["gaps"]):
        verdict = "CANCELLED"
    elif status is None:
        verdict = "no result"
    ending = f"The session {summary.ending}." + f" Fumehood exited with {status}{why}." * bool(why)
    counts = ((receipt["ran"], "program"), (receipt["changed"], "change"), (receipt["denied"], "denial"))
    room = (MOST_BYTES - 3 * _FOR_THE_REST) // 4
    parts = (
        f"### Fumehood: {verdict}",
        f"{ending} In all: {', '.join(counted(len(entries), noun) for entries, noun in counts)}.",
        "\n".join(f"- **{words[0].upper()}{words[1:]}.**" for words in concerns),
        _fenced(render(receipt, brief=True, summary=summary).removeprefix("fumehood: "), room),
        "<details><summary>The whole receipt</summary>",
        _fenced(render(receipt, brief=False, summary=summary), 3 * room),
        "</details>",
        f"Seal: `{receipt['seal']}`" if receipt["seal"] else "The record has no sound seal.",
    )
    return "\n\n".join(filter(None, parts)) + "\n"
