"""An agent's own word on where its tool calls begin and end, and the denials that it met in each."""

from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.times import now
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.redact import redact

if TYPE_CHECKING:
    from fumehood.observer.events import Deny, Mark


_MAX_OPEN, _MAX_TOUCHED = 32, 200
_NAME_WIDTH, _SUMMARY_WIDTH = 128, 300


class _Open(NamedTuple):
    denials_before: int
    last_exec_before: int
    # What older processes changed meanwhile: an agent edits files itself, and so does an MCP server.
    touched: dict[tuple[str, int], None]


class ToolCallTracker:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._translator = recorder, recorder.translator
        self._open: dict[str, _Open] = {}
        self._told = 0

    def mark(self, phase: str, name: str, tool: str, summary: str, by: int) -> "list[Deny]":
        """At a call's end, returns the denials since its start."""
        recorder, name = self._recorder, name[:_NAME_WIDTH]
        recorder.catch_up()
        brief = redact([summary[: 4 * _SUMMARY_WIDTH]], is_cut=len(summary) > 4 * _SUMMARY_WIDTH)[0]
        event: Mark = {
            "kind": "mark",
            "time": now(),
            "phase": phase,
            "id": name,
            "tool": tool[:_NAME_WIDTH],
            "summary": brief[:_SUMMARY_WIDTH],
            "by": by,
        }
        denials = []
        if phase == "start":
            self._open[name] = _Open(recorder.denials_seen, self._translator.last_exec, {})
            # A call that the user declines is never ended.
            if len(self._open) > _MAX_OPEN:
                del self._open[next(iter(self._open))]
            recorder.note(event)
        else:
            call = self._open.pop(name, None) or _Open(self._told, 0, {})
            event["touched"] = [{"path": path, "by": actor} for path, actor in call.touched]
            recorder.note(event)
            denials = recorder.denials_since(call.denials_before)
            self._told = recorder.denials_seen
        self._translator.fast_path.watch = self._watch if self._open else None
        return denials

    def _watch(self, path: str, actor: int) -> None:
        for call in self._open.values():
            if actor <= call.last_exec_before and len(call.touched) < _MAX_TOUCHED:
                call.touched[path, actor] = None
