"""The receipt's summary as the page's data: its sections, a tile for each, and the session's particulars."""

from collections.abc import Iterator

from fumehood.cli.report.changes import Changes
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import ItemRow, SectionData, Tile
from fumehood.observer.receipt.digest import LOSSES, Group
from fumehood.observer.receipt.items import Item, Section
from fumehood.observer.receipt.model import Receipt
from fumehood.observer.receipt.resources import usage_words
from fumehood.observer.receipt.summary import OF_COMMANDS, ReceiptSummary

# For each section: its heading, and what its tile counts, as one and as many.
_WORDS = {
    "secrets": ("Secrets that were opened unexpectedly", "secret opened", "secrets opened"),
    "denied": ("Denials", "denial", "denials"),
    "audited": ("Audited: let through, though a rule would refuse it", "audited", "audited"),
    "limits": ("Limits that were hit", "limit hit", "limits hit"),
    "overlaps": ("Overlaps: files that another session changed too", "overlap", "overlaps"),
    "asks": ("Asks", "ask", "asks"),
    "granted": ("Grants", "grant", "grants"),
    "flagged": ("Flagged: files that act outside the session later", "flagged change", "flagged changes"),
    "leftovers": ("Leftovers: alive when the command ended", "leftover", "leftovers"),
    "docker": ("Docker", "Docker call", "Docker calls"),
    "tests": ("Tests, each suite as last run", "test suite", "test suites"),
    "changed": ("Changes", "change", "changes"),
    "layers": (
        "In containers' own layers and in volumes",
        "change in a container",
        "changes in containers",
    ),
    "reads": ("Reads", "read", "reads"),
    "discarded": ("Discarded: left in a temporary folder", "discarded", "discarded"),
    "calls": ("Tool calls", "tool call", "tool calls"),
    "network": ("Network", "network address", "network addresses"),
    "gaps": ("Gaps: what was not enforced or not seen", "gap", "gaps"),
    "idle-gaps": ("Other gaps, which the record shows to have had no part", "other gap", "other gaps"),
}
# For these, "none" is worth a tile too.
_ALWAYS_TILED = ("denied", "flagged", "tests", "changed")
_ACTOR_WORDS = {"tests": "run as", "leftovers": "", "calls": "ran"}


def outcome(summary: ReceiptSummary) -> str:
    words = summary.ending.removeprefix("is ").removeprefix("was ")
    return shown(words[0].upper() + words[1:])


def warnings(receipt: Receipt, summary: ReceiptSummary) -> Iterator[tuple[str, str]]:
    """Each with its tone."""
    for item in summary.sections["record"].items:
        yield item.tone, shown(f"The record is {item.label.lower()}: {item.subject}.")
    if receipt["policy"].get("audit"):
        yield "warn", "The session ran with `--audit`: what is marked as audited was let through."


def _tile(name: str, part: Section, receipt: Receipt) -> Tile:
    count = sum(call["count"] for call in receipt["docker"]) if name == "docker" else part.size
    figure, label = f"{count:,}", _WORDS[name][1 if count == 1 else 2]
    tone = part.tone if part.tone in ("warn", "bad") and name != "changed" else "plain"
    if name == "tests":
        failed = sum(item.tone == "bad" for item in part.items)
        doubt = "Stale" if any(item.note for item in part.items if item.tone == "warn") else "Unknown"
        figures = {"bad": f"{failed:,} failed", "warn": doubt, "good": "Passed", "plain": "None"}
        label = f"{'of ' * bool(failed)}{figure} {label}" if count else "tests seen"
        figure, tone = figures[part.tone], part.tone
    return {
        "figure": figure,
        "label": label,
        "tone": tone,
        "address": f"#summary?at={name}" if part.size else None,
    }


def _loss_tiles(summary: ReceiptSummary) -> Iterator[Tile]:
    for kind in LOSSES:
        if count := summary.kinds.get(kind, 0):
            chores = summary.housekeeping.get(kind, 0)
            share = f", {'all' if chores == count else f'{chores:,}'} in housekeeping" * bool(chores)
            tone = summary.sections["changed"].tone if kind == "deleted" else "warn"
            yield {
                "figure": f"{count:,}",
                "label": kind + share,
                "tone": "plain" if chores == count else tone,
                "address": f"#changes?only={kind}",
            }


def tiles(receipt: Receipt, summary: ReceiptSummary) -> Iterator[Tile]:
    for name in _WORDS:
        if (
            (part := summary.sections[name]).size and name not in ("reads", "idle-gaps")
        ) or name in _ALWAYS_TILED:
            yield _tile(name, part, receipt)
        if name == "changed":
            yield from _loss_tiles(summary)


def _row(name: str, item: Item, commands: Commands, changes: Changes) -> ItemRow:
    # A script keeps its lines. In a file's name, a line break is spelled out.
    subject = item.subject if name in OF_COMMANDS else item.subject.replace("\n", "\\n")
    row: ItemRow = {
        "label": shown(item.label),
        "tone": item.tone,
        "subject": commands.whole(subject),
        "detail": shown(item.detail),
        "note": shown(item.note),
        "count": item.count,
        "by": commands.places(item.by),
    }
    if isinstance(item.source, Group):
        row["group"] = changes.number_of(item.source)
    elif item.source and (place := changes.place_of(item.source)) is not None:
        row["change"] = place
    return row


def sections(
    summary: ReceiptSummary, commands: Commands, changes: Changes, omissions: Omissions
) -> Iterator[SectionData]:
    for name, (title, _, plural) in _WORDS.items():
        part = summary.sections[name]
        items = omissions.first(part.items, plural)
        yield {
            "name": name,
            "title": title,
            "size": part.size,
            "total": shown(part.total),
            "advice": part.advice,
            "actor_word": _ACTOR_WORDS.get(name, "by"),
            "items": [_row(name, item, commands, changes) for item in items],
            "unlisted": part.size - sum(item.size for item in items),
        }


def particulars(receipt: Receipt) -> list[tuple[str, str]]:
    def listed(key: str) -> str:
        names = receipt["policy"].get(key)
        return ", ".join(each for each in names if isinstance(each, str)) if isinstance(names, list) else ""

    facts = {
        "Session": receipt["session"],
        "Started": receipt["started_at"],
        "Used": usage_words(receipt["usage"]),
        "Ended": receipt["ended_at"],
        "User": f"{receipt['user']} on {receipt['host']}",
        "Attached to": receipt["attached"] and receipt["attached"]["cgroup"],
        "Roots": ", ".join(receipt["roots"]),
        "Profile": receipt["profile"],
        "Presets": listed("presets"),
        "Saved settings": listed("saved"),
        "Labels": ", ".join(f"{key}={value}" for key, value in receipt["labels"].items()),
        "Scrubbed": ", ".join(receipt["dropped_env"]),
        "Back end": f"{receipt['backend']}, Linux {receipt['kernel']}",
        "Recorded by": f"Fumehood {receipt['version']}",
        "Seal": receipt["seal"],
    }
    return [(name, shown(value)) for name, value in facts.items() if value]
