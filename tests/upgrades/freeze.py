"""How `fixtures/b8c4c06` was made: the real release runs sessions, and its own reading of them is kept.

As root: python -m tests.upgrades.freeze FOLDER, where FOLDER holds policy.toml

It works in private mount, network and host-name namespaces, so that nothing of the machine gets into the
records. Never make a release's fixtures anew to mend a test: they stand for what its users have on disk.
"""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from fumehood.linux import libc
from tests.gateways.mock_engine import MockEngine
from tests.gateways.web_world import web_world
from tests.lab import SYSTEM_PATH, wait_for
from tests.lifecycle.watch import kill, read_line
from tests.upgrades.agent import McpClient, hook_event
from tests.upgrades.installation import LIBRARIES, Installation, release

CLONE_NEWUTS = 0x4000000
SRV, FUMEHOOD = Path("/srv"), "/srv/release/fumehood"
ENVIRONMENT = {
    "PATH": SYSTEM_PATH,
    "HOME": "/srv/home",
    "LANG": "C.UTF-8",
    "FUMEHOOD_STATE_DIR": "/srv/state",
    "SITE_KEY": "made-up-key-0123456789",
    "DEPLOY_TOKEN": "made-up",
    "KEPT_TOKEN": "made-up",
    "SSL_CERT_FILE": "/srv/certificate.pem",
    "TRACEPARENT": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
}
OPTIONS = {"cwd": "/srv/app", "text": True, "stdout": subprocess.PIPE}

SET_UP = r"""
mkdir -p app/src app/old app/docs other cache granted home/.cache shared bin sockets
cd app
printf 'one\ntwo\n' > src/main.py; printf 'moved\n' > old/notes.txt; printf 'gone\n' > docs/gone.md
printf '\0\1\2' > logo.bin; echo 'echo hi' > run.sh; echo mapped > mapped; echo same > same; echo a > saved
echo locked > locked; echo made-up > credentials.csv; echo hidden > id.pem; echo pinned > pinned
echo twice > twin-1; ln twin-1 twin-2; ln -s src/main.py latest; echo left > left; echo right > right
printf 'test:\n\ttrue\n' > Makefile
cp /bin/true ../bin/refused
"""
EDITS = r"""
echo three >> src/main.py; echo new > src/new.py; mv old new; rm -r docs; printf '\3' >> logo.bin
chmod +x run.sh; touch -d 2020-01-01 Makefile; echo same > same; echo b > saved.tmp; mv saved.tmp saved
echo other >> credentials.csv; echo more >> twin-1; ln src/new.py src/linked.py; ln -sfn src/new.py latest
mkdir empty; echo raw > "$(printf 'caf\351')"; echo 'export A=1' > .envrc; echo cached > ../cache/entry
python3 -ISBc '
import ctypes, mmap
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[0] = 77
ctypes.CDLL(None).renameat2(-100, b"left", -100, b"right", 2)'
make -s test
for n in 1 2 3; do echo no > ../other/file; done
echo no > locked; cat id.pem; ../bin/refused; git push --force; cat /srv/state/live/*.json
echo no > /srv/release/site/fumehood/file; env true --token=made-up "$(printf '\377')"
"""
NETWORK = r"""
curl -sS http://site.test/hello; curl -sS http://site.test:81/; curl -sS http://other.test/
curl -sS "$SITE_URL/echo" -H "Authorization: Bearer $SITE_KEY"; curl -sS --noproxy '*' http://10.9.8.7/
for name in open shut; do curl -sS -m 0.1 --unix-socket /srv/sockets/$name http://localhost/; done
docker() { curl -sS --unix-socket "${DOCKER_HOST#unix://}" -H Content-Type:application/json "$@"; }
docker docker/containers/json
for name in db job; do
    docker -d '{"Image": "alpine", "HostConfig": {"NetworkMode": "none"}}' docker/containers/create?name=$name
done
docker -X DELETE docker/containers/job
docker -d '{"Image": "alpine", "HostConfig": {"Privileged": true}}' docker/containers/create
"""
SERVER = """python3 -ISBc '
import os, signal, socket
server = socket.create_server(("127.0.0.1", 8000))
if not os.fork():
    os.closerange(0, 3)
    signal.pause()'
"""


def start(*arguments, **variables):
    return subprocess.Popen(
        [FUMEHOOD, *arguments], env=ENVIRONMENT | variables, stdin=subprocess.PIPE, **OPTIONS
    )


def fumehood(*arguments, stdin=""):
    return subprocess.run([FUMEHOOD, *arguments], env=ENVIRONMENT, input=stdin, **OPTIONS)


def run_arguments(name, script, *flags):
    settings = ("--backend", "namespace", "--user", "nobody", "--quiet", "--name", name)
    return "run", *settings, *flags, "--", "sh", "-c", script


def settle(decision, *words):
    (ask,) = wait_for(lambda: json.loads(fumehood("asks", "list", "--json").stdout), "an ask")
    fumehood("asks", decision, ask["id"], *words)


def supervisor_of(name):
    return json.loads(fumehood("inspect", name, "--json").stdout)["supervisor_pid"]


