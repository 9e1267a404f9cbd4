"""An OTLP receiver of logs on loopback, which decodes with the official protobufs."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = 401 if self.server.is_down or self.path != "/v1/logs" else 200
        for group in ExportLogsServiceRequest.FromString(body).resource_logs if status == 200 else ():
            records = (record for scope in group.scope_logs for record in scope.log_records)
            self.server.lines += [json.loads(record.body.string_value) for record in records]
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def collector():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.is_down, server.lines, server.url = False, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
