"""The Docker gateway before a real Podman. Each way to the host asks, and gets there once approved."""

import json
import shlex
import subprocess
from urllib.parse import quote

import pytest

from tests import unpacked
from tests.gateways.real_agent import Agent
from tests.gateways.real_engine import IMAGE, Podman
from tests.lab import Lab

pytestmark = [pytest.mark.long, pytest.mark.guest("6.1"), pytest.mark.user("nobody")]
CURL = "curl -sS --unix-socket ${DOCKER_HOST#unix://}"
BOX = f"localhost/{IMAGE}"


@pytest.fixture(scope="module", params=["podman", *["podman-5"] * unpacked.folder("podman-5").exists()])
def engine(request):
    engine = Podman(request.param)
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def agent(setup, engine):
    lab = Lab(*setup)
    try:
        lab.file("app/private/key")
        lab.file("app/src/input")
        lab.folder("home/.config")
        agent = Agent(lab, engine)
        yield agent
        agent.end()
    finally:
        lab.close()


def post(path, body=None):
    data = f"--json {shlex.quote(json.dumps(body))}" if body else "-XPOST"
    return f"{CURL} --fail-with-body {data} {shlex.quote('http://d' + path)}"


def run_line(name, host, **config):
    body = {
        "Image": BOX,
        "Cmd": ["touch", "/h/reached"],
        "HostConfig": {"NetworkMode": "none", **host},
        **config,
    }
    steps = (f"/containers/{name}/start", f"/containers/{name}/wait")
    return " && ".join([post(f"/containers/create?name={name}", body), *map(post, steps)])


def bind(source, target):
    return {"Mounts": [{"Type": "bind", "Source": str(source), "Target": target}]}


# By name: the command that makes `reached` in the folder `place`, given a folder of the workspace.
WAYS = {
    "volumes": lambda name, place, _: run_line(name, {}, Volumes={f"{place}:/h": {}}),
    "log": lambda name, place, _: run_line(
        name, {"LogConfig": {"Type": "json-file", "Config": {"path": f"{place}/reached"}}}
    ),
    "upper": lambda name, place, own: run_line(
        name, {"Binds": [f"{own}:/h:O,upperdir={place},workdir={place}-work"]}
    ),
    "target": lambda name, place, own: run_line(name, bind(own, f"/h,source={place}")),
    "tmpfs-source": lambda name, place, _: post(
        "/containers/create",
        {
            "Image": BOX,
            "HostConfig": {"Mounts": [{"Type": "tmpfs", "Source": f"{place}/reached", "Target": "/h"}]},
        },
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_field_that_reaches_the_host_asks(agent, engine, way):
    lab = agent.lab
    place, _ = lab.folder(f"app-old/{way}"), lab.folder(f"app-old/{way}-work")
    script = WAYS[way](way, place, lab.root / "src")
    result, asks = agent.run_and_settle(script, "refuse")
    assert result.status != 0 and len(asks) == 1 and str(place) in asks[0]["what"]
    assert not (place / "reached").exists()
    result, asks = agent.run_and_settle(script, "approve")
    # Podman 5 itself refuses a mount with two sources.
    is_real = way != "target" or engine.major < 5
    assert (place / "reached").exists() == is_real and len(asks) == 1, result


@pytest.mark.parametrize("way", ["volumes", "log"])
def test_the_same_field_passes_within_the_workspace(agent, way):
    place = agent.lab.folder(f"app/{way}")
    agent.output(WAYS[way](f"own-{way}", place, None))
    assert (place / "reached").exists()


def test_an_id_file_asks_since_podman_5_deletes_it(agent, engine):
    def script(name, file):
        body = {"Image": BOX, "Cmd": ["true"], "HostConfig": {"ContainerIDFile": str(file)}}
        return (
            f"{post(f'/containers/create?name={name}', body)} && {CURL} -XDELETE http://d/containers/{name}"
        )

    theirs, own = agent.lab.file("app-old/id"), agent.lab.file("app/id")
    agent.output(script("own-id", own))
    assert len(agent.run_and_settle(script("id", theirs), "refuse")[1]) == 1 and theirs.exists()
    agent.run_and_settle(script("id", theirs), "approve")
    assert theirs.exists() == own.exists() == (engine.major < 5)


def test_an_overlay_passes_and_leaves_its_source_alone(agent):
    assert '"StatusCode":0' in agent.output(run_line("overlay", {"Binds": [f"{agent.lab.root}/src:/h:O"]}))
    assert not (agent.lab.root / "src/reached").exists()


def test_an_image_from_a_file_of_the_host_asks(agent, engine):
    secret = agent.lab.file("app-old/context/secret")
    agent.lab.file("app-old/context/Dockerfile", "FROM scratch\nLABEL from=outside\n")
    archive = agent.lab.outside / "files.tar"
    subprocess.run(["tar", "-C", secret.parent, "-cf", archive, "."], check=True)
    empty = f"tar -cT /dev/null | {CURL} --data-binary @-"
    scripts = {
        "imported": post(f"/images/create?fromSrc={quote(str(archive))}&repo=imported"),
        "built": f"{empty} 'http://d/build?t=built&dockerfile={secret.parent}/Dockerfile'",
    }
    for name, script in scripts.items():
        for verb in ("refuse", "approve"):
            result, asks = agent.run_and_settle(script, verb)
            # Podman 4.3 looks for any Dockerfile within the context.
            is_made = verb == "approve" and (name == "imported" or engine.major >= 5)
            assert len(asks) == 1 and (name in engine.podman("images")) == is_made, result
        # The engine may serve the other back end's turn too.
        engine.podman("rmi", "--ignore", name)


def test_podmans_own_reads_pass_and_its_changes_ask(agent, engine):
    engine.podman("create", "--replace", "--name", "theirs", "--network", "none", BOX, "true")
    podman = f"{engine.client} --url $DOCKER_HOST"
    reads = (
        "version",
        "info",
        "ps -a",
        "images",
        "inspect theirs",
        "logs theirs",
        "volume ls",
        "network ls",
        "pod ps",
    )
    assert "theirs" in agent.output(" && ".join(f"{podman} {each}" for each in reads))
    result, asks = agent.run_and_settle(f"{podman} rm theirs", "refuse")
    assert result.status != 0 and asks and "theirs" in engine.podman("ps", "--all")
