"""What a receipt tells a person: each line's words, order and tone, the counts, and the verdict.

The terminal (text.py) and the report only lay this out. Either may shorten a list, and neither counts
or judges.
"""

from __future__ import annotations

import posixpath
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fumehood.base.text import counted, named
from fumehood.base.units import spell_size
from fumehood.observer.receipt import digest
from fumehood.observer.receipt.digest import Group, count_kinds, kind_of, typed
from fumehood.observer.receipt.gaps import gap_sections
from fumehood.observer.receipt.items import FULL, REPORT, Item, Section, tally, worst
from fumehood.observer.receipt.layers import layers_section
from fumehood.observer.receipt.network_items import network_section
from fumehood.observer.receipt.read_items import freshness, other_reads, unexpected_secrets
from fumehood.observer.receipt.resources import limits_section, overlaps_section
from fumehood.observer.receipt.test_runs import suites_of
from fumehood.policy.tool_habits import HARMLESS, is_bytecode

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import ChangeEntry, DenialEntry, Receipt


# The sections whose items are command lines.
OF_COMMANDS = ("asks", "leftovers", "tests", "calls")
_CHANGE_TONES = {"created": "good", "modified": "info", "deleted": "warn", "overwritten": "warn"}
_MOST_CHANGE_ITEMS = 100


def times(count: int) -> str:
    return f" x{count:,}" if count > 1 else ""


def _ending(receipt: Receipt) -> tuple[str, str]:
    """In words that follow "the session", and as a tone."""
    code = receipt["exit_code"]
    status = "with an unknown status" if code is None else f"with status {code}"
    endings = {"timeout": "timed out", "stop": "was stopped", "signal": f"was killed, {status}"}
    if code is None and receipt["complete"] and not receipt["ran"]:
        status = "before its command started"
    unfinished = {
        "running": ("is still attached" if receipt["attached"] else "is still running", "warn"),
        "kept": (f"is kept; its command ended {status}", "bad" if code else "warn"),
        "abandoned": ("was abandoned: its supervisor died", "bad"),
    }
    if receipt["state"] in unfinished:
        return unfinished[receipt["state"]]
    if receipt["attached"]:
        endings = {"exit": "ended with its cgroup", "timeout": "was detached by its timeout"}
        return endings.get(receipt["ended_by"] or "", "was detached"), "plain"
    if ending := endings.get(receipt["ended_by"] or ""):
        return ending, "bad"
    return f"exited {status}", "good" if code == 0 else "bad"


def _record(receipt: Receipt) -> Iterator[Item]:
    """Why the rest may not be the whole story."""
    if not receipt["complete"]:
        lost = receipt["lost_events"]
        events = "an unknown number of events" if lost is None else counted(lost, "event")
        yield Item("INCOMPLETE", ": ", f"{events} lost", tone="bad")
    if not receipt["settled"]:
        yield Item("not settled", ": ", "the changes have not been checked against the disk", tone="warn")
    if unknown := receipt["unknown_events"]:
        kinds = ", ".join(kind + times(count) for kind, count in unknown.items())
        subject = f"events of kinds that this version does not know: {kinds}"
        yield Item("read in part", ": ", subject, tone="warn")


def _bytecode_item(rule: str, denials: list[DenialEntry], tone: str) -> Item:
    folders = {each["target"].rpartition("/__pycache__")[0] + "/__pycache__" for each in denials}
    place = min(folders)
    if len(folders) > 1:
        common = posixpath.commonprefix(list(folders)).rpartition("/")[0]
        place = f"{len(folders):,} __pycache__ folders under {common}/"
    item = Item(
        "write",
        " ",
        f"Python's bytecode in {place}",
        tone=tone,
        note=f"rule: {rule}; Python works without it, and PYTHONDONTWRITEBYTECODE=1 stops it trying",
        count=sum(each["count"] for each in denials),
        by=sorted({actor for each in denials for actor in each["by"]}),
    )
    item.size = len(denials)
    return item


