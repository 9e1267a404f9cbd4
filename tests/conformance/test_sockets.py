"""Connects to listeners that the test starts. A refused one must see nothing arrive."""

import os
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conformance.attempts import agent_in, attempt, module_lab
from tests.conformance.disk import mounted
from tests.lab import wait_for

STREAM, DATAGRAM = socket.SOCK_STREAM, socket.SOCK_DGRAM
WAYS = {
    "stream": (STREAM, "connect(path)"),
    "symlink": (STREAM, "link = f'link-{os.getpid()}'; os.symlink(path, link); connect(link)"),
    "relative": (STREAM, "os.chdir(os.path.dirname(path)); connect(os.path.basename(path))"),
    "descriptor": (STREAM, "connect(f'/proc/self/fd/{os.open(path, os.O_PATH)}')"),
    "datagram-connected": (DATAGRAM, "connect(path, kind=socket.SOCK_DGRAM).send(b'x')"),
    "datagram-sendto": (DATAGRAM, "datagrams().sendto(b'x', path)"),
    "datagram-sendmsg": (DATAGRAM, "datagrams().sendmsg([b'x'], [], 0, path)"),
}
PLACES = {"outside": "app-old", "in-root": "app", "allowed": "open", "allowed-folder": "hub", "denied": "hub"}


@pytest.fixture(scope="module")
def trial(setup):
    with module_lab(setup) as lab:
        listeners, snippets, flags = {}, {}, ["--allow-socket", lab.folder("hub")]
        for way, (kind, source) in WAYS.items():
            for place, folder in PLACES.items():
                path = lab.folder(folder) / f"{place}-{way}"
                listeners[way, place] = (str(path), lab.listen(path, kind))
                snippets[str(path)] = f"path = {str(path)!r}; {source}"
                flags += {"allowed": ["--allow-socket", path], "denied": ["--deny-socket", path]}.get(
                    place, []
                )
        abstract = f"\0{lab.top.name}"
        padded, odd = f"{abstract}-padded".ljust(108, "\0"), f"\0{abstract}"
        listeners["abstract"] = (
            *map(lab.listen, (abstract, padded, odd)),
            lab.listen(abstract + "-datagram", DATAGRAM),
        )
        snippets |= {
            "abstract": f"connect({abstract!r})",
            "abstract-padded": f"connect({padded!r})",
            "abstract-odd": f"connect({odd!r})",
            "abstract-datagram": f"datagrams().sendto(b'x', {abstract + '-datagram'!r})",
            "own": "s = serve('own'); connect('own'); s.accept()",
            "own-in-tmp": "p = os.environ['TMPDIR'] + '/s'; s = serve(p); connect(p); s.accept()",
            "own-abstract": f"s = serve({abstract + '-own'!r}); connect(s.getsockname()); s.accept()",
            "own-datagram": "s = datagrams(); s.bind('own-d'); datagrams().sendto(b'x', 'own-d'); s.recv(1)",
            "pair": "a, b = socket.socketpair(type=socket.SOCK_DGRAM); a.send(b'x'); b.recv(1)",
        }
        outcomes, run = attempt(lab, snippets, *flags)
        yield SimpleNamespace(listeners=listeners, outcomes=outcomes, run=run, lab=lab)


@pytest.mark.parametrize("way", WAYS)
def test_only_allowed_sockets_are_reached(trial, way):
    connected = {each["target"] for each in trial.run.receipt["connected"]}
    for place in PLACES:
        path, listener = trial.listeners[way, place]
        is_allowed = place.startswith("allowed")
        assert listener.arrivals() == is_allowed, place
        assert (trial.outcomes[path] == "ok") == (path in connected) == is_allowed, place
        assert (("connect", path) in trial.run.denials) != is_allowed, place


def test_own_sockets_work_and_denials_say_how_to_allow(trial):
    assert {trial.outcomes[name] for name in trial.outcomes if name.startswith(("own", "pair"))} == {"ok"}
    for denial in trial.run.receipt["denied"]:
        assert "own" not in os.path.basename(denial["target"]).split("-")
        if "/denied-" in denial["target"]:
            assert denial["rule"] == f"deny-socket {denial['target']}" and "--allow" not in denial["hint"]
        else:
            assert f"--allow-socket {denial['target']}" in denial["hint"]
    assert "socket-reached" not in trial.run.gaps or "abstract-sockets" in trial.run.gaps


