"""Real programs in real sessions: through the proxy, and behind a credential."""

import hashlib
import io
import json
import os
import socket
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from fumehood.gateways.variables import PLACEHOLDER
from tests import footprint
from tests.agents.drivers import Claude
from tests.agents.mock_model import LAST_WORDS, MockModel
from tests.lab import wait_for
from tests.machine import PATIENCE

pytestmark = [pytest.mark.native, pytest.mark.user("nobody")]
OFF = "network.enabled = false"
CLIENTS = """
set -e
curl -fsS http://site.test/hello https://site.test/hello > fetched
git clone -q https://site.test/repository/.git cloned
/usr/bin/python3 -m pip -q download --no-cache-dir --disable-pip-version-check \
    -i https://site.test/simple tiny
npm install --silent --no-audit --no-update-notifier --cache cache --prefix . \
    --registry https://site.test/npm tiny
curl -sS http://other.test/hello > refused
! curl -sS https://other.test/hello
! curl -sS --noproxy '*' http://other.test/hello
"""


def publish_wheel(folder):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")


def publish_package(folder):
    folder.mkdir()
    manifest = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(folder / "tiny.tgz", "w:gz") as archive:
        entry, content = tarfile.TarInfo("package/package.json"), json.dumps(manifest).encode()
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    digest = hashlib.sha1((folder / "tiny.tgz").read_bytes()).hexdigest()
    manifest["dist"] = {"tarball": "https://site.test/npm/tiny.tgz", "shasum": digest}
    index = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}
    (folder / "tiny").write_text(json.dumps(index))


def publish_repository(lab, folder):
    folder.mkdir()
    (folder / "file").write_text("committed\n")
    commit = "git -c user.name=test -c user.email=test@site.test commit -qm first"
    assert (
        lab.call(
            "sh", "-c", f"git init -q && git add . && {commit} && git update-server-info", cwd=folder
        ).status
        == 0
    )


def test_curl_git_pip_and_npm_reach_a_listed_host_and_no_other(lab, world):
    publish_wheel(world.files / "simple/tiny")
    publish_package(world.files / "npm")
    publish_repository(lab, world.files / "repository")
    trust = dict.fromkeys(
        ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"), str(world.certificate)
    )
    run = lab.run(CLIENTS, "--only-host", "site.test", env=trust, timeout=3 * PATIENCE)
    assert run.status == 0, run.stderr
    assert (lab.root / "fetched").read_text() == "hello\n" * 2
    assert (lab.root / "cloned/file").read_text() == "committed\n"
    assert (lab.root / "tiny-1-py3-none-any.whl").exists() and (
        lab.root / "node_modules/tiny/package.json"
    ).exists()
    assert "allow it with --only-host other.test:80" in (lab.root / "refused").read_text()
    assert {each.headers["Host"] for each in world.requests} == {"site.test"}
    assert sum(each.path == "/hello" for each in world.requests) == 2
    assert {("connect", "other.test:80"), ("connect", "other.test:443")} <= run.denials
    fetches = {(each["host"], each["port"]): each for each in run.receipt["fetches"]}
    assert fetches.keys() == {("site.test", 80), ("site.test", 443)}
    assert all(each["bytes_received"] and each["by"] and not each["failed"] for each in fetches.values())


def credential(lab, upstream):
    table = {
        "variable": "ANTHROPIC_API_KEY",
        "upstream": upstream,
        "base_url_variable": "ANTHROPIC_BASE_URL",
        "header": "x-api-key",
    }
    return lab.file(
        "policy.toml", "[[network.credentials]]\n" + "".join(f"{k} = '{v}'\n" for k, v in table.items())
    )


def test_the_gateways_serve_no_one_outside_the_session(lab, world):
    flags = ("--only-host", "site.test", "--policy", credential(lab, "https://site.test"))
    environment = {"ANTHROPIC_API_KEY": "made-up", "SSL_CERT_FILE": str(world.certificate)}
    script = "echo $http_proxy $ANTHROPIC_BASE_URL; read _; curl -s $ANTHROPIC_BASE_URL/hello site.test/hello"
    read_end, write_end = os.pipe()
    session = lab.start(script, *flags, env=environment, stdin=read_end)
    os.close(read_end)
    with open(write_end, "w"):
        proxy, keys = session.stdout.readline().split()
        for url, target in ((proxy, "http://site.test/hello"), (keys, "/hello")):
            with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), PATIENCE) as outsider:
                outsider.sendall(f"GET {target} HTTP/1.0\r\n\r\n".encode())
                assert b"403 fumehood: this gateway serves one session alone" in outsider.recv(1000)
        assert not world.requests
    assert session.communicate(timeout=PATIENCE)[0] == "hello\n" * 2


# Listens where the gateway is about to send a secret, and prints what arrives and what curl was told.
SQUATTER = """
import os, socket, subprocess, sys
address, url = sys.argv[1], os.path.expandvars(sys.argv[2])
listener = socket.create_server((address, 8123), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
curl = subprocess.Popen(["curl", "-s", url])
print(listener.accept()[0].recv(4096), flush=True)
curl.wait()
"""


