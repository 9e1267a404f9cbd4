# Written by `fumehood setup`, which replaces and removes this file.
"""Tells the model its session's rules, and what each tool call was denied. It runs in Hermes's own Python."""

import json
import os
import subprocess
from contextlib import suppress
from typing import Any

PROGRAM = "@FUMEHOOD@"


def _hook(name: str, **fields: object) -> str | None:
    """Whatever goes wrong, the tool call goes on."""
    with suppress(OSError, ValueError, KeyError, subprocess.SubprocessError):
        event = json.dumps({"hook_event_name": name, **fields}, default=str).encode()
        done = subprocess.run([PROGRAM, "hook", "hermes"], input=event, capture_output=True, timeout=10)
        return str(json.loads(done.stdout)["additionalContext"])
    return None


def _mark(name: str, call: dict[str, Any]) -> str | None:
    tool = call.get("tool_name")
    return _hook(
        name, tool_use_id=call.get("tool_call_id") or tool, tool_name=tool, tool_input=call.get("args")
    )


def register(context: Any) -> None:
    if not os.environ.get("FUMEHOOD_SESSION"):
        return
    told = set()

    def before_turn(session_id: str = "", **_: object) -> str | None:
        # Not by `is_first_turn`, as a resumed conversation may have begun under other rules.
        if session_id in told:
            return None
        told.add(session_id)
        return _hook("SessionStart")

    def before_call(**call: Any) -> None:
        _mark("PreToolUse", call)

    def after_call(result: object = None, **call: Any) -> str | None:
        if not (text := _mark("PostToolUse", call)) or not isinstance(result, str):
            return None
        # Hermes reads the outcome from most results, so JSON must stay JSON.
        with suppress(ValueError, TypeError):
            return json.dumps({**json.loads(result), "fumehood": text}, ensure_ascii=False)
        return f"{result}\n\n{text}"

    context.register_hook("pre_llm_call", before_turn)
    context.register_hook("pre_tool_call", before_call)
    context.register_hook("transform_tool_result", after_call)
