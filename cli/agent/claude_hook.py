"""Claude Code's hook events. The answer only ever adds context: it holds no decision on a permission."""

from fumehood.base.errors import FumehoodError
from fumehood.protocol.agent_calls import call

# Claude Code counts in UTF-16 units, and sets longer text aside in a file.
_MAX_CONTEXT = 10_000
_MAX_NAME = 128
_MAX_SUMMARY = 200
_STARTS = ("SessionStart", "SubagentStart")
_PHASES = {"PreToolUse": "start", "PostToolUse": "end", "PostToolUseFailure": "end"}
# The arguments that say what a call is about. Any other may be a file's content.
_SUBJECTS = ("command", "file_path", "notebook_path", "url", "pattern", "path", "target")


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
        raise FumehoodError(f"the event has no {field}", "Give it an event of Claude Code's.")
    return value[:_MAX_NAME]


def respond(event: object) -> dict[str, dict[str, str]] | None:
    name = _name(event, "hook_event_name")
    assert isinstance(event, dict)
    if name in _STARTS:
        text = call({"kind": "policy"})["text"]
    elif name in _PHASES:
        text = call(
            {
                "kind": "mark",
                "phase": _PHASES[name],
                "id": _name(event, "tool_use_id"),
                "tool": _name(event, "tool_name"),
                "summary": summarise(event.get("tool_input")),
            }
        )["text"]
    else:
        return None
    return (
        {"hookSpecificOutput": {"hookEventName": name, "additionalContext": fitted(text)}} if text else None
    )
