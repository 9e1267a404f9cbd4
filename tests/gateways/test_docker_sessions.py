"""Asks, the record and the end of a session that has a Docker gateway."""

import os
import shutil
import signal
import socket

import pytest

from fumehood.gateways.docker import server
from fumehood.policy.model import Policy
from tests.gateways.mock_engine import Caller, MockEngine, request, statuses
from tests.gateways.web_bench import Bench, status_of
from tests.lab import SYSTEM_PATH, wait_for

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]

UNATTENDED = ("--ask-timeout", "0.01")


@pytest.fixture
def engine(lab):
    engine = MockEngine(lab)
    engine.web = engine.add_container("web")
    yield engine
    engine.close()


def outcomes(receipt):
    return {(call["what"], call["outcome"]) for call in receipt["docker"]}


def test_an_agent_cannot_restart_the_container_that_hosts_it(lab, engine):
    caller = Caller(lab, engine)
    for spelling in ("web", engine.web[:12]):
        caller.begin(request(f"POST /containers/{spelling}/restart"))
        ask = caller.pending_ask()
        assert ask["what"] == "docker restart web"
        lab.fumehood("asks", "refuse", ask["id"], "you run in it")
        reply = caller.reply()
        assert statuses(reply) == [403] and "you run in it" in reply
    (denial,) = caller.end()["denied"]
    assert (denial["kind"], denial["target"], denial["count"]) == ("docker", "docker restart web", 2)
    assert engine.changes == []


def test_an_approval_is_for_the_container_that_was_asked_about(lab, engine):
    caller = Caller(lab, engine)
    caller.begin(request("POST /containers/web/stop"))
    ask = caller.pending_ask()
    engine.containers[engine.web]["Name"] = "/old"
    engine.add_container("web")
    assert engine.changes == []
    lab.fumehood("asks", "approve", ask["id"])
    assert statuses(caller.reply()) == [204]
    assert engine.changes == [("POST", f"/containers/{engine.web}/stop")]
    assert outcomes(caller.end()) == {("docker stop old", "approved")}


def test_an_approved_mount_starts_without_a_second_ask(lab, engine):
    caller = Caller(lab, engine)
    caller.begin(
        request("POST /containers/create?name=far", {"HostConfig": {"Binds": [f"{lab.outside}:/x"]}})
    )
    lab.fumehood("asks", "approve", caller.pending_ask()["id"])
    assert statuses(caller.reply()) == [201]
    assert caller.status("POST /containers/far/start") == 204
    assert len(caller.end()["asks"]) == 1


def test_an_ask_is_withdrawn_when_its_client_hangs_up(lab, engine):
    caller = Caller(lab, engine)
    caller.begin(request("POST /containers/web/kill"), until="a line of input")
    caller.pending_ask()
    caller.begin(b"")
    wait_for(lambda: not lab.json("asks", "list"), "the ask to go")
    assert [ask["decision"] for ask in caller.end()["asks"]] == ["withdrawn"]
    assert engine.changes == []


def test_its_containers_end_with_it_and_no_secret_is_recorded(lab, engine):
    caller = Caller(lab, engine)
    for name in ("removed", "vanished", "lingers", "stuck"):
        body = {"Image": "alpine", "Env": ["A=sesame"]}
        assert caller.status(f"POST /containers/create?name={name}", body, "X-Registry-Auth: sesame") == 201
    assert caller.status("POST /build?buildargs=sesame") == 200
    assert caller.status("POST /networks/create", {"Name": "ours"}) == 201
    assert caller.status("DELETE /containers/removed") == 204
    del engine.containers[engine.find(engine.containers, "vanished")["Id"]]
    engine.unremovable.add("/stuck")
    states = {container["name"]: container["state"] for container in caller.end()["containers"]}
    assert states == {"removed": "removed", "vanished": "removed", "lingers": "ended", "stuck": "left"}
    assert {container["Name"] for container in engine.containers.values()} == {"/web", "/stuck"}
    assert not engine.find(engine.networks, "ours") and engine.find(engine.networks, "theirs")
    assert not any(b"sesame" in path.read_bytes() for path in lab.state.rglob("*") if path.is_file())


def test_a_limited_network_limits_the_engines(lab, engine):
    caller = Caller(lab, engine, "--no-network", *UNATTENDED)
    endpoints = {"EndpointsConfig": {"bridge": {}}}
    for body in (
        {},
        {"NetworkMode": "none"},
        {"HostConfig": {"NetworkMode": "none"}, "NetworkingConfig": endpoints},
    ):
        assert caller.status("POST /containers/create", body) == 403
    for line in ("POST /images/create?fromImage=a", "POST /images/a/push", "POST /build", "POST /auth"):
        assert caller.status(line) == 403
    assert engine.changes == []
    assert statuses(caller.make("offline", NetworkMode="none")) == [201]
    assert caller.status("POST /networks/bridge/connect", {"Container": "offline"}) == 403
    assert caller.status("POST /images/create?fromSrc=-") == 200
    caller.end()