@pytest.mark.parametrize(
    ("address", "name", "url"),
    [
        ("127.0.0.1", "localhost", "$ANTHROPIC_BASE_URL"),
        ("::1", "[::1]", "$ANTHROPIC_BASE_URL"),
        ("127.0.0.1", "localhost", "http://site.test"),
    ],
)
def test_a_session_that_takes_the_servers_port_gets_no_secret(lab, world, address, name, url):
    flags = ("--only-host", "site.test", "--policy", credential(lab, f"http://{name}:8123"))
    environment = {"ANTHROPIC_API_KEY": "made-up", "http_proxy": f"http://user:made-up@{name}:8123"}
    run = lab.python(SQUATTER, address, url, flags=flags, env=environment)
    assert "b''" in run.stdout and "the session itself listens on port 8123" in run.stdout


def test_a_server_outside_the_session_gets_its_secret_on_loopback(lab, world):
    flags = ("--only-host", "site.test", "--policy", credential(lab, "http://localhost"))
    environment = {"ANTHROPIC_API_KEY": "made-up", "http_proxy": "http://user:made-up@localhost:3128"}
    lab.run("curl -s $ANTHROPIC_BASE_URL/echo site.test/echo", *flags, env=environment)
    upstream, proxy = (each.headers for each in world.requests)
    assert upstream["x-api-key"] == "made-up" and proxy["Proxy-Authorization"]


def memory_of(pid):
    """Its environment, and each mapping that can differ from a file's content and has pages."""
    yield Path(f"/proc/{pid}/environ").read_bytes()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for words in map(str.split, Path(f"/proc/{pid}/smaps").read_text().splitlines()):
            if not words[0].endswith(":"):
                start, end = (int(each, 16) for each in words[0].split("-"))
            elif words[0] == "Anonymous:" and int(words[1]):
                yield from _present(pid, memory, start, end)


def _present(pid, memory, start, end):
    """A JavaScript engine reserves far more than could be read."""
    step, page = 1 << 24, os.sysconf("SC_PAGE_SIZE")
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pages:
        for at in range(start, end, step):
            size = min(step, end - at)
            if os.pread(pages.fileno(), size // page * 8, at // page * 8)[7::8].strip(b"\0"):
                with suppress(OSError):
                    yield os.pread(memory.fileno(), size + 100, at)


def files_with(text, *folders):
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def test_claude_takes_a_turn_and_never_has_its_key(lab, world):
    key, agent = f"made-up-{os.urandom(16).hex()}", Claude()
    script = "env > environment; echo $TMPDIR > paused; until [ -e go-on ]; do sleep 0.2; done"
    with MockModel(*agent.shell(script)) as model:
        flags = ("--preset", "claude", "--no-network", "--policy", credential(lab, f"http://{model.address}"))
        environment = agent.environment(model) | {"ANTHROPIC_API_KEY": key}
        session = lab.start(agent.one_turn(model, False), *flags, env=environment)
        wait_for(lambda: (lab.root / "paused").exists() or session.poll() is not None, "the tool call")
        assert session.poll() is None, session.communicate()
        (lock,) = lab.state.glob("live/*.lock")
        (cgroup,) = (each for each in footprint.cgroups() if each.endswith(f"{lock.stem}/agent"))
        holders = {key: set(), PLACEHOLDER: set()}
        for pid in Path(cgroup, "cgroup.procs").read_text().split():
            with suppress(FileNotFoundError, ProcessLookupError):  # a sleep has ended
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                for data in memory_of(pid):
                    for text, names in holders.items():
                        names.update([name] * (text.encode() in data))
        scratch = lab.json("inspect", lock.stem)["policy"]["defaults"]["scratch"]
        assert os.path.isdir(scratch) and not files_with(key, scratch)
        (lab.root / "go-on").touch()
        output = "".join(session.communicate(timeout=PATIENCE))
    assert LAST_WORDS in output and model.keys == {key} and key not in output
    assert not holders[key] and "claude" in holders[PLACEHOLDER]
    assert lab.root / "environment" in files_with(PLACEHOLDER, lab.root) and not files_with(key, lab.top)
    log = lab.fumehood("replay", lock.stem, "--json").stdout
    assert "credential ANTHROPIC_API_KEY" in log and key not in log


def test_an_audit_teaches_a_policy_that_lets_the_same_fetch_through(lab, world):
    audit = lab.run("curl -fsS site.test/hello", "--audit", "--no-network")
    assert audit.stdout == "hello\n"
    policy = lab.file("learnt.toml", lab.fumehood("policy", "learn", audit.receipt["session"]).stdout)
    assert lab.fumehood("replay", audit.receipt["session"], "--policy", policy).status == 0
    assert lab.fumehood("replay", audit.receipt["session"], "--policy", lab.file("off.toml", OFF)).status == 1
    run = lab.run("curl -fsS site.test/hello other.test/hello", "--policy", policy)
    assert (run.stdout, run.denials) == ("hello\n", {("connect", "other.test:80")})
