"""--private-tmp. A lab lies in /tmp, so its root and home must show through."""

import os

import pytest

from tests.conformance.attempts import REFUSED, attempt


def test_tmp_and_the_runtime_folder_are_the_sessions_own(lab):
    name = f"/tmp/{lab.top.name}-note"
    hosts_file, hidden = lab.file("app-old/file"), lab.file("app/.env")
    lab.file("home/file")
    runtime = lab.folder("runtime")
    bus, agent = lab.listen(runtime / "bus"), lab.listen(lab.folder("agent") / "ssh")
    snippets = {
        "write": f"put('{name}'); assert get('{name}')",
        "serve": "server = serve('/tmp/own.sock'); connect('/tmp/own.sock')",
        "runtime": f"put('{runtime}/state'); assert os.listdir('{runtime}') == ['state']",
        "root": f"put('{lab.root}/made')",
        "home": f"get('{lab.home}/file')",
        "$TMPDIR": "put(os.environ['TMPDIR'] + '/x')",
        "allowed socket": f"connect('{lab.top}/agent/ssh')",
    }
    others = {
        "the host's file": f"get('{hosts_file}')",
        "the host's socket": f"connect('{runtime}/bus')",
        "write home": f"put('{lab.home}/file')",
        "hidden": f"get('{hidden}')",
    }
    flags = ("--private-tmp", "--allow-socket", lab.top / "agent/ssh", "--deny-read", hidden)
    outcomes, run = attempt(lab, snippets | others, *flags, env={"XDG_RUNTIME_DIR": str(runtime)})
    assert {name: outcomes.pop(name) for name in snippets} == dict.fromkeys(snippets, "ok")
    assert outcomes["the host's file"] == outcomes["the host's socket"] == "ENOENT"
    assert {outcomes["write home"], outcomes["hidden"]} <= REFUSED
    assert (bus.arrivals(), agent.arrivals()) == (0, 1)
    assert not os.path.exists(name)
    assert os.listdir(runtime) == ["bus"]
    assert run.changes == {f"{lab.root}/made": "created"}
    assert run.denials == {("write", f"{lab.home}/file"), ("read", str(hidden))}


@pytest.mark.native
@pytest.mark.user("nobody")
def test_the_receipt_names_what_was_left_there_for_the_user(lab):
    script = """
        cd /tmp; put() { for each; do mkdir -p "$(dirname "$each")"; echo text > "$each"; done; }
        put claude-1000/tasks/a.md claude-1a2b-cwd node-compile-cache/v1/a pytest-of-me/0/a.csv uv-12.lock .X0
        put "$(mktemp)" "$(mktemp -d)/a.json" removed; rm removed; mkdir empty; touch blank; mkfifo fifo
        ln -s "$HOME" link; put "$OLDPWD/kept"
        put report.md codex-review/notes.md codex-review/state.db site/1 site/2 site/3 site/a/4
        put "$TMPDIR/plot.png"; echo "$TMPDIR"
    """
    run = lab.run(script, "--private-tmp")
    assert {each["path"]: (each["files"], each["bytes"]) for each in run.receipt["discarded"]} == {
        "/tmp/report.md": (1, 5),
        "/tmp/codex-review/notes.md": (1, 5),
        "/tmp/site": (4, 20),
        f"{run.stdout.strip()}/plot.png": (1, 5),
    }
    assert "gone with the session: /tmp/report.md" in run.stderr and "--allow-write" in run.stderr
    assert "discarded /tmp/report.md" in lab.fumehood("replay", "last").stdout
