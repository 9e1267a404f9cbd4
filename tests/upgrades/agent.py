"""What an agent's program sends to `fumehood hook` and `fumehood mcp`."""

import json

from tests.lifecycle.watch import read_line


def hook_event(name, command="true", call_id="call-1"):
    call = {"tool_use_id": call_id, "tool_name": "Bash", "tool_input": {"command": command}}
    return json.dumps({"hook_event_name": name, **call})


class McpClient:
    """Speaks to a server's process, one request at a time."""

    def __init__(self, process):
        self.process = process
        client = {"name": "test", "version": "1"}
        self._request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        self._result()
        self._send(method="notifications/initialized")

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def _request(self, method, **params):
        self._send(id=1, method=method, params=params)

    def _result(self):
        return json.loads(read_line(self.process.stdout))["result"]

    def tools(self):
        self._request("tools/list")
        return {tool["name"] for tool in self._result()["tools"]}

    def begin(self, tool, **arguments):
        self._request("tools/call", name=tool, arguments=arguments)

    def answer(self):
        """The tool's text, be it an error or not."""
        return self._result()["content"][0]["text"]

    def call(self, tool, **arguments):
        self.begin(tool, **arguments)
        return self.answer()
