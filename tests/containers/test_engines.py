"""A session's containers, and `attach --container`, with a real dockerd and a real Podman."""

import http.server
import json
import subprocess
import threading
from pathlib import Path

import pytest

from tests.containers.running import attach, commands_in
from tests.gateways.real_agent import Agent
from tests.gateways.real_engine import CLIENT_ENVIRONMENT, IMAGE, Engine, Podman
from tests.lab import wait_for

pytestmark = [pytest.mark.long, pytest.mark.guest("6.1", "6.12-systemd"), pytest.mark.user("nobody")]
RUN = "docker run --network none"
# These are the guest's own, and it has no way out.
LISTED, UNLISTED = "93.184.0.1", "93.184.0.2"


@pytest.fixture(scope="module", params=["docker", "podman"])
def engine(request):
    engine = Engine() if request.param == "docker" else Podman("podman")
    yield engine
    engine.close()


def docker(engine, *arguments):
    """Outside any session."""
    line = ["docker", "--host", f"unix://{engine.socket}", *map(str, arguments)]
    return subprocess.run(line, env=CLIENT_ENVIRONMENT, check=True, capture_output=True, text=True).stdout


def start_sleeper(engine, name, *flags):
    flags = ("--detach", "--network", "none", "--stop-signal", "KILL", "--name", name, *flags)
    return docker(engine, "run", *flags, IMAGE, "sleep", "9999").strip()


def files_in(folder):
    return {str(path): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def leftover_cgroups():
    top = Path("/sys/fs/cgroup")
    return [*top.glob("fumehood-*.containers"), *top.glob("system.slice/system-fumehood_*")]


def test_the_receipt_agrees_with_the_disk_and_with_docker_diff(lab, engine):
    for name in ("kept", "edited", "gone", "moved"):
        lab.file(f"app/{name}", name)
    secret, before = lab.file("app/.env", "KEY=1\n"), files_in(lab.root)
    neighbour = start_sleeper(engine, "neighbour", "--volume", f"{lab.outside}:/out")
    agent = Agent(lab, engine, "--snapshot")
    script = (
        "cd /app; echo new >made; echo more >>edited; /bin/rm gone; /bin/mv moved here; /bin/cat .env; "
        "/bin/mkdir build; echo x >build/out; "
        "/bin/mkdir /own; echo x >/own/file; /bin/rm /bin/httpd; echo y >/dev/shm/x; exec /bin/sleep 9999"
    )
    agent.output(f"{RUN} -d --stop-signal KILL --name job -v $PWD:/app {IMAGE} sh -c '{script}'")
    wait_for(lambda: ["/bin/sleep", "9999"] in commands_in(lab, agent.session), "the script's end")
    docker(engine, "exec", neighbour, "touch", "/out/theirs", "/theirs")
    agent.output("docker exec job touch /own/later")
    agent.output(f"{RUN} --rm -v data:/data {IMAGE} touch /data/in-volume")
    layer = {line.split()[1]: line[0] for line in docker(engine, "diff", "job").splitlines()}
    assert ["/bin/sleep", "9999"] in [
        each["argv"] for each in lab.json("inspect", agent.session)["processes"]
    ]
    text, receipt = agent.end()
    docker(engine, "rm", "--force", neighbour)

    ids = {each["name"]: each["id"] for each in receipt["containers"]}
    ran = {run["id"]: run for run in receipt["ran"]}
    inside = [run for run in ran.values() if run["container"]]
    names = " ".join(Path(run["argv"][0]).name for run in inside)
    assert names == "sh rm mv cat mkdir mkdir rm sleep touch touch"
    assert {run["container"] for run in inside[:-1]} == {ids["job"]} and inside[-1]["container"] != ids["job"]
    assert [ran[inside[at]["parent"]]["argv"][:2] for at in (0, -2, -1)] == [
        ["docker", "run"],
        ["docker", "exec"],
        ["docker", "run"],
    ]
    assert (inside[1]["exe"], inside[1]["cwd"], inside[1]["exit_code"]) == ("/bin/busybox", str(lab.root), 0)

    after = files_in(lab.root)
    changed = [each for each in receipt["changed"] if "/results/" not in each["path"]]
    named = {path for each in changed for path in (each["path"], each.get("old_path")) if path}
    assert named == {path for path in before | after if before.get(path) != after.get(path)}
    assert all(ran[actor]["container"] == ids["job"] for each in changed for actor in each["by"] or [None])

    own = {each["path"]: each["change"] for each in receipt["changed_in_containers"] if each["container"]}
    assert own == {"/own/file": "created", "/own/later": "created", "/bin/httpd": "deleted"}
    # The rest of the engine's list is their folders, and what it made to mount things on.
    mount_points = ("/app", "/etc", "/run", "/dev", "/proc", "/sys")
    rest = {path: kind for path, kind in layer.items() if not path.startswith(mount_points)}
    assert rest == {
        "/own": "A",
        "/bin": "C",
        **{path: kind[0].upper().replace("C", "A") for path, kind in own.items()},
    }
    assert [
        (each["volume"], each["path"]) for each in receipt["changed_in_containers"] if each["volume"]
    ] == [("data", "/in-volume")]
    assert [(each["path"], each["by"]) for each in receipt["read"]] == [(str(secret), [inside[3]["id"]])]
    assert receipt["complete"] and "theirs" not in json.dumps(receipt) and (lab.outside / "theirs").exists()
    assert "own files of container job: " in text and "containers" not in {
        gap["code"] for gap in receipt["gaps"]
    }

    assert "+new" in lab.fumehood("diff", agent.session).stdout
    assert f"sudo chown -R $USER {lab.root}/build" in lab.fumehood("undo", agent.session).stdout
    lab.call("chown", "-R", lab.user, lab.root / "build")
    assert lab.fumehood("undo", agent.session).status == 0 and files_in(lab.root) == before
    assert leftover_cgroups() == []


def test_denies_hold_in_a_container_or_are_named(lab, engine):
    key, locked = lab.file("app/private/key", "hidden\n"), lab.file("app/locked")
    neighbour = start_sleeper(engine, "neighbour", "--volume", f"{lab.root}:/app")
    rules = ("--deny-read", key.parent, "--deny-write", locked, "--deny-exec", "id", "--max-execs", "999")
    agent = Agent(lab, engine, *rules)
    script = "cat /app/private/key; echo x >>/app/locked; /bin/id; echo x >/app/free; /bin/echo ran"
    result, asks = agent.run_and_settle(f"{RUN} --rm -v $PWD:/app {IMAGE} sh -c '{script}'", "approve")
    assert docker(engine, "exec", neighbour, "sh", "-c", "cat /app/private/key; /bin/id -u") == "hidden\n0\n"
    _, receipt = agent.end()
    docker(engine, "rm", "--force", neighbour)

    gaps = "\n".join(gap["text"] for gap in receipt["gaps"] if gap["code"] == "container-rules")
    assert len(asks) == 1 and (lab.root / "free").exists() and "--max-execs" in gaps
    assert all(line in agent.errors for line in gaps.splitlines())
    if lab.backend == "bpf-lsm":
        assert (result.stdout, locked.read_text()) == ("ran\n", "original\n") and "--deny" not in gaps
        assert {(each["kind"], each["target"]) for each in receipt["denied"]} == {
            ("read", str(key)),
            ("write", str(locked)),
            ("exec", "/bin/busybox called as id"),
        }
    else:
        assert "hidden" in result.stdout and "--deny-write, --deny-read, --deny-exec" in gaps
        assert "deny-missed" in {gap["code"] for gap in receipt["gaps"]} and receipt["denied"] == []


@pytest.fixture
def servers():
    """The addresses that were asked for anything."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.connection.getsockname()[0])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"served\n")

    for address in (LISTED, UNLISTED):
        subprocess.run(["ip", "address", "replace", address, "dev", "lo"], check=True)
    with open("/etc/hosts", "a") as hosts:
        hosts.write(f"\n{LISTED} listed.test\n{UNLISTED} unlisted.test\n")
    with http.server.ThreadingHTTPServer(("0.0.0.0", 80), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield asked
        server.shutdown()


@pytest.mark.parametrize("engine", ["docker"], indirect=True)
def test_the_list_of_hosts_holds_in_a_container(lab, engine, servers):
    agent = Agent(lab, engine, "--only-host", "listed.test")
    fetch = "for each in {}; do wget -qO- http://$each/ || echo refused; done"
    peer = (
        f"docker run -d --stop-signal KILL --name peer {IMAGE} sh -c 'echo own >/index.html; httpd -f -h /'"
    )
    assert agent.run_and_settle(peer, "approve")[0].status == 0
    script = fetch.format(f"listed.test unlisted.test {UNLISTED} peer")
    result, _ = agent.run_and_settle(f"docker run --rm {IMAGE} sh -c '{script}'", "approve")
    assert result.stdout.split() == ["served", "refused", "refused", "own"], result.stderr
    assert agent.output(f"{RUN} --rm {IMAGE} sh -c '{fetch.format('listed.test')}'") == "refused\n"
    assert docker(engine, "run", "--rm", IMAGE, "sh", "-c", fetch.format(UNLISTED)) == "served\n"
    _, receipt = agent.end()

    assert servers == [LISTED, UNLISTED]
    assert {each["target"] for each in receipt["denied"]} >= {"unlisted.test", f"{UNLISTED}:80"}
    inside = {run["id"] for run in receipt["ran"] if run["container"]}
    assert {each["host"] for each in receipt["connected"] if inside & {*each["by"]}} == {
        "listed.test",
        "peer",
    }


def test_attach_finds_a_container_and_ends_with_it(lab, engine):
    container = start_sleeper(engine, "dev", "--volume", f"{lab.root}:/app")
    neighbour = start_sleeper(engine, "neighbour")
    has_hooks = lab.backend == "bpf-lsm"
    session = attach(
        lab, "--container", container[:12], "--root", lab.root, *["--deny-exec", "id"] * has_hooks
    )
    script = "/bin/touch /app/made /own; /bin/id -u || echo refused"
    assert docker(engine, "exec", "dev", "sh", "-c", script) == ("refused\n" if has_hooks else "0\n")
    assert docker(engine, "exec", "neighbour", "sh", "-c", "touch /theirs; /bin/id -u") == "0\n"
    docker(engine, "rm", "--force", container, neighbour)
    wait_for(lambda: lab.json("ls")[0]["state"] == "exited", "the session's end")

    receipt = lab.json("show", session)
    assert [(run["argv"][0], run.get("found")) for run in receipt["ran"]][:3] == [
        ("sleep", True),
        ("sh", None),
        ("/bin/touch", None),
    ]
    assert {run["container"] for run in receipt["ran"]} == {container} == {receipt["attached"]["container"]}
    assert [each["path"] for each in receipt["changed"]] == [str(lab.root / "made")]
    assert [each["path"] for each in receipt["changed_in_containers"]] == ["/own"] and receipt["complete"]
