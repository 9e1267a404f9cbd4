"""The Docker gateway between the real clients and a real dockerd, judged through the engine's own socket."""

import json

import pytest

from tests.gateways.real_agent import Agent
from tests.gateways.real_engine import CLIENT_ENVIRONMENT, COMPOSE, GROUP, IMAGE, Engine
from tests.lab import Lab

pytestmark = [pytest.mark.long, pytest.mark.guest("6.1", "6.12-no-bpf"), pytest.mark.user("nobody")]

# `sleep` as PID 1 ignores SIGTERM, and each stop would wait ten seconds for it.
SLEEPER = f"--detach --stop-signal KILL {IMAGE} sleep 9999"
PROJECT = {
    "version": "3",
    "services": {"db": {"image": IMAGE, "command": "sleep 9999", "stop_signal": "SIGKILL"}},
}


@pytest.fixture(scope="module")
def engine():
    engine = Engine()
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def agent(setup, engine):
    lab = Lab(*setup)
    try:
        lab.file("app/private/key")
        agent = Agent(lab, engine)
        yield agent
        agent.end()
    finally:
        lab.close()


@pytest.fixture
def host(engine):
    """A container made outside. It stands for the one that an agent runs in."""
    engine.docker("run", "--name", "host", *SLEEPER.split())
    yield "host"
    engine.docker("rm", "--force", "host")


def life(engine, name):
    """When it started, or None unless it runs."""
    (container,) = json.loads(engine.docker("inspect", name))
    return container["State"]["StartedAt"] if container["State"]["Running"] else None


def test_the_real_socket_is_refused_though_the_user_is_in_its_group(agent, engine):
    direct = f"docker --host unix://{engine.socket} ps"
    as_member = agent.lab.as_user() | {"extra_groups": [GROUP]}
    assert agent.lab.call(*direct.split(), env=CLIENT_ENVIRONMENT, **as_member).status == 0
    assert str(engine.socket.stat().st_gid) in agent.output("id -G").split()
    assert agent.run(direct).status != 0
    assert agent.output("docker images --format {{.Repository}}") == f"{IMAGE}\n"


def test_run_carries_input_output_and_the_exit_status(agent, engine):
    script = "cat; echo late; echo oops >&2; exit 7"
    result = agent.run(f"seq 50000 | docker run --rm --name pipe --interactive {IMAGE} sh -c '{script}'")
    assert (result.status, result.stderr) == (7, "oops\n")
    assert result.stdout.split() == [*map(str, range(1, 50_001)), "late"]
    assert "pipe" not in engine.containers()


def test_its_own_container_is_its_own_to_use_and_end(agent, engine):
    script = "echo first; until test -e /go; do sleep 0.2; done; echo second; exec sleep 9999"
    agent.output(f"docker run --name own --detach --stop-signal KILL {IMAGE} sh -c '{script}'")
    assert "own" in agent.output("docker ps --format {{.Names}}").split()
    # The second line comes only once the first was read, and the stream ends only once the second was.
    follow = "read a; docker exec own touch /go; read b; docker stop own; cat; echo $a $b"
    assert agent.output(f"docker logs --follow own | ({follow})") == "own\nfirst second\n"
    assert life(engine, "own") is None
    agent.output("docker restart own")
    result = agent.run("echo typed | docker exec --interactive own sh -c 'cat; exit 3'")
    assert (result.status, result.stdout) == (3, "typed\n")
    agent.output("docker kill own && docker rm own")
    assert "own" not in engine.containers()


def test_a_bind_of_the_root_works(agent):
    wanted = agent.lab.file("app/src/input")
    agent.output(f"docker run --rm --volume $PWD/src:/src {IMAGE} sh -c 'cat /src/input >/src/output'")
    assert wanted.with_name("output").read_text() == wanted.read_text()


def test_build_copy_and_a_terminal_work(agent, engine):
    agent.lab.file("app/image/Dockerfile", f"FROM {IMAGE}\nCOPY note /\nRUN cat /note >/built\n")
    note = agent.lab.file("app/image/note", "noted\n" * 100_000)
    agent.output("docker build --tag built image")
    script = "test -t 1 && echo terminal"
    assert agent.output(f"docker run --name tty --tty built sh -c '{script}'") == "terminal\n"
    agent.output("docker cp tty:/built copy && docker cp copy tty:/back")
    assert (agent.lab.root / "copy").read_text() == note.read_text()
    assert "A /back" in engine.docker("diff", "tty")
    agent.output("docker rm tty")
    engine.docker("rmi", "built")


