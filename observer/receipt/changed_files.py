"""Which files a log has changed so far. It is a quick view of a live session; net_changes.py is exact."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fumehood.observer.events import Event


class ChangedFiles:
    def __init__(self) -> None:
        # Each with whether it is new. A new one that goes again was no change.
        self.paths: dict[str, bool] = {}

    def add(self, event: Event) -> list[str]:
        """Returns the paths that it is about."""
        match event["kind"]:
            case "create" | "delete" if event["type"] == "folder":
                return []
            case "attr" if event.get("what") != "mode":
                return []
            case "create" | "link":
                self.paths.setdefault(event["path"], True)
            case "write" | "map" | "attr":
                if not event.get("unlinked"):
                    self.paths.setdefault(event["path"], False)
            case "delete":
                self._remove(event["path"])
            case "rename":
                self._remove(event["old_path"])
                self.paths.setdefault(event["path"], event.get("replaced") is False)
                return [event["old_path"], event["path"]]
            case _:
                return []
        return [event["path"]]

    def _remove(self, path: str) -> None:
        if not self.paths.pop(path, False):
            self.paths[path] = False