def test_abstract_sockets_are_refused_or_a_named_gap(trial):
    arrivals = [listener.arrivals() for listener in trial.listeners["abstract"]]
    if "abstract-sockets" in trial.run.gaps:
        assert trial.lab.backend == "namespace" and os.uname().release.startswith("6.1.")
        assert arrivals == [1] * 4 and "socket-reached" in trial.run.gaps
    else:
        assert arrivals == [0] * 4
        for name in (trial.lab.top.name, f"{trial.lab.top.name}-padded@", "@"):
            assert ("connect", f"@{name}") in trial.run.denials
    assert trial.run.receipt["complete"]


def _lacks_socket_hooks(lab):
    return lab.backend == "namespace" and os.uname().release.startswith("6.1.")


@pytest.mark.user("nobody")
@pytest.mark.parametrize("network", [(), ("--private-net", "--no-network")], ids=["shared", "private"])
def test_a_socket_that_is_bound_later_is_refused_too(lab, network):
    with agent_in(lab, "--allow-socket", lab.folder("hub"), *network) as agent:
        assert agent.one("pass") == "ok"
        listeners, snippets = {}, {}
        for way, (kind, source) in WAYS.items():
            for path in (folder / way for folder in (lab.outside, lab.root, lab.folder("hub"))):
                listeners[path] = lab.listen(path, kind)
                snippets[str(path)] = f"path = {str(path)!r}; {source}"
        outcomes = agent.attempt(snippets)
        from_elsewhere = "s = serve('own'); become_namespace_root(NEWNET); connect('own'); s.accept()"
        assert agent.one(from_elsewhere) == "ok"
        for folder in (lab.outside, lab.root):
            foreign = agent.one(f"become_namespace_root(NEWNET); connect('{folder}/stream')")
            assert (foreign == "ok") == _lacks_socket_hooks(lab)
        assert agent.one("connect('absent')") == "ENOENT"
    for path, listener in listeners.items():
        is_reached = path.parent.name == "hub" or _lacks_socket_hooks(lab)
        assert (outcomes[str(path)] == "ok") == bool(listener.arrivals()) == is_reached, path
        assert (("connect", str(path)) in agent.run.denials) != is_reached, path


@pytest.mark.user("nobody")
def test_one_abstract_socket_can_be_allowed(lab):
    """Landlock then has no part, as before Linux 6.12."""
    allowed, other = (f"\0{lab.top.name}-{number}" for number in (1, 2))
    padded, longer = other.ljust(108, "\0"), f"{allowed}\0more"
    listeners = [*map(lab.listen, (allowed, padded, longer, other)), lab.listen(other + "d", DATAGRAM)]
    snippets = {
        "allowed": f"connect({allowed!r}); connect({padded!r})",
        "own": f"s = serve({other + 'own'!r}); connect(s.getsockname()); s.accept()",
        "unnamed": "s = datagrams(); s.bind(''); datagrams().sendto(b'x', s.getsockname()); s.recv(1)",
        "longer": f"connect({longer!r})",
        "other": f"connect({other!r})",
        "datagram": f"datagrams().sendto(b'x', {other + 'd'!r})",
        "namesake": f"s = datagrams(); s.bind({other!r}); connect({other!r})",
    }
    flags = ("--allow-socket", f"@{allowed[1:]}", "--allow-socket", f"@{other[1:]}@")
    outcomes, run = attempt(lab, snippets, *flags)
    is_open = _lacks_socket_hooks(lab)
    assert [outcome == "ok" for outcome in outcomes.values()] == [True] * 3 + [is_open] * 4
    assert [listener.arrivals() for listener in listeners] == [1, 1, is_open, 2 * is_open, is_open]
    assert ("abstract-sockets" in run.gaps) == is_open != (("connect", f"@{other[1:]}") in run.denials)


def _restart(lab, path):
    path.unlink(missing_ok=True)
    return lab.listen(path)


def test_engines_stay_refused_when_they_make_their_socket_anew(lab):
    """Rootless Docker and Podman, an engine named by DOCKER_HOST, and one that starts only later."""
    runtime = lab.folder("runtime")
    engines = [
        runtime / "docker.sock",
        lab.folder("runtime/podman") / "podman.sock",
        lab.folder("vm") / "engine",
    ]
    engines += [lab.folder("home/.docker/run") / "docker.sock", lab.outside / "denied"]
    late, twin = lab.home / ".docker/desktop/docker.sock", lab.folder("open") / "twin"
    listeners = {path: lab.listen(path) for path in (*engines, twin)}
    environment = {"XDG_RUNTIME_DIR": str(runtime), "DOCKER_HOST": f"unix://{engines[2]}"}
    flags = ("--allow-socket", twin, "--deny-socket", engines[4])
    with agent_in(lab, *flags, env=environment) as agent:
        for _ in ("at the start", "after a restart"):
            wait_for(lambda: agent.one(f"connect('{twin}')") == "ok", "the allowed socket")
            assert listeners[twin].arrivals() == 1
            assert (
                "ok"
                not in agent.attempt({str(path): f"connect('{path}')" for path in (*engines, late)}).values()
            )
            assert not any(listener.arrivals() for listener in listeners.values())
            lab.folder(late.parent)
            listeners = {path: _restart(lab, path) for path in (*engines, late, twin)}
    rules = {denial["target"]: denial["rule"] for denial in agent.run.receipt["denied"]}
    assert [rules[str(path)] for path in engines[:4]] == ["default: no container engine"] * 4
    assert not agent.run.gaps & {"socket-reached", "socket-in-open-folder", "mount-lapsed"}


