"""A session that has every gateway, asks and a notifier, and the servers that it talks to."""

import subprocess
from contextlib import closing, contextmanager

from tests.approvals.person import settle, waiting
from tests.gateways.mock_engine import MockEngine
from tests.gateways.web_world import web_world
from tests.lab import wait_for
from tests.lifecycle.watch import succeed
from tests.machine import FUMEHOOD, PATIENCE

KEY = "made-up-key-0123456789"
_POLICY = """
[[network.credentials]]
variable = "SITE_KEY"
upstream = "https://site.test/v1"
base_url_variable = "SITE_URL"
"""
_DOCKER = 'curl -sS -o /dev/null -w %{http_code} --unix-socket "${DOCKER_HOST#unix://}" '


@contextmanager
def services_for(lab):
    with web_world(lab.folder("world")) as world, closing(MockEngine(lab)) as engine:
        yield Services(lab, world, engine)


class Services:
    def __init__(self, lab, world, engine):
        self.lab, self.world, self.engine = lab, world, engine
        self.notified = lab.outside / "notified"
        self.environment = {"SITE_KEY": KEY, "SSL_CERT_FILE": str(world.certificate)}
        self.flags = (
            *("--policy", lab.file("policy.toml", _POLICY), "--only-host", "site.test"),
            *("--docker", engine.socket, "--ask-command", "mkdir"),
            *("--notify", f'echo "$FUMEHOOD_ASK_WHAT" >> {self.notified}'),
        )

    def _output(self, script):
        return succeed(self.lab, "exec", "last", "--", "sh", "-c", script).stdout

    def use_gateways(self):
        assert self._output("curl -sS http://site.test/hello") == "hello\n"
        assert (
            self._output(f"curl -sS --cacert {self.world.certificate} https://site.test/hello") == "hello\n"
        )
        assert self._output("curl -sS -o /dev/null -w %{http_code} http://other.test/hello") == "403"
        for host in ("xn--bcher-kva.test", "bücher.test"):
            foreign = f"--request-target http://{host}/ -H 'Host: {host}' http://site.test/"
            assert self._output(f"curl -sS -o /dev/null -w %{{http_code}} {foreign}") in ("400", "403")
        assert KEY not in self._output('curl -sS "$SITE_URL/echo"')
        assert [each.path for each in self.world.requests] == ["/hello", "/hello", "/v1/echo"]
        assert self.world.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
        body = '{"Image": "alpine", "HostConfig": {"NetworkMode": "none"}}'
        create = f"-H Content-Type:application/json -d '{body}' docker/containers/create"
        assert self._output(_DOCKER + create) == "201"
        assert len(self.engine.containers) == 1

    def use_asks(self):
        for decision in ("approve", "refuse"):
            line = [FUMEHOOD, "exec", "last", "--", "/usr/bin/mkdir", decision]
            client = self.lab.launch(line, stderr=subprocess.DEVNULL)
            (ask,) = waiting(self.lab)
            settle(self.lab, decision, ask["id"])
            client.wait(PATIENCE)
            assert (self.lab.root / decision).exists() == (decision == "approve")
        wait_for(lambda: self.notified.exists() and "refuse" in self.notified.read_text(), "the notifier")

    def assert_recorded(self, receipt):
        assert {each["host"] for each in receipt["fetches"]} == {"site.test"}
        assert [each["state"] for each in receipt["containers"]] == ["ended"]
        assert not self.engine.containers
        assert [each["decision"] for each in receipt["asks"]][:2] == ["approved", "refused"]