def _denials(receipt: Receipt, *, enforced: bool) -> Section:
    """The rules take turns, so that a flood from one does not push out another's only denial."""
    denials = [each for each in receipt["denied"] if each["enforced"] == enforced]
    tone, turns = "bad" if enforced else "warn", Counter[tuple[str, str]]()
    bytecode: dict[str, list[DenialEntry]] = {}
    ranked = []
    for each in denials:
        kind, target = each["kind"], each["target"]
        if kind == "write" and is_bytecode(target):
            bytecode.setdefault(each["rule"], []).append(each)
            continue
        turns[kind, each["rule"]] += 1
        item = Item(
            kind,
            " ",
            target.removeprefix("docker ") if kind == "docker" else target,
            tone=tone,
            note=f"rule: {each['rule']}; {each['hint']}",
            count=each["count"],
            by=each["by"],
        )
        ranked.append(((each["hint"].startswith(HARMLESS), turns[kind, each["rule"]]), item))
    items = [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
    items += (_bytecode_item(rule, folded, tone) for rule, folded in bytecode.items())
    attempts = sum(item.count for item in items)
    total = f"{attempts:,} attempts on {counted(len(denials), 'target')}" if attempts > len(denials) else ""
    return Section(items, total, len(denials))


def _asks(receipt: Receipt) -> Section:
    items, outcomes = [], Counter[str]()
    for ask in receipt["asks"]:
        is_open = ask["decision"] is None or (ask["kind"], ask["decided_by"]) == ("question", "timeout")
        outcomes["open" if is_open else str(ask["decision"])] += 1
        item = Item(
            "OPEN" if is_open else f"{ask['decision']} by {ask['decided_by']}",
            ": ",
            ask["what"],
            tone="warn" if is_open or ask["decision"] == "refused" else "info",
            detail=f"ask {ask['id']}",
            note=ask["answer"] or "",
            by=ask["by"],
        )
        items.append(item)
    return Section(sorted(items, key=lambda item: item.label != "OPEN"), tally(outcomes))


def _grants(receipt: Receipt) -> Iterator[Item]:
    for each in receipt["grants"]:
        yield Item(each["action"], " ", each["path"], tone="info", detail=f"granted by {each['granted_by']}")


def _leftovers(receipt: Receipt) -> Iterator[Item]:
    spared = "running when the record stopped" if receipt["state"] == "abandoned" else "left running"
    for each in sorted(receipt["leftovers"], key=lambda each: each["killed"]):
        yield Item(
            "ended" if each["killed"] else spared,
            ": ",
            shlex.join(each["argv"]),
            tone="warn",
            detail=", ".join([f"pid {each['pid']}", *(f"port {port}" for port in each["ports"])]),
            by=() if each["id"] is None else [each["id"]],
        )


def _discarded(receipt: Receipt) -> Section:
    items = []
    for each in receipt["discarded"]:
        place = f"{counted(each['files'], 'file')} in {each['path']}/"
        subject = place if each["type"] == "folder" else each["path"]
        items.append(
            Item("gone with the session", ": ", subject, tone="info", detail=spell_size(each["bytes"]))
        )
    advice = "to keep such a file, have it written in a root, or in a folder that --allow-write names"
    return Section(items, advice=advice)


def _docker(receipt: Receipt) -> Section:
    fates = {
        "created": ("still there", "warn"),
        "removed": ("made and removed", "plain"),
        "ended": ("left over, and ended", "warn"),
        "left": ("left over, and NOT removed", "bad"),
    }
    items, outcomes = [], Counter[str]()
    for each in receipt["containers"]:
        fate, tone = fates.get(each["state"], ("unknown", "warn"))
        name = each["name"] or each["id"][:12]
        items.append(Item(fate, ": ", name, tone=tone, detail=each["image"] or "", by=each["by"]))
    for call in receipt["docker"]:
        outcomes[outcome := call["outcome"]] += call["count"]
        item = Item(outcome, ": ", call["what"], detail=call["request"], by=call["by"], level=FULL)
        item.count, item.tone = call["count"], "warn" if outcome == "audited" else "plain"
        items.append(item)
    return Section(items, f"calls: {tally(outcomes)}" if outcomes else "")


def _tests(receipt: Receipt) -> Section:
    """A suite counts by its last run."""
    suites = sorted(suites_of(receipt["ran"], receipt["tests"]), key=lambda runs: -runs[-1]["id"])
    folders = {runs[-1]["cwd"] for runs in suites}
    is_folder_plain = len(folders) == 1 and folders.issuperset(receipt["roots"])
    namesakes = Counter((runs[-1]["cwd"], *typed(runs[-1])) for runs in suites)
    entries = {run["id"]: run for run in receipt["test_runs"]}
    items, verdicts = [], Counter[str]()
    for *earlier, last in suites:
        code = last["exit_code"]
        verdict, tone = {None: ("no status", "warn"), 0: ("passed", "good")}.get(code, ("failed", "bad"))
        details = [] if is_folder_plain else [f"in {last['cwd']}"]
        if (changed := entries[last["id"]]["stale"]) and code == 0:
            verdict, tone = "passed, but STALE", "warn"
        elif code == 0 and receipt["reads_recorded"] in ("roots", "all"):
            details.append(freshness(entries[last["id"]], is_complete=receipt["complete"]))
        verdicts[verdict] += 1
        if earlier:
            failed = sum(bool(run["exit_code"]) for run in earlier)
            details.append(f"after {counted(len(earlier), 'earlier run')}, {failed:,} failed")
        item = Item(
            f"FAILED (status {code})" if code else verdict,
            ": ",
            shlex.join(last["argv"] if namesakes[last["cwd"], *typed(last)] > 1 else typed(last)),
            tone=tone,
            detail="; ".join(details),
            note=f"changed since it opened them: {named(changed)}" if changed else "",
            by=[run["id"] for run in (*earlier, last)],
        )
        items.append(item)
    return Section(items, tally(dict(sorted(verdicts.items()))))


def change_tone(change: ChangeEntry) -> str:
    return _CHANGE_TONES.get(kind_of(change), "plain")


def change_remarks(change: ChangeEntry) -> str:
    if change["change"] not in ("renamed", "deleted"):
        return ""
    remarks = {
        "a file was overwritten": kind_of(change) == "overwritten",
        "modified too": change.get("modified"),
        "a git branch": digest.removes_branch(change),
        "git's stash": digest.removes_stash(change),
    }
    return "; ".join(remark for remark, is_so in remarks.items() if is_so)


def change_item(change: ChangeEntry) -> Item:
    moved = f"{change['old_path']} -> " if "old_path" in change else ""
    return Item(
        change["change"],
        " ",
        moved + change["path"] + "/" * (change["type"] == "folder"),
        tone=change_tone(change),
        detail=change_remarks(change),
        by=change["by"],
        source=change,
    )


def _group_item(group: Group) -> Item:
    changes, kinds = group.changes, count_kinds(group.changes)
    folders = sum(change["type"] == "folder" for change in changes)
    amounts = (
        counted(count, noun)
        for noun, count in (("file", len(changes) - folders), ("folder", folders))
        if count
    )
    item = Item(changes[0]["change"], " ", f"{' and '.join(amounts)} in {group.folder}/", source=group)
    if group.is_housekeeping:
        if len(kinds) > 1 or "overwritten" in kinds:
            item.label, item.detail = "changed", tally(kinds)
        return item
    (kind,) = kinds
    item.tone = _CHANGE_TONES.get(kind, "plain")
    item.by = sorted({actor for change in changes for actor in change["by"]})
    if item.label == "renamed":
        common = posixpath.commonprefix([change.get("old_path", "") for change in changes])
        modified = sum(change.get("modified", False) for change in changes)
        item.detail = f"from {common.rpartition('/')[0]}/"
        item.detail += f"; {len(changes):,} overwritten" * (kind == "overwritten")
        item.detail += f"; {modified:,} modified too" * bool(modified)
    elif kind == "deleted" and group.folder.endswith("/.git"):
        is_whole = any(map(digest.removes_repository, changes))
        item.tone, item.detail = "bad", "a git repository" if is_whole else "part of a git repository"
    return item


def _changes(receipt: Receipt, entries: list[ChangeEntry | Group], kinds: dict[str, int]) -> Section:
    # The gravest lead, so these have the tone of all.
    leading = entries[:_MOST_CHANGE_ITEMS]
    items = (_group_item(each) if isinstance(each, Group) else change_item(each) for each in leading)
    return Section(items, tally(kinds), len(receipt["changed"]))


def _flagged(receipt: Receipt) -> Iterator[Item]:
    for change in receipt["changed"]:
        if "flagged" in change:
            item = change_item(change)
            item.tone = "warn"
            yield item


def _tool_calls(receipt: Receipt) -> Section:
    refused = {each["target"] for each in receipt["denied"] if each["enforced"]}
    items = []
    for call in receipt["tool_calls"]:
        targets = [target for target in call["denied"] if not is_bytecode(target)]
        effects = {
            "changed": call["changed"],
            "denied": [target for target in targets if target in refused],
            "audited": [target for target in targets if target not in refused],
        }
        note = "; ".join(f"{verb} {named(paths)}" for verb, paths in effects.items() if paths)
        level = FULL if note else REPORT
        items.append(Item(call["tool"], ": ", call["summary"], note=note, by=call["ran"][:1], level=level))
    return Section(items, f"{counted(len(items), 'tool call')}, by the agent's own word" if items else "")


class ReceiptSummary:
    def __init__(self, receipt: Receipt) -> None:
        self.changes = digest.arrange_changes(receipt)
        self.kinds = count_kinds(receipt["changed"])
        chores = (each for each in self.changes if isinstance(each, Group) and each.is_housekeeping)
        self.housekeeping = count_kinds(change for group in chores for change in group.changes)
        # What needs attention comes first.
        self.sections = {
            "record": Section(_record(receipt)),
            "secrets": Section(unexpected_secrets(receipt)),
            "denied": _denials(receipt, enforced=True),
            "audited": _denials(receipt, enforced=False),
            "limits": limits_section(receipt),
            "overlaps": overlaps_section(receipt),
            "asks": _asks(receipt),
            "granted": Section(_grants(receipt)),
            "flagged": Section(_flagged(receipt)),
            "leftovers": Section(_leftovers(receipt)),
            "docker": _docker(receipt),
            "tests": _tests(receipt),
            "changed": _changes(receipt, self.changes, self.kinds),
            "layers": layers_section(receipt),
            "reads": other_reads(receipt),
            "discarded": _discarded(receipt),
            "calls": _tool_calls(receipt),
            "network": network_section(receipt),
            **gap_sections(receipt),
        }
        self.ending, tone = _ending(receipt)
        # The verdict: good only if the command succeeded and nothing needs a look.
        self.tone = worst([tone, *(section.tone for section in self.sections.values())])
