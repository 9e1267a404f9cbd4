"""fumehood metrics --listen"""

import gzip
import http.client
import resource
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import psutil
import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from fumehood.observer.metrics.server import MAX_CONNECTIONS
from tests.lab import wait_for
from tests.lifecycle.watch import Metrics, assert_explained, read_line
from tests.machine import FUMEHOOD, PATIENCE

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

STRANGER = {"user": "daemon", "group": "daemon", "extra_groups": []}


@contextmanager
def exporter(lab, address=":0", ending=signal.SIGTERM):
    """Without root. It must end with 0 and not a word, whatever its clients did."""
    command = [FUMEHOOD, "metrics", "--listen", address]
    with subprocess.Popen(
        command, env=lab.environment, cwd="/", stderr=subprocess.PIPE, **STRANGER
    ) as process:
        try:
            if not lab.state.exists():
                assert "does not exist" in read_line(process.stderr)
            url = urlsplit(read_line(process.stderr).split()[-1])
            process.address = url.hostname, url.port
            yield process
            process.send_signal(ending)
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def get(server, path="/metrics", method="GET", **headers):
    connection = http.client.HTTPConnection(*server.address, timeout=PATIENCE)
    connection.request(method, path, headers={name.replace("_", "-"): each for name, each in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.headers, response.read()


def test_it_serves_on_loopback_what_the_command_prints_also_after_a_restart(lab):
    with exporter(lab) as server:
        listening = psutil.Process(server.pid).net_connections()
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
        assert b'fumehood_execs_total{profile="default"} 0.0' in get(server)[2]
        lab.run("true")
        status, headers, body = get(server)
        assert (status, headers.get_content_type(), body.decode()) == (200, "text/plain", Metrics(lab).text)
        assert b'fumehood_execs_total{profile="default"} 1.0' in body
    with exporter(lab, f"localhost:{server.address[1]}", signal.SIGINT) as server:
        assert get(server)[2] == body


def test_formats_and_paths(lab):
    lab.run("true")
    with exporter(lab) as server:
        _, headers, body = get(
            server, Accept="application/openmetrics-text;version=1.0.0", Accept_Encoding="gzip"
        )
        assert (headers.get_content_type(), headers["Content-Encoding"]) == (
            "application/openmetrics-text",
            "gzip",
        )
        kinds = {
            each.name: each.type for each in text_string_to_metric_families(gzip.decompress(body).decode())
        }
        assert kinds["fumehood_session_duration_seconds"] == "histogram"
        assert get(server, Accept="application/openmetrics-text;version=x.;=;escaping")[0] == 200
        assert [get(server, path)[0] for path in ("/", "/metrics?x=1", "/metrics/totals.json")] == [
            200,
            200,
            404,
        ]
        assert get(server, method="HEAD")[::2] == (200, b"")
        assert get(server, method="POST")[0] == 501


def test_ipv6(lab):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        assert_explained(lab.fumehood("metrics", "--listen", "[::1]:0"), 2, "cannot listen on [::1]:0")
    else:
        with exporter(lab, "[::1]:0") as server:
            assert (server.address[0], get(server)[0]) == ("::1", 200)


def test_a_taken_port_and_a_bad_address_are_explained(lab):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_explained(lab.fumehood("metrics", "--listen", port), 2, f"127.0.0.1:{port}", "already in use")
    for address in (":65536", "::1:80", "host:http", "http://localhost:1", "a..b:1", "²"):
        assert_explained(lab.fumehood("metrics", "--listen", address), 2, address)


def test_a_folder_that_cannot_be_read_is_an_error_and_never_zeros(lab):
    lab.run("true")
    with exporter(lab) as server:
        lab.state.chmod(0o700)
        status, _, body = get(server)
        assert status == 500 and b"cannot be read" in body
        assert_explained(lab.fumehood("metrics", "--listen", ":0", **STRANGER), 2, "cannot be read")
        lab.state.chmod(0o755)
        assert get(server)[0] == 200


def test_slow_and_rude_clients_do_not_block_a_scrape(lab):
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 4 * MAX_CONNECTIONS
    openings = (
        *(b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: x", b"GET /metrics HTTP/1.1\r\n\r\n"),
        *(b"\x16\x03\x01\xff\r\n\r\n", b"GET /metrics HTTP/1.1\r\n" + b"A: " + b"a" * 60_000),
    )
    with ExitStack() as clients, exporter(lab) as server:
        for number in range(3 * MAX_CONNECTIONS):
            client = clients.enter_context(socket.create_connection(server.address, PATIENCE))
            with suppress(ConnectionError):
                client.sendall(openings[number % len(openings)])
        with ThreadPoolExecutor(8) as pool:
            assert set(pool.map(lambda _: get(server)[0], range(40))) == {200}
        wait_for(
            lambda: psutil.Process(server.pid).num_threads() <= MAX_CONNECTIONS + 2, "the oldest to be cut"
        )
