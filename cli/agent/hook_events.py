"""The agents' hook events. An answer only adds to what the model reads: it permits and blocks no call."""

import json
import zlib
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.protocol.agent_calls import call

# Claude Code counts in UTF-16 units, and sets longer text aside in a file.
_MAX_CONTEXT = 10_000
_MAX_NAME = 128
_MAX_SUMMARY = 200
# The arguments that say what a call is about. Any other may be a file's content.
_SUBJECTS = ("command", "file_path", "filePath", "notebook_path", "url", "pattern", "path", "target")


class Protocol(NamedTuple):
    """An agent's names for its events, and where it departs from Claude Code's fields."""

    starts: tuple[str, ...] = ("SessionStart",)
    before: tuple[str, ...] = ("PreToolUse",)
    after: tuple[str, ...] = ("PostToolUse",)
    has_call_ids: bool = True
    is_answer_flat: bool = False

    @property
    def events(self) -> tuple[str, ...]:
        return (*self.starts, *self.before, *self.after)


_STARTS, _OUTCOMES = ("SessionStart", "SubagentStart"), ("PostToolUse", "PostToolUseFailure")
PROTOCOLS = {
    "claude": Protocol(_STARTS, after=_OUTCOMES),
    "codex": Protocol(_STARTS),
    "gemini": Protocol(before=("BeforeTool",), after=("AfterTool",), has_call_ids=False),
    # Under these names, unlike `postToolUse` and so on, its events say which they are.
    "copilot": Protocol(after=_OUTCOMES, has_call_ids=False, is_answer_flat=True),
    # Fumehood's own plugins send these.
    "opencode": Protocol(is_answer_flat=True),
    "hermes": Protocol(is_answer_flat=True),
}


def summarise(tool_input: object) -> str:
    """Only the first line, since a here-document is a file's content too."""
    arguments = tool_input if isinstance(tool_input, dict) else {}
    subject = next((each for each in map(arguments.get, _SUBJECTS) if isinstance(each, str)), "").strip()
    line = subject[:_MAX_SUMMARY].partition("\n")[0]
    if line == subject:
        return line
    from fumehood.observer.log.redact import redact

    # The supervisor redacts too, but cannot know a secret that is cut in two.
    return redact(["sh", "-c", line], is_cut=True)[-1] + " ..."


def fitted(text: str) -> str:
    units = text.encode("utf-16-le", "replace")
    if len(units) <= 2 * _MAX_CONTEXT:
        return text
    notice = "\n(The rest is left out.)"
    return units[: 2 * (_MAX_CONTEXT - len(notice))].decode("utf-16-le", "ignore") + notice


def _name(event: object, field: str) -> str:
    if not isinstance(event, dict) or not isinstance(value := event.get(field), str) or not value:
        raise FumehoodError(f"the event has no {field}", "Give it an event of the agent that you name.")
    return value[:_MAX_NAME]


def _call_id(protocol: Protocol, event: dict[str, object]) -> str:
    if protocol.has_call_ids:
        return _name(event, "tool_use_id")
    # A call's start and end have only this in common. The id is too short to give away a secret in it.
    subject = json.dumps(
        [event.get("session_id"), event.get("tool_name"), summarise(event.get("tool_input"))]
    )
    return f"call-{zlib.crc32(subject.encode()) & 0xFFFF:04x}"


def _error_in(event: dict[str, object]) -> str | None:
    match event:
        case {"tool_response": {"error": {"message": str(message)}}}:
            return message
    return None


def respond(agent: str, event: object) -> dict[str, object] | None:
    protocol, name = PROTOCOLS[agent], _name(event, "hook_event_name")
    assert isinstance(event, dict)
    if name in protocol.starts:
        text = call({"kind": "policy"})["text"]
    elif name in protocol.events:
        text = call(
            {
                "kind": "mark",
                "phase": "start" if name in protocol.before else "end",
                "id": _call_id(protocol, event),
                "tool": _name(event, "tool_name"),
                "summary": summarise(event.get("tool_input")),
            }
        )["text"]
    else:
        return None
    if not text:
        return None
    if name == "AfterTool" and (error := _error_in(event)):
        # Gemini CLI drops the context of a call that has failed, but lets a hook reword the error.
        return {"decision": "deny", "reason": f"{error}\n\n{fitted(text)}"}
    if protocol.is_answer_flat:
        return {"additionalContext": fitted(text)}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": fitted(text)}}
