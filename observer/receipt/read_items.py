"""The receipt's lines on what was read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from fumehood.base.text import counted, named
from fumehood.observer.receipt.items import FULL, Item, Section

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt, TestRunEntry

_HOSTS_NAMED = 5


def unexpected_secrets(receipt: Receipt) -> Iterator[Item]:
    """Those that were followed by a connect come first."""
    unexpected = (each for each in receipt["read"] or () if not each.get("expected", True))
    for each in sorted(unexpected, key=lambda each: not each.get("then_reached")):
        hosts = each.get("then_reached", [])
        entry = each.get("named_as", "")
        remarks = {
            # A symlink or a variable has led elsewhere.
            f"as {entry}": entry[:1] in "~$" and f"/{entry.rpartition('/')[2]}" not in each["path"],
            "as a key in ~/.ssh": entry == ":ssh-keys" and "/.ssh/" not in each["path"],
            f"or given the name {each.get('new_name')}": "new_name" in each,
        }
        yield Item(
            "opened",
            " ",
            each["path"],
            tone="bad",
            detail="; ".join(remark for remark, is_so in remarks.items() if is_so),
            note=f"it, or what it started, then reached {named(hosts, _HOSTS_NAMED)}" * bool(hosts),
            by=each.get("unexpected_by", ()),
        )


def other_reads(receipt: Receipt) -> Section:
    """All else that is known of reads."""
    if (read := receipt["read"]) is None:
        return Section([Item("reads were not recorded", "", "")])
    secrets = [each for each in read if each["secret"]]
    items = [
        Item("as expected", ": ", each["path"], by=each["by"]) for each in secrets if each.get("expected")
    ]
    if not secrets:
        words = (
            "no secret was opened" if receipt["complete"] else "no open of a secret is in what was recorded"
        )
        items.append(Item(words, "", "", level=FULL))
    if receipt["reads_recorded"] != "secrets":
        where = " in the roots" * (receipt["reads_recorded"] == "roots")
        others = counted(len(read) - len(secrets), "other file" if secrets else "file")
        listing = f"`fumehood replay {receipt['session']} --kind read` lists them"
        items.insert(0, Item(f"{others}{where} opened", "; ", listing, level=FULL))
    return Section(items)


def freshness(run: TestRunEntry, *, is_complete: bool) -> str:
    """Of a run that is not known to be stale. It may depend on a file that it never opened."""
    if run["stale"] is None or not is_complete:
        return "the record cannot tell whether it is stale"
    others = f", but others have: {named(run['changed_later'])}" if run["changed_later"] else ""
    return f"no file that it opened has changed since it ended{others}"
