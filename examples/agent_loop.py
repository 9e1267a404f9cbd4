"""A small agent whose shell tool is a Fumehood session. It works in the current folder.

Usage: ANTHROPIC_API_KEY=... python3 agent_loop.py MODEL TASK
"""

import json
import os
import sys
import urllib.request
from typing import Any

from fumehood.api import DEVNULL, PIPE, STDOUT, Session, TimeoutExpired, open_record

MOST_TURNS = 30
SHELL = {
    "name": "shell",
    "description": "Runs a shell command in the project's folder.",
    "input_schema": {
        "type": "object",
        "properties": {"command": {"type": "string"}},
        "required": ["command"],
    },
}


def ask(model: str, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    request = urllib.request.Request(
        os.environ.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com") + "/v1/messages",
        json.dumps({"model": model, "max_tokens": 4096, "tools": [SHELL], "messages": messages}).encode(),
        {
            "content-type": "application/json",
            "anthropic-version": "2023-06-01",
            "x-api-key": os.environ["ANTHROPIC_API_KEY"],
        },
    )
    with urllib.request.urlopen(request, timeout=600) as response:
        return list(json.load(response)["content"])


def shell(session: Session, command: str) -> str:
    try:
        result = session.exec(command, shell=True, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, timeout=120)
    except TimeoutExpired as error:
        result = error.result
    # The output, the status, what changed, and why anything was refused.
    return result.for_model()


def main(model: str, task: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": task}]
    # The model is called from here, so its commands need neither the network nor the key.
    with Session(roots=".", presets="secrets", scrub_env=True, no_network=True) as session:
        for _ in range(MOST_TURNS):
            reply = ask(model, messages)
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": call["id"],
                    "content": shell(session, call["input"]["command"]),
                }
                for call in reply
                if call["type"] == "tool_use"
            ]
            if not results:
                print(*(block["text"] for block in reply if block["type"] == "text"))
                break
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": results}]
    print(open_record(session.id).text())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
