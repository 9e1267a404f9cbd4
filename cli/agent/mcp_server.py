"""The MCP server's tools. Each passes one call to the session's supervisor, and none changes a rule."""

import asyncio
import os
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.text import portable
from fumehood.base.version import VERSION
from fumehood.policy.model import Policy
from fumehood.policy.rules import Action
from fumehood.protocol.agent_calls import call
from fumehood.protocol.messages import Answer
from fumehood.session.agent.policy_check import spelt_path, without_path
from fumehood.state.policy_info import own_scratch

_INSTRUCTIONS = (
    "Fumehood is the sandbox around this session. When something fails with a permission error or on a "
    "read-only file system, call recent_denials before you try again. No tool here changes a rule."
)
_Target = Annotated[
    str,
    Field(
        min_length=1,
        max_length=4096,
        pattern=r"^[^\x00]*$",
        description="An absolute path; for exec also a program's name; for connect also @NAME or HOST:PORT",
    ),
]
_Question = Annotated[str, Field(min_length=1, max_length=2000, description="What you need, and why")]


def _resolve(action: Action, target: str) -> str:
    """As the session sees it. The supervisor has neither its mounts nor its PATH."""
    if without_path(Policy(), action, target):
        return target
    if action == "connect":
        target = target.removeprefix("unix://")
        if target.startswith("@"):
            return target
        if "://" in target:
            raise FumehoodError(f"{target} is a URL", "Give HOST:PORT.")
    if action == "exec" and "/" not in target:
        # On the namespace back end, a denied program does not look executable.
        if not (found := shutil.which(target, os.F_OK)):
            raise FumehoodError(f"no program named {target} is on PATH", "Give its path.")
        target = found
    return os.path.realpath(os.path.expanduser(target))


def _in_background(request: Callable[[], Answer]) -> Future[Answer]:
    """Not in a pool: waiting questions would fill it, and its threads are waited for at exit."""
    answer: Future[Answer] = Future()
    answer.set_running_or_notify_cancel()

    def work() -> None:
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return answer


async def _text_of(request: Callable[[], Answer]) -> str:
    try:
        answer = await asyncio.wrap_future(_in_background(request))
    except (FumehoodError, OSError) as error:
        raise ToolError(explain(error).lines().strip()) from None
    return str(portable(answer["text"]))


async def policy() -> str:
    """The sandbox's rules: what this session may write, read, run and connect to."""
    return await _text_of(lambda: call({"kind": "policy"}))


async def check_path(action: Action, target: _Target) -> str:
    """Whether the sandbox would allow an action, and by which rule. Nothing is tried."""

    def ask() -> Answer:
        path, spelt = _resolve(action, target), spelt_path(target) if action == "exec" else ""
        return call({"kind": "check", "action": action, "target": path, "spelt": spelt})

    return await _text_of(ask)


async def recent_denials() -> str:
    """What the sandbox refused lately, and why. Trying the same again will not help."""
    return await _text_of(lambda: call({"kind": "denials"})) or "Nothing has been denied."


async def receipt() -> str:
    """What this session has run, changed, connected to and been denied so far."""
    return await _text_of(lambda: call({"kind": "receipt"}))


async def ask_user(question: _Question) -> str:
    """Asks the session's owner, and waits minutes for the answer. An approval by itself changes no rule."""
    return await _text_of(lambda: call({"kind": "ask", "question": question}))


def make_server() -> MCPServer:
    # Outside a session they would be untrue. The tools stay, as Gemini CLI reports a server without any.
    instructions = _INSTRUCTIONS if own_scratch() else None
    server = MCPServer("fumehood", instructions=instructions, version=VERSION, log_level="WARNING")
    # Else an agent would ask for leave to call each of them.
    harmless = ToolAnnotations(read_only_hint=True, destructive_hint=False, open_world_hint=False)
    for tool in (policy, check_path, recent_denials, receipt, ask_user):
        server.add_tool(tool, annotations=harmless, structured_output=False)
    return server
