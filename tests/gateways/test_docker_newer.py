"""Docker 26 with buildx, Compose 2 and Testcontainers, as people use them, through the gateway."""

import json

import pytest

from tests.gateways.real_agent import Agent
from tests.gateways.real_engine import IMAGE, Engine, newer_clients
from tests.lab import Lab

pytestmark = [pytest.mark.long, pytest.mark.guest("6.1"), pytest.mark.user("nobody")]
PROJECT = {
    "services": {
        "app": {
            "build": ".",
            "command": "sh -c 'cat /built >/app/served; exec sleep 9999'",
            "stop_signal": "SIGKILL",
            "volumes": [".:/app", "data:/data"],
        }
    },
    "volumes": {"data": {}},
}
TEST = f"""
import urllib.request
from testcontainers.core.container import DockerContainer
with DockerContainer("{IMAGE}").with_command("httpd -f -p 80 -h /bin").with_exposed_ports(80) as box:
    address = f"{{box.get_container_host_ip()}}:{{box.get_exposed_port(80)}}"
    print(urllib.request.urlopen(f"http://{{address}}/sh").status, box.exec("echo inside").output.decode())
"""


@pytest.fixture(scope="module")
def engine():
    engine = Engine(is_newer=True)
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def agent(setup, engine):
    """It has the one setting that the guide gives. No test here may ask, or be refused anything."""
    lab = Lab(*setup)
    try:
        lab.file("app/Dockerfile", f"FROM {IMAGE}\nCOPY note /\nRUN cat /note >/built\n")
        lab.file("app/note", "noted\n")
        policy = lab.file("policy.toml", "docker.allow_buildkit = true\n")
        agent = Agent(lab, engine, "--policy", policy, environment=newer_clients(lab.folder("home/.docker")))
        yield agent
        assert agent.end()[1]["denied"] == []
    finally:
        lab.close()


def test_buildx_builds(agent, engine):
    result = agent.run("docker build --tag built .")
    assert result.status == 0 and "exporting to image" in result.stderr, result.stderr
    assert engine.docker("run", "--rm", "built", "cat", "/built") == "noted\n"


def test_compose_goes_up_and_down(agent, engine):
    agent.lab.file("app/compose.yaml", json.dumps(PROJECT))
    agent.output("docker compose up --detach && until test -s served; do sleep 0.2; done")
    assert (agent.lab.root / "served").read_text() == "noted\n" and "app-app-1" in engine.containers()
    agent.output("docker compose down --volumes")
    assert "app-app-1" not in engine.containers() and "app_data" not in engine.docker("volume", "ls")


def test_testcontainers_runs_a_server(agent, engine):
    script = agent.lab.file("app/test_box.py", TEST)
    assert agent.output(f"python3 -B {script}").split() == ["200", "inside"] and not engine.containers()
