"""A model that makes the tool calls of a script, one a turn, in the protocol of whoever asks."""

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

    def __init__(self, *script, last_words=LAST_WORDS):
        self.last_words = last_words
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
        items = request.get("messages") or request.get("contents") or request["input"]
        has_tools = any(part.get("tools") for part in (request, *items))
        texts = (text for item in items for text in _texts(item.get("content") or item.get("parts") or ""))
        # Some agents put their own lines, or a hook's, around the prompt.
        if not (has_tools and any(PROMPT in text.splitlines() for text in texts)):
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


def _chat_events(model, request):
    results = [_text(each["content"]) for each in request["messages"] if each["role"] == "tool"]
    delta = {"role": "assistant", "content": model.last_words}
    if call := model.next_call(request, results):
        function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
        calls = [{"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}]
        delta = {"role": "assistant", "tool_calls": calls}
    chunk = {
        "id": f"chat_{len(model.requests)}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "mock",
    }
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return [
        {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {**chunk, "choices": [end], "usage": usage},
    ]


def _gemini_events(model, request):
    parts = [part for each in request["contents"] for part in each["parts"]]
    results = [json.dumps(part["functionResponse"]) for part in parts if "functionResponse" in part]
    call = model.next_call(request, results)
    part = {"functionCall": {"name": call.tool, "args": call.arguments}} if call else {"text": LAST_WORDS}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_PROTOCOLS = {
    "/v1/messages": _messages_events,
    "/v1/responses": _responses_events,
    "/v1/chat/completions": _chat_events,
    "streamGenerateContent": _gemini_events,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        protocol = _PROTOCOLS.get(urlsplit(self.path).path.rpartition(":")[2])
        if not protocol:
            self.send_error(404)
            return
        model = self.server.model
        key = self.headers["X-Api-Key"] or self.headers["X-Goog-Api-Key"]
        model.keys.add(key or self.headers.get("Authorization", "").split(" ")[-1])
        events = protocol(model, json.loads(body))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass
