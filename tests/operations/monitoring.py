"""The exporter, run by an ordinary user, and a real Prometheus that scrapes it with deploy's own files."""

import json
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager

from tests.lab import wait_for
from tests.machine import FUMEHOOD, PATIENCE
from tests.operations import deployed

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(address, path):
    """None until the server is ready."""
    try:
        with _NO_PROXY.open(f"http://{address}{path}", timeout=PATIENCE) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        assert error.code == 503, error.read()
    except (urllib.error.URLError, ConnectionError):
        pass
    return None


def _free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class Monitoring:
    def __init__(self, lab):
        self._lab = lab
        self._folder = lab.folder("monitoring")
        self._servers = ExitStack()
        self._exporter = ExitStack()
        self.exporter_address = None

    @contextmanager
    def _serving(self, argv, address, path):
        log = self._folder / f"{address}.log"
        with log.open("ab") as output:
            options = {"cwd": self._folder, "env": self._lab.environment, **self._lab.as_user()}
            server = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
        with server:
            try:
                wait_for(lambda: server.poll() is not None or fetch(address, path), argv[0])
                assert server.poll() is None, log.read_text()
                yield
            finally:
                server.kill()

    def start_exporter(self):
        address = self.exporter_address = self.exporter_address or _free_address()
        argv = [FUMEHOOD, "metrics", "--listen", address]
        self._exporter.enter_context(self._serving(argv, address, "/metrics"))

    def stop_exporter(self):
        self._exporter.close()

    def start_prometheus(self):
        """Only the target's port and the pace differ from what is deployed."""
        config = deployed.CONFIG.read_text()
        assert config.count(deployed.EXPORTER_ADDRESS) == 1 and config.count("interval: 15s") == 2
        config = config.replace(deployed.EXPORTER_ADDRESS, self.exporter_address)
        (self._folder / deployed.CONFIG.name).write_text(config.replace("interval: 15s", "interval: 1s"))
        shutil.copy(deployed.RULES, self._folder)
        self._address = _free_address()
        argv = ["prometheus", f"--config.file={deployed.CONFIG.name}", "--storage.tsdb.path=data"]
        argv.append(f"--web.listen-address={self._address}")
        self._servers.enter_context(self._serving(argv, self._address, "/-/ready"))

    def close(self):
        self.stop_exporter()
        self._servers.close()

    def api(self, endpoint, **parameters):
        answer = fetch(self._address, f"/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}")
        return json.loads(answer)["data"]

    def query(self, expression):
        result = self.api("query", query=expression)["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def sums(self, series, *labels):
        """Those above zero, by the labels' values."""
        result = self.query(f"sum by ({', '.join(labels)}) ({series}) > 0")
        return {tuple(metric[label] for label in labels): value for metric, value in result}

    def wait_until(self, expression):
        return wait_for(lambda: self.query(expression), expression)

    def catch_up(self):
        """Waits for a good scrape that began after this call."""
        self.wait_until(f"timestamp(up) > {time.time()} and up == 1")

    def firing(self):
        alerts = (each["labels"] for each in self.api("alerts")["alerts"] if each["state"] == "firing")
        return {(labels["alertname"], labels.get("profile")) for labels in alerts}