def record_an_agents_work():
    flags = ("--keep", "--snapshot", "--policy", "/srv/policy.toml", "--profile", "ci", "--label", "team=web")
    fumehood(*run_arguments("agent", SERVER, *flags)).check_returncode()
    inside = ("exec", "agent", "--")
    fumehood(*inside, FUMEHOOD, "hook", "claude", stdin=hook_event("SessionStart"))
    for call_id, script in (("edits", EDITS), ("network", NETWORK)):
        line = f'echo "$1" | {FUMEHOOD} hook claude; sh -c "$0"; echo "$2" | {FUMEHOOD} hook claude'
        events = [hook_event(name, f"./{call_id}.sh", call_id) for name in ("PreToolUse", "PostToolUse")]
        with start(*inside, "sh", "-c", line, script, *events) as client:
            while client.poll() is None:
                for ask in json.loads(fumehood("asks", "list", "--json").stdout):
                    fumehood("asks", "refuse", ask["id"], "not on this host")
    for decision in ("approve", "refuse"):
        with start(*inside, "git", "push"):
            settle(decision)
    with start(*inside, FUMEHOOD, "mcp") as server:
        client = McpClient(server)
        client.call("check_path", action="write", target="/srv/other/file")
        client.call("recent_denials")
        client.call("receipt")
        client.begin("ask_user", question="Which port?")
        settle("answer", "8000")
        client.answer()
    fumehood("grant", "agent", "--allow-write", "/srv/granted")
    fumehood(*inside, "touch", "/srv/granted/file")
    # Replaced from outside, a hidden file loses its mask for a moment, which is a gap.
    subprocess.run(["cp", "-a", "/srv/app/id.pem", "/srv/app/id.new"], check=True)
    os.rename("/srv/app/id.new", "/srv/app/id.pem")
    with start(*inside, "git", "push"):
        wait_for(lambda: json.loads(fumehood("asks", "list", "--json").stdout), "an ask")
        fumehood("stop", "agent")


def record_other_endings():
    root = ("--root", "/srv/shared")
    fumehood(*run_arguments("failed", "cd /srv/shared; touch file ../other/no; exit 3", *root))
    fumehood(*run_arguments("audited", "touch /srv/other/yes; kill -TERM $$", "--audit", *root))
    fumehood(*run_arguments("timed-out", "sleep 60", "--timeout", "1", *root))

    flood = "echo; read line; for n in $(seq 60); do : > /srv/shared/$n; done; echo"
    with start(*run_arguments("lossy", flood, *root), FUMEHOOD_RING_KIB="4") as client:
        read_line(client.stdout)
        os.kill(supervisor := supervisor_of("lossy"), signal.SIGSTOP)
        print(file=client.stdin, flush=True)
        read_line(client.stdout)
        os.kill(supervisor, signal.SIGCONT)

    fumehood(*run_arguments("abandoned", "touch /srv/shared/late /srv/other/no", "--keep", *root))
    kill(supervisor_of("abandoned"))
    wait_for(lambda: json.loads(fumehood("reap", "--older-than", "0", "--json").stdout)["reaped"], "a reap")


def readings():
    """Each command line, with what the release answered."""
    names = ("agent", "failed", "audited", "timed-out", "lossy", "abandoned", "/srv/bundle.zip")
    lines = [
        *(f"{command} {name} --json" for name in names for command in ("show", "replay", "verify")),
        *(f"diff {name}" for name in ("agent", "/srv/bundle.zip")),
        "replay failed --policy /srv/policy.toml --json",
        "policy show --policy /srv/policy.toml --json",
        "undo agent --dry-run --json",
        "ls --json",
        "metrics",
    ]
    for line in lines:
        done = subprocess.run(
            [FUMEHOOD, *line.split()], env=ENVIRONMENT, cwd="/srv/app", stdout=subprocess.PIPE
        )
        yield line, {"status": done.returncode, "stdout": done.stdout.decode(errors="surrogateescape")}


def freeze(target, world):
    for folder in ("/srv", "/run", "/var/lib"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "none", folder], check=True)
    libc.unshare(CLONE_NEWUTS)
    socket.sethostname("build-1")
    (libraries := SRV / "release/libraries").mkdir(parents=True)
    subprocess.run(["mount", "--bind", "-o", "ro", LIBRARIES, libraries], check=True)
    Installation(SRV / "release", release(), libraries=libraries)
    shutil.copy(target / "policy.toml", SRV)
    shutil.copy(world.certificate, SRV)
    subprocess.run(["sh", "-ec", SET_UP], cwd=SRV, check=True)
    owner = "{}:{}".format(*pwd.getpwnam("nobody")[2:4])
    subprocess.run(f"chown -hR {owner} app other cache granted home shared".split(), cwd=SRV, check=True)
    subprocess.run(["cp", "-a", "app", "app-before"], cwd=SRV, check=True)
    with socket.socket(socket.AF_UNIX) as one, socket.socket(socket.AF_UNIX) as other:
        for name, listener in (("open", one), ("shut", other)):
            listener.bind(f"/srv/sockets/{name}")
            os.chmod(f"/srv/sockets/{name}", 0o666)
            listener.listen()
        with closing(MockEngine(SimpleNamespace(top=SRV))):
            record_an_agents_work()
            record_other_endings()
            fumehood("export", "agent", "--output", "/srv/bundle.zip")
            outputs = dict(readings())
    (target / "outputs.json").write_text(json.dumps(outputs, indent=1) + "\n")
    shutil.copyfile("/srv/bundle.zip", target / "bundle.zip")
    with tarfile.open(target / "srv.tar.gz", "w:gz") as archive:
        for name in ("state", "app", "app-before"):
            archive.add(SRV / name, name)


if __name__ == "__main__":
    os.umask(0o022)
    # The web world brings the private mounts and network.
    with tempfile.TemporaryDirectory() as folder, web_world(Path(folder)) as world:
        freeze(Path(sys.argv[1]).resolve(), world)