def test_a_network_is_judged_again_at_each_start(lab, engine):
    caller = Caller(lab, engine, "--no-network", *UNATTENDED)
    name = engine.find(engine.networks, "none")["Id"][:8]
    assert statuses(caller.make("late", NetworkMode=name)) == [201]
    assert caller.status("POST /containers/late/start") == 204
    assert caller.status("POST /networks/create", {"Name": name}) == 201
    engine.seen.clear()
    assert [caller.status(f"POST /containers/late/{verb}") for verb in ("start", "restart")] == [403, 403]
    assert engine.changes == []
    caller.end()


def test_a_call_that_the_gateway_answers_itself_is_logged_once(lab, engine):
    caller = Caller(lab, engine, *UNATTENDED)
    lines = ("POST /containers/nowhere/stop", "POST /a/../b", "POST /containers/web/stop")
    assert [caller.status(line) for line in lines] == [404, 400, 403]
    engine.socket.unlink()
    assert caller.status("GET /_ping") == 502
    assert outcomes(caller.end()) == {
        ("docker stop nowhere", "unsent"),
        ("docker (unreadable)", "unsent"),
        ("docker ping", "passed"),
    }


def test_a_call_that_cannot_be_logged_is_not_made(engine):
    with Bench(server.serve, Policy(docker_socket=str(engine.socket))) as bench:
        bench.can_log = False
        answer = bench.ask("POST /images/a/tag")
        assert status_of(answer) == 503 and "could not be logged" in answer and engine.seen == []
        bench.can_log = True
        assert status_of(bench.ask("POST /images/a/tag")) == 200
    assert engine.changes == [("POST", "/images/a/tag")]


def test_a_private_tmp_is_not_the_engines(lab, engine):
    caller = Caller(lab, engine, "--private-tmp", *UNATTENDED)
    reply = caller.make("a", Binds=[f"{lab.outside}:/x"])
    assert statuses(reply) == [403] and "private" in reply
    assert statuses(caller.make("b", Binds=[f"{lab.root}:/x"])) == [201]
    caller.end()


def test_a_policy_can_allow_buildkit(lab, engine):
    caller = Caller(lab, engine, "--policy", lab.file("policy.toml", "[docker]\nallow_buildkit = true\n"))
    reply = caller.send(request("POST /grpc", b"", "Connection: Upgrade", "Upgrade: h2c") + b"frames")
    assert statuses(reply) == [101] and reply.endswith("FRAMES")
    assert outcomes(caller.end()) == {("docker buildkit grpc", "opaque")}


def test_an_audit_asks_nobody(lab, engine):
    caller = Caller(lab, engine, "--audit")
    assert caller.status("POST /containers/web/stop") == 204
    receipt = caller.end()
    assert [(denial["target"], denial["enforced"]) for denial in receipt["denied"]] == [
        ("docker stop web", False)
    ]
    assert outcomes(receipt) == {("docker stop web", "audited")} and receipt["asks"] == []


def test_an_engine_that_has_gone_is_named(lab, engine):
    caller = Caller(lab, engine)
    assert caller.status("GET /_ping") == 200
    engine.socket.unlink()
    reply = caller.send(request("GET /_ping") + request("POST /containers/web/stop"))
    assert statuses(reply) == [502, 502] and str(engine.socket) in reply
    caller.end()


def test_only_its_own_session_is_served(lab, engine):
    client = lab.start("echo $DOCKER_HOST; exec sleep 99", "--docker", engine.socket)
    with socket.socket(socket.AF_UNIX) as outsider:
        outsider.connect(client.stdout.readline().strip().removeprefix("unix://"))
        outsider.settimeout(10)
        assert outsider.recv(100) == b""
    assert engine.seen == []


def test_containers_end_though_the_supervisor_is_killed(lab, engine):
    caller = Caller(lab, engine)
    assert statuses(caller.make("orphan")) == [201]
    (session,) = lab.json("ls")
    os.kill(lab.json("inspect", session["session"])["supervisor_pid"], signal.SIGKILL)
    wait_for(lambda: not engine.find(engine.containers, "orphan"), "the container to go")
    assert engine.web in engine.containers


# Where the machine has a client. test_docker_real.py brings its own.
if shutil.which("docker", path=SYSTEM_PATH):

    def test_the_docker_command_works_and_prints_a_refusal(lab, engine):
        script = """set -e
            docker ps
            docker run --detach --name own --publish 8080:80 --volume "$PWD:/app" alpine
            docker network create ours
            docker volume create data
            docker exec --detach own true
            docker restart own
            docker restart web
        """
        run = lab.run(script, "--docker", engine.socket, *UNATTENDED)
        assert run.status == 1 and "docker restart web needs approval" in run.stderr
        assert run.denials == {("docker", "docker restart web")}
        assert ("docker restart own", "passed") in outcomes(run.receipt)
        assert not any(engine.web in path for _, path in engine.changes)