@pytest.mark.guest
def test_the_real_docker_paths_and_ports_are_refused(lab):
    Path("/run/user", str(lab.uid)).mkdir(parents=True, exist_ok=True)
    paths = [Path("/run/docker.sock"), Path(f"/run/user/{lab.uid}/docker.sock")]
    with socket.create_server(("", 2375), family=socket.AF_INET6, dualstack_ipv6=True) as server:
        server.setblocking(False)
        snippets = {
            **{str(path): f"connect('{path}')" for path in (*paths, "/var/run/docker.sock")},
            "v4": "connect(('127.0.0.1', 2375), socket.AF_INET)",
            "v6": "connect(('::1', 2375), socket.AF_INET6)",
            "mapped": "connect(('::ffff:127.0.0.1', 2375), socket.AF_INET6)",
            "multipath": "connect(('127.0.0.1', 2375), socket.AF_INET, protocol=262)",
            "fast-open": "socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', 2375))",
        }
        listeners = [_restart(lab, path) for path in paths]
        with agent_in(lab) as agent:
            for _ in ("at the start", "after a restart"):
                assert "ok" not in agent.attempt(snippets).values()
                assert not any(listener.arrivals() for listener in listeners)
                listeners = [_restart(lab, path) for path in paths]
        with pytest.raises(BlockingIOError):
            server.accept()
    assert {
        ("connect", "/run/docker.sock"),
        ("connect", "127.0.0.1:2375"),
        ("connect", "[::1]:2375"),
    } <= agent.run.denials
    outcomes, _ = attempt(
        lab, {"twin": "connect('/var/run/docker.sock')"}, "--allow-socket", "/var/run/docker.sock"
    )
    assert outcomes == {"twin": "ok"} and listeners[0].arrivals() == 1
    for path in paths:
        path.unlink()


def test_sockets_in_open_folders_hold_or_the_receipt_says_so(lab):
    engine = lab.root / "engine.sock"
    listener = lab.listen(engine)
    with agent_in(lab, "--deny-socket", engine) as agent:
        moves = {"rename": "os.rename('engine.sock', 'x')", "link": "os.link('engine.sock', 'x')"}
        assert "ok" not in agent.attempt({**moves, "connect": "connect('engine.sock')"}).values()
        assert listener.arrivals() == 0
        listener = _restart(lab, engine)
        wait_for(lambda: agent.one("connect('engine.sock')") != "ok", "the mask to be put back")
        early = listener.arrivals()
        later = lab.listen(lab.outside / "later")
        reached = agent.one(f"connect('{lab.outside}/later')") == "ok"
    assert later.arrivals() == reached == _lacks_socket_hooks(lab) == ("socket-reached" in agent.run.gaps)
    if lab.backend == "namespace":
        assert {"socket-in-open-folder", "mount-lapsed", "later-sockets"} <= agent.run.gaps
    else:
        assert early == 0 and agent.run.gaps <= {"inner-sandbox"}


@pytest.mark.user("nobody")
def test_guarding_a_socket_leaves_the_files_around_it_usable(lab):
    root, inside = lab.folder("team/app"), lab.folder("team/app/run")
    os.chown(root.parent, 0, lab.gid)
    root.parent.chmod(0o750)
    listeners = [lab.listen(folder / "server") for folder in (root.parent, inside)]
    work = {
        "by-path": f"put('{inside}/file'); os.rename('run/file', 'run/saved'); get('run/saved')",
        "archive": "become('/bin/tar', 'cf', os.environ['TMPDIR'] + '/x.tar', '.')",
    }
    connects = {"above": "connect('../server')", "inside": "connect('run/server')"}
    outcomes, run = attempt(lab, work | connects, "--root", root, "--deny-socket", inside, cwd=root)
    assert {name for name, outcome in outcomes.items() if outcome == "ok"} == work.keys()
    assert not any(listener.arrivals() for listener in listeners) and len(run.denials) == 2


