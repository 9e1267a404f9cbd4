"""An upgrade may take any file away, so a long-lived process imports nothing once it is at work."""

import json
import os
import shlex
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.approvals.person import settle, waiting
from tests.gateways.web_world import web_world
from tests.lab import wait_for
from tests.lifecycle.watch import Held, abandon, is_listening, keep, read_line, server, succeed
from tests.machine import FUMEHOOD, PATIENCE
from tests.operations.test_journal import entries
from tests.upgrades.agent import McpClient, hook_event
from tests.upgrades.installation import CURRENT, Installation

pytestmark = [pytest.mark.user("nobody"), pytest.mark.native]

# A finder sees all imports, where an audit hook misses those of `importlib`. Forks inherit it.
_WATCH = """
import os
class Watch:
    def find_spec(self, name, *_):
        if not os.path.exists({site!r}):
            with open({log!r}, "a") as log:
                print(name, file=log)
sys.meta_path.insert(0, Watch())
"""
_WITH_JOURNAL = (
    'mount -t tmpfs none /run && mkdir -p /run/systemd/journal && ln -s "$0" /run/systemd/journal/socket'
    ' && exec "$@"'
)
_AWAIT_INPUT = "echo ready; read line; echo changed > file; sleep 3000 >/dev/null 2>&1 &"


@pytest.fixture
def installed(lab):
    """Fails the test if any process of it looks for a module after its removal, even a standard one."""
    folder, log = lab.top / "installation", lab.file("app/late-imports", "", 0o666)
    yield Installation(folder, CURRENT, _WATCH.format(site=str(folder / "site"), log=str(log)))
    assert log.read_text().split() == []


def start(lab, line, **options):
    client = lab.launch(line, stdin=subprocess.PIPE, **options)
    assert read_line(client.stdout) == "ready"
    return client


def finish(client):
    _, errors = client.communicate("\n", PATIENCE)
    assert client.returncode == 0, errors
    return errors


def hook(lab, name):
    return succeed(lab, "exec", "last", "--", FUMEHOOD, "hook", "claude", input=hook_event(name)).stdout


def use_agent_calls(lab, client):
    assert str(lab.root) in hook(lab, "SessionStart")
    hook(lab, "PreToolUse")
    assert lab.fumehood("exec", "last", "--", "touch", lab.outside / "no").status == 1
    assert str(lab.outside / "no") in hook(lab, "PostToolUse")
    assert "receipt" in client.tools()
    assert str(lab.root) in client.call("policy")
    assert client.call("check_path", action="write", target="new").startswith("allowed")
    assert client.call("check_path", action="exec", target="cat").startswith("allowed")
    assert client.call("check_path", action="connect", target="other.test:80").startswith("denied")
    assert client.call("check_path", action="connect", target="bücher.test:80").startswith("denied")
    assert "action" in client.call("check_path", action="no such", target="new")
    assert str(lab.outside / "no") in client.call("recent_denials")
    assert "app-old/no" in client.call("receipt")
    client.begin("ask_user", question="Which port?")
    settle(lab, "answer", waiting(lab)[0]["id"], "port 8123")
    assert "port 8123" in client.answer()


def test_a_session_needs_no_installation_once_it_has_started(lab, installed, services):
    journal = lab.listen(lab.top / "journal", socket.SOCK_DGRAM)
    file = lab.file("app/file")
    neighbour = abandon(lab)
    for path in (*lab.state.glob("live/*"), *lab.state.glob("sessions/*/*")):
        os.utime(path, (0, 0))
    flags = ("--snapshot", "--deny-read", "**/*.key", "--receipt", lab.top / "receipt", *services.flags)
    line = installed.run_line(lab, _AWAIT_INPUT, *flags)
    private = ["unshare", "--mount", "sh", "-c", _WITH_JOURNAL, lab.top / "journal"]
    run = start(lab, [*private, *line], env=services.environment)
    (held,) = (each for each in Held.all(lab) if each.id != neighbour.id)
    joined = start(lab, [installed.command, "exec", held.id, "--", "sh", "-c", "echo ready; read line"])
    mcp = lab.launch([FUMEHOOD, "exec", held.id, "--", installed.command, "mcp"], stdin=subprocess.PIPE)
    client = McpClient(mcp)

    installed.remove()

    services.use_gateways()
    services.use_asks()
    use_agent_calls(lab, client)
    succeed(lab, "grant", held.id, "--allow-write", lab.folder("cache"))
    succeed(lab, "exec", held.id, "--", "touch", lab.top / "cache/new")
    assert lab.json("inspect", held.id)["processes"]
    finish(joined)
    mcp.communicate(timeout=PATIENCE)
    assert mcp.returncode == 0
    assert neighbour.left()
    assert held.id in finish(run)

    held.assert_gone()
    neighbour.assert_gone()
    receipt = json.loads((lab.top / "receipt").read_text())
    assert (receipt["complete"], len(receipt["leftovers"]), len(receipt["tool_calls"])) == (True, 1, 1)
    services.assert_recorded(receipt)
    assert receipt["seal"] in [each.get("FUMEHOOD_SEAL") for each in entries(journal)]
    succeed(lab, "undo", held.id, file)
    assert file.read_text() == "original\n"