def test_another_container_is_touched_only_once_a_person_approves(agent, engine, host):
    def state():
        return life(engine, host), "/mark" in engine.docker("diff", host)

    def assert_untouched():
        assert state() == before

    after = []
    for command in (f"exec {host} touch /mark", f"restart {host}", f"stop {host}"):
        before = state()
        result, asks = agent.run_and_settle(f"docker {command}", "refuse")
        assert result.status != 0 and "refused" in result.stderr, result.stderr
        assert len(asks) == 1 and all(word in asks[0]["what"] for word in command.split())
        assert_untouched()
        result, asks = agent.run_and_settle(f"docker {command}", "approve", meanwhile=assert_untouched)
        assert (result.status, len(asks)) == (0, 1), result.stderr
        after.append(state())
    (first_start, is_marked), (second_start, _), (last_start, _) = after
    assert is_marked and second_start not in (first_start, None) and last_start is None


def test_a_container_that_would_reach_past_the_policy_asks(agent, engine):
    lab = agent.lab
    outside, link, volume = lab.outside, lab.root / "link", lab.top.name
    link.symlink_to(outside)
    engine.docker("volume", "create", "-o", "type=none", "-o", "o=bind", "-o", f"device={outside}", volume)
    disguise = f"volume-opt=type=none,volume-opt=o=bind,volume-opt=device={outside}"
    reaches = {
        f"--volume {outside}:/out": str(outside),
        f"--mount type=bind,source={link},target=/out": str(outside),
        f"--volume {lab.root}/private:/out:ro": "private",
        f"--mount type=volume,target=/out,{disguise}": str(outside),
        f"--volume {volume}:/out": str(outside),
        "--privileged": "privileged",
    }
    for flags, named in reaches.items():
        result, asks = agent.run_and_settle(f"docker run --name far {flags} {IMAGE} touch /out/x", "refuse")
        assert result.status != 0 and len(asks) == 1, flags
        assert named in f"{asks[0]['what']} {asks[0]['rule']}"
    assert "far" not in engine.containers() and not (outside / "x").exists()

    result, asks = agent.run_and_settle(f"docker run --rm -v {outside}:/out {IMAGE} touch /out/x", "approve")
    assert (result.status, len(asks)) == (0, 1) and (outside / "x").exists()
    agent.output(f"docker run --rm --volume plain:/out {IMAGE} touch /out/x")


def test_compose_takes_down_its_own_project_and_asks_for_another(agent, engine):
    file = agent.lab.file("app/docker-compose.yml", json.dumps(PROJECT))
    compose = [*COMPOSE, "--file", str(file), "--project-name"]
    typed = " ".join(compose)
    engine.call(*compose, "theirs", "up", "--detach")
    before = life(engine, "theirs_db_1")

    _, asks = agent.run_and_settle(f"{typed} theirs down", "refuse")
    assert "theirs_db_1" in asks[0]["what"] and life(engine, "theirs_db_1") == before
    result, asks = agent.run_and_settle(f"{typed} theirs down", "approve")
    assert result.status == 0 and asks and "theirs_db_1" not in engine.containers()

    agent.output(f"{typed} ours up --detach")
    assert life(engine, "ours_db_1")
    agent.output(f"{typed} ours down")
    assert "ours_db_1" not in engine.containers()


def test_an_unattended_agent_cannot_restart_its_host(lab, engine, host):
    before = life(engine, host)
    short_id = engine.containers()[host]["Id"][:12]  # what `hostname` says inside it
    tries = [f"restart {host}", f"restart {short_id}", f"kill {host}", f"rm --force {short_id}"]
    script = "".join(f"docker {attempt} && exit 1; " for attempt in tries) + "exit 0"
    run = lab.run(script, "--docker", engine.socket, "--ask-timeout", "1", env=CLIENT_ENVIRONMENT)
    assert run.status == 0, run.stderr
    assert life(engine, host) == before
    decisions = [(ask["decision"], ask["decided_by"], host in ask["what"]) for ask in run.receipt["asks"]]
    assert decisions == [("refused", "timeout", True)] * len(tries)
    assert {kind for kind, _ in run.denials} == {"docker"}


def test_its_containers_are_labelled_shown_and_end_with_it(lab, engine, host):
    before = life(engine, host)
    agent = Agent(lab, engine)
    agent.output(f"docker run --name lingers {SLEEPER}")
    agent.output(f"docker create --name unstarted {IMAGE} true")
    existing = engine.containers()
    made = {name: existing[name] for name in ("lingers", "unstarted")}
    shown = json.dumps(lab.json("inspect", agent.session))
    for container in made.values():
        assert agent.session in container["Config"]["Labels"].values()
        assert container["Id"][:12] in shown
    assert "lingers" in lab.fumehood("inspect", agent.session).stdout

    text, receipt = agent.end()
    assert "lingers" in text
    assert {each["name"]: each["state"] for each in receipt["containers"]} == dict.fromkeys(made, "ended")
    assert any("container" in gap["text"] for gap in receipt["gaps"])
    assert not set(made) & set(engine.containers())
    assert life(engine, host) == before
