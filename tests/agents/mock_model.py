"""A model that makes the tool calls of a script, one a turn, in Anthropic's protocol or OpenAI's."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

PROMPT = "go"
LAST_WORDS = "The script is over."


class Call(NamedTuple):
    tool: str
    arguments: dict | str  # text for a free-form tool, such as Codex's exec


class MockModel:
    """Starts its script on PROMPT. `results` has what the agent reported of each call so far."""

    def __init__(self, *script):
        self.script, self.results, self.requests, self.keys = script, [], [], set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def next_call(self, request, results):
        """None ends the turn. It also answers a request on the side, such as one for a title."""
        self.requests.append(request)
        items = request.get("messages") or request["input"]
        has_tools = any(part.get("tools") for part in (request, *items))
        if not (has_tools and any(PROMPT in _texts(item.get("content") or "") for item in items)):
            return None
        self.results = results
        return self.script[len(results)] if len(results) < len(self.script) else None


def _texts(content):
    return [content] if isinstance(content, str) else [part.get("text", "") for part in content]


def _text(content):
    return "".join(_texts(content))


def _messages_events(model, request):
    blocks = [b for each in request["messages"] if isinstance(each["content"], list) for b in each["content"]]
    results = [_text(block.get("content", "")) for block in blocks if block["type"] == "tool_result"]
    if call := model.next_call(request, results):
        block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": call.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": LAST_WORDS}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(model.requests)}", "type": "message", "role": "assistant", "content": []}
    return [
        {"type": "message_start", "message": {**message, "model": request["model"], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
    ]


def _responses_events(model, request):
    results = [_text(each["output"]) for each in request["input"] if each.get("type", "").endswith("_output")]
    call = model.next_call(request, results)
    if not call:
        content = [{"type": "output_text", "text": LAST_WORDS}]
        item = {"type": "message", "role": "assistant", "content": content}
    elif isinstance(call.arguments, str):
        item = {"type": "custom_tool_call", "input": call.arguments}
    else:
        item = {"type": "function_call", "arguments": json.dumps(call.arguments)}
    if call:
        item |= {"name": call.tool, "call_id": f"call_{len(results)}"}
    response = {"id": f"resp_{len(model.requests)}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


_PROTOCOLS = {"/v1/messages": _messages_events, "/v1/responses": _responses_events}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        protocol = _PROTOCOLS.get(urlsplit(self.path).path)
        if not protocol:
            self.send_error(404)
            return
        model = self.server.model
        model.keys.add(self.headers["X-Api-Key"] or self.headers.get("Authorization", "").split(" ")[-1])
        events = protocol(model, json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode())

    def log_message(self, *_):
        pass