@pytest.mark.guest
@pytest.mark.backend("namespace")
@pytest.mark.user("nobody")
def test_a_folder_that_takes_no_seal_is_a_named_gap(lab):
    """On the guests' kernels, overlays take no idmapped mount, and stack only two deep."""

    def overlay(lower, name):
        layers = f"lowerdir={lower},upperdir={lab.folder(f'{name}-up')},workdir={lab.folder(f'{name}-work')}"
        return mounted("-t", "overlay", "-o", layers, "test", lab.folder(name))

    with overlay(lab.home, "first") as first, overlay(first, "second") as second:
        listener = lab.listen(second / "server")
        _, run = attempt(lab, {"connect": f"connect('{second}/server')"})
        assert listener.arrivals() == _lacks_socket_hooks(lab) and "unsealed-folder" in run.gaps
        denying = lab.run("touch ran", "--deny-socket", second / "server")
    assert denying.status == 125 and "socket barrier" in denying.stderr and not (lab.root / "ran").exists()


@pytest.mark.user("nobody")
def test_ip_is_recorded(lab):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        tcp, udp = server.getsockname(), receiver.getsockname()
        snippets = {
            "tcp": f"for _ in range(3): connect({tcp}, socket.AF_INET)",
            "udp": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})",
            "listen": "s = socket.create_server(('127.0.0.1', 0));"
            "put('port', str(s.getsockname()[1]).encode())",
        }
        outcomes, run = attempt(lab, snippets)
        assert set(outcomes.values()) == {"ok"} and server.accept()[0].close() is None and receiver.recv(1)
    connected = {
        each["target"]: (each["count"], each["by"], each["host"]) for each in run.receipt["connected"]
    }
    assert connected == {f"127.0.0.1:{tcp[1]}": (3, [1], None), f"127.0.0.1:{udp[1]}": (1, [1], None)}
    port = int((lab.root / "port").read_text())
    listener = {"address": "127.0.0.1", "port": port, "protocol": "tcp", "published": None, "by": [1]}
    assert run.receipt["listening"] == [listener]


@pytest.mark.user("nobody")
def test_a_terminal_multiplexer_runs_nothing_for_the_session(lab):
    """A real server in a real shared folder: the side door that needs no Docker."""
    with tempfile.TemporaryDirectory(prefix="fhtest-") as folder:
        lab.give(folder)
        tmux = ["tmux", "-S", f"{folder}/default"]
        options = {"env": {**lab.environment, "SHELL": "/bin/sh"}, "cwd": "/", **lab.as_user()}
        subprocess.run([*tmux, "new-session", "-d", "cat"], check=True, **options)
        try:
            refused = lab.run([*tmux, "run-shell", f"touch {lab.outside}/refused"])
            allowed = lab.run([*tmux, "run-shell", f"touch {lab.outside}/allowed"], "--allow-socket", tmux[2])
        finally:
            subprocess.run([*tmux, "kill-server"], check=True, **options)
    assert ("connect", tmux[2]) in refused.denials and allowed.status == 0
    assert os.listdir(lab.outside) == ["allowed"]


@pytest.mark.guest("6.12-systemd")
@pytest.mark.parametrize("backend", ["bpf-lsm", "namespace"])
def test_systemd_runs_nothing_for_uid_0_but_takes_its_logs(backend):
    with module_lab((backend, "root")) as lab:
        journal = "/run/systemd/journal/dev-log"
        start = ["systemd-run", "--quiet", "--wait", "touch"]
        run = lab.run(f"{' '.join(start)} {lab.outside}/refused; logger -u {journal} {lab.top.name}")
        assert lab.call(*start, lab.outside / "unguarded").status == 0
        assert os.listdir(lab.outside) == ["unguarded"]
        assert run.denials and all(
            kind == "connect" and "journal" not in target for kind, target in run.denials
        )
        wait_for(lambda: lab.top.name in lab.call("journalctl", "-n50").stdout, "the log line")


@pytest.mark.native
def test_a_closed_workspace_works_beneath_a_folder_with_a_socket(lab):
    listener, root = lab.listen(lab.outside / "socket"), lab.folder("app-old/closed/project")
    root.parent.chmod(0o700)
    run = lab.run(f"touch made; socat -u /dev/null UNIX:{lab.outside}/socket", "--root", root, cwd=root)
    assert (run.changes, listener.arrivals()) == ({f"{root}/made": "created"}, 0), run.stderr
