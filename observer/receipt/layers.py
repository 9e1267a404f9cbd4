"""Folds the changes in containers' own layers and in volumes, which are counted apart from the host's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fumehood.observer.receipt.items import FULL, Item, Section, tally
from fumehood.observer.receipt.net_changes import net_changes
from fumehood.observer.receipt.touched import Touched

if TYPE_CHECKING:
    from fumehood.observer.events import Layer
    from fumehood.observer.receipt.model import LayerEntry, Receipt

_RULE = "none"  # the model lists only what a rule was credited with
_MOST_PATHS = 1000  # that a summary lists


class Layers:
    def __init__(self) -> None:
        self._touched: dict[tuple[str | None, str | None], Touched] = {}

    def add(self, event: Layer) -> None:
        """Raises KeyError for a rename or a link with no source."""
        if (key := (event.get("container"), event.get("volume"))) not in self._touched:
            self._touched[key] = Touched()
        touched, path, by = self._touched[key], event["path"], event["by"]
        match event["act"]:
            case "create":
                touched.create(path, by, _RULE, event.get("type", "file"))
            case "delete":
                touched.delete(path, by, _RULE, event.get("type", "file"))
            case "rename":
                touched.rename(event["old_path"], path, by, _RULE, event.get("replaced"))
            case "link":
                touched.link(event["old_path"], path, by, _RULE)
            case "attr":
                touched.aim(path, by, _RULE, "mode", None)
            case _:
                touched.write(path, by, _RULE)

    def listed(self) -> Iterator[LayerEntry]:
        for (container, volume), touched in self._touched.items():
            for each in net_changes(touched):
                entry: LayerEntry = {
                    "container": container,
                    "volume": volume,
                    "path": each["path"],
                    "change": each["change"],
                    "by": each["by"],
                }
                if "old_path" in each:
                    entry["old_path"] = each["old_path"]
                yield entry


def layers_section(receipt: Receipt) -> Section:
    names = {each["id"]: each["name"] for each in receipt["containers"]}
    counts: dict[str, Counter[str]] = {}
    paths: list[Item] = []
    for each in receipt["changed_in_containers"]:
        container = each["container"] or ""
        name = (each["volume"] or "")[:40] or names.get(container) or container[:12]
        place = f"volume {name}" if each["volume"] else f"own files of container {name}"
        counts.setdefault(place, Counter())[each["change"]] += 1
        if len(paths) < _MOST_PATHS:
            moved = f"{each['old_path']} -> " if "old_path" in each else ""
            paths.append(
                Item(each["change"], " ", f"{name}:{moved}{each['path']}", by=each["by"], level=FULL)
            )
    totals = [Item(place, ": ", tally(kinds)) for place, kinds in counts.items()]
    for item in totals:
        item.size = 0
    return Section([*totals, *paths], size=len(receipt["changed_in_containers"]))