@pytest.mark.parametrize("flags", [(), ("--keep",), ("--audit",), ("--max-execs", "9")], ids=" ".join)
def test_nor_does_a_plain_one_which_loads_less(lab, installed, flags):
    run = start(lab, installed.run_line(lab, f"{_AWAIT_INPUT} touch {lab.outside}/no; true", *flags))
    held = Held.only(lab)
    installed.remove()
    assert str(lab.root) in hook(lab, "SessionStart")
    if "--audit" not in flags:
        succeed(lab, "grant", held.id, "--allow-write", lab.folder("cache"))
    line = [FUMEHOOD, "exec", held.id, "--", FUMEHOOD, "mcp"]
    client = McpClient(lab.launch(line, stdin=subprocess.PIPE))
    assert held.id in client.call("receipt")
    assert client.call("check_path", action="connect", target="bücher.test:80").startswith("allowed")
    assert "app-old/no" in finish(run)
    if "--keep" in flags:
        succeed(lab, "stop", held.id)
    held.assert_gone()
    assert lab.json("show", held.id)["complete"]


@pytest.mark.parametrize("flags", [(), ("--private-net",), ("--private-net", "--ask-hosts")], ids=" ".join)
def test_nor_do_lookups_and_published_ports(lab, installed, flags):
    with web_world(lab.folder("world")):
        script = "getent hosts site.test >/dev/null; echo ready; read line; getent hosts 198.18.0.1 a.b"
        script += "; curl -sk --noproxy '*' https://site.test/hello >fetched"
        run = start(lab, installed.run_line(lab, f"{script}; {shlex.join(server())}", "--keep", *flags))
        held = Held.only(lab)
        installed.remove()
        succeed(lab, "grant", held.id, "--only-host", "site.test")
        finish(run)
        assert (lab.root / "fetched").read_text() == "hello\n"
        if flags:
            address = wait_for(lambda: lab.json("inspect", held.id)["listening"][0]["published"], "a port")
            assert is_listening(int(address.partition(":")[2]))


def test_nor_do_clients_that_relay_a_terminal(lab, installed):
    def on_terminal(line):
        return start(lab, ["script", "-qec", shlex.join(map(str, line)), "/dev/null"])

    run = on_terminal(installed.run_line(lab, "echo ready; read line", "--keep", "--name", "kept"))
    joined = on_terminal([installed.command, "exec", "kept", "--", "sh", "-c", "echo ready; read line"])
    installed.remove()
    finish(joined)
    finish(run)


def test_nor_does_the_exporter(lab, installed):
    lab.run("true")
    exporter = lab.launch([installed.command, "metrics", "--listen", "127.0.0.1:0"])
    url = read_line(exporter.stderr).split()[-1]
    installed.remove()
    keep(lab)
    abandon(lab)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(url, **headers):
        with direct.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE) as response:
            return response.read()

    wait_for(lambda: b'state="abandoned"} 1' in get(url), "the abandoned session")
    assert b'state="kept"} 1' in get(url, Accept="application/openmetrics-text")
    assert get(url, **{"Accept-Encoding": "gzip"}).startswith(b"\x1f\x8b")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get(url + "/other")
    exporter.send_signal(signal.SIGTERM)
    assert exporter.wait(PATIENCE) == 0
