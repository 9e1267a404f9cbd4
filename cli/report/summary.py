"""The outcome, the session's particulars, and the receipt's short lists."""

import shlex
from collections.abc import Iterator

from fumehood.base.text import counted
from fumehood.cli.report.commands import Commands
from fumehood.cli.report.limits import Omissions, shown
from fumehood.cli.report.model import NetworkRow, ShortLists
from fumehood.observer.receipt.model import Receipt


def outcome(receipt: Receipt) -> tuple[str, str]:
    """In words, and as a tone."""
    code = receipt["exit_code"]
    status = "an unknown status" if code is None else f"status {code}"
    unfinished = {
        "running": ("Still running", "warn"),
        "kept": (f"Kept; its command ended with {status}", "warn"),
        "abandoned": ("Abandoned: the record stops before the end", "bad"),
    }
    endings = {"timeout": "Timed out", "stop": "Stopped", "signal": f"Killed, with {status}"}
    if receipt["state"] in unfinished:
        return unfinished[receipt["state"]]
    if ending := endings.get(receipt["ended_by"] or ""):
        return ending, "bad"
    return f"Exited with {status}", "good" if code == 0 else "bad"


def warnings(receipt: Receipt) -> Iterator[str]:
    """Why the rest of the page may not be the whole story."""
    if not receipt["complete"]:
        lost = receipt["lost_events"]
        events = (
            "an unknown number of events were" if lost is None else counted(lost, "event was", "events were")
        )
        yield f"The record is incomplete: {events} lost."
    if not receipt["settled"]:
        yield "The changes have not been checked against the disk, which happens at a session's end."
    if receipt["policy"].get("audit"):
        yield "The session ran with `--audit`: what is marked as audited was let through."
    if unknown := receipt["unknown_events"]:
        yield shown(f"Some events are of kinds that this version does not know: {', '.join(unknown)}.")


def particulars(receipt: Receipt) -> list[tuple[str, str]]:
    presets = receipt["policy"].get("presets")
    facts = {
        "Session": receipt["session"],
        "Started": receipt["started_at"],
        "Ended": receipt["ended_at"],
        "User": f"{receipt['user']} on {receipt['host']}",
        "Roots": ", ".join(receipt["roots"]),
        "Profile": receipt["profile"],
        "Presets": ", ".join(each for each in presets if isinstance(each, str))
        if isinstance(presets, list)
        else None,
        "Labels": ", ".join(f"{key}={value}" for key, value in receipt["labels"].items()),
        "Scrubbed": ", ".join(receipt["dropped_env"]),
        "Back end": f"{receipt['backend']}, Linux {receipt['kernel']}",
        "Recorded by": f"Fumehood {receipt['version']}",
        "Seal": receipt["seal"],
    }
    return [(name, shown(value)) for name, value in facts.items() if value]


def _network_rows(receipt: Receipt, commands: Commands, omissions: Omissions) -> Iterator[NetworkRow]:
    for listener in omissions.first(receipt["listening"], "listeners"):
        yield {
            "protocol": shown(listener["protocol"]),
            "target": shown(f"{listener['address']} port {listener['port']}"),
            "by": commands.places(listener["by"]),
            "kind": "listened",
        }
    for connection in omissions.first(receipt["connected"], "connections"):
        yield {
            "protocol": shown(connection["protocol"]),
            "target": shown(connection["target"]),
            "by": commands.places(connection["by"]),
            "kind": "connected",
            "count": connection["count"],
        }


def short_lists(receipt: Receipt, commands: Commands, omissions: Omissions) -> ShortLists:
    spared = "running when the record stopped" if receipt["state"] == "abandoned" else "left running"
    return {
        "denials": [
            {
                "kind": shown(each["kind"]),
                "target": shown(each["target"]),
                "rule": shown(each["rule"]),
                "hint": shown(each["hint"]),
                "by": commands.places(each["by"]),
                "count": each["count"],
                "enforced": each["enforced"],
            }
            for each in omissions.first(receipt["denied"], "denials")
        ],
        "network": list(_network_rows(receipt, commands, omissions)),
        "leftovers": [
            {
                "line": shown(shlex.join(each["argv"])),
                "detail": shown(
                    ", ".join([f"pid {each['pid']}", *(f"port {port}" for port in each["ports"])])
                ),
                "fate": "ended" if each["killed"] else spared,
                "by": commands.places([each["id"]]),
            }
            for each in omissions.first(receipt["leftovers"], "leftovers")
        ],
        "tests": commands.places(reversed(receipt["tests"])),
        "gaps": [
            {"code": shown(gap["code"]), "text": shown(gap["text"])}
            for gap in omissions.first(receipt["gaps"], "gaps")
        ],
    }
