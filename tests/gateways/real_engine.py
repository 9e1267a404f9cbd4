"""A real dockerd or Podman with one image, and its clients. For guests alone: each changes the machine."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from fumehood.service.cgroup import has_systemd
from tests import unpacked
from tests.lab import SYSTEM_PATH, wait_for
from tests.machine import GUEST, PATIENCE

IMAGE = "box"
GROUP = "users"  # stands for `docker`, which only an installed package would add
APPLETS = ("sh", "cat", "echo", "sleep", "touch", "true", "test", "httpd", "wget", "rm", "mv", "mkdir", "id")

_UNPACKED = unpacked.folder("docker")
CLIENT_ENVIRONMENT = {
    "PATH": f"{_UNPACKED}/usr/bin:{_UNPACKED}/usr/sbin:{_UNPACKED}/sbin:{SYSTEM_PATH}",
}
COMPOSE = (
    "env",
    f"PYTHONPATH={_UNPACKED}/usr/lib/python3/dist-packages",
    f"{_UNPACKED}/usr/bin/docker-compose",
)
_PODMAN_SETTINGS = """
[containers]
apparmor_profile = "unconfined"
default_ulimits = []
[engine]
cgroup_manager = "{manager}"
events_logger = "file"
runtime = "{runtime}"
conmon_path = ["{top}/bin/conmon"]
helper_binaries_dir = ["{top}/lib/podman"]
[engine.runtimes]
{runtime} = ["{top}/bin/{runtime}"]
"""


def _image():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(os.path.realpath(shutil.which("busybox")), "bin/busybox")
        for applet in APPLETS:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return archive.getvalue()


def newer_clients(config):
    """Variables for Docker 26, whose plugins are named in that folder's settings."""
    top = unpacked.folder("docker-26")
    config.mkdir(exist_ok=True)
    (config / "config.json").write_text(
        json.dumps({"cliPluginsExtraDirs": [f"{top}/usr/libexec/docker/cli-plugins"]})
    )
    return {
        "PATH": f"{top}/usr/bin:{top}/usr/sbin:{CLIENT_ENVIRONMENT['PATH']}",
        "PYTHONPATH": f"{top}/python",
    }


class Engine:
    def __init__(self, *, is_newer=False):
        assert GUEST, "an engine is started only in a guest"
        assert _UNPACKED.exists(), "on the host, run `make test-long` or `python -m tests.unpacked`"
        self.top = Path(tempfile.mkdtemp(prefix="engine-", dir="/run"))
        self.top.chmod(0o755)
        self.socket, self.log = self.top / "docker.sock", self.top / "log"
        clients = newer_clients(self.top / "client") if is_newer else CLIENT_ENVIRONMENT
        self.environment = clients | {"DOCKER_HOST": f"unix://{self.socket}", "HOME": "/root"}
        # On a tmpfs: the guest's root is an overlay, which cannot carry another.
        self._data = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
        (self.top / "daemon.json").write_text("{}")
        # Without this file the parser prints a warning, which dockerd takes for its version.
        Path("/etc/apparmor").mkdir(exist_ok=True)
        Path("/etc/apparmor/parser.conf").touch()
        options = {
            "config-file": self.top / "daemon.json",
            "host": self.environment["DOCKER_HOST"],
            "group": GROUP,
            "data-root": self._data,
            "exec-root": self.top / "exec",
            "pidfile": self.top / "pid",
            "iptables": "false",
            "userland-proxy": str(is_newer).lower(),
        }
        libraries = f"{_UNPACKED}/usr/lib/x86_64-linux-gnu:{_UNPACKED}/lib/x86_64-linux-gnu"
        with self.log.open("w") as log:
            self._daemon = subprocess.Popen(
                ["dockerd", *(f"--{name}={value}" for name, value in options.items())],
                env=clients | {"LD_LIBRARY_PATH": libraries},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        subprocess.run(["usermod", "--append", "--groups", GROUP, "nobody"], check=True)
        wait_for(self._is_ready, "dockerd")
        self.call("docker", "import", "-", IMAGE, input=_image())

    def _is_ready(self):
        assert self._daemon.poll() is None, self.log.read_text()
        return "API listen on" in self.log.read_text()

    def call(self, *argv, **options):
        """A client outside any session, on the real socket."""
        done = subprocess.run(argv, env=self.environment, capture_output=True, timeout=PATIENCE, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def docker(self, *arguments):
        return self.call("docker", *arguments)

    def containers(self):
        """Each one as `docker inspect` gives it, by name."""
        ids = self.docker("ps", "--all", "--quiet").split()
        found = json.loads(self.docker("inspect", *ids)) if ids else []
        return {container["Name"].removeprefix("/"): container for container in found}

    def close(self):
        try:
            if ids := self.docker("ps", "--all", "--quiet").split():
                self.docker("rm", "--force", *ids)
        finally:
            self._daemon.terminate()
            self._daemon.wait(PATIENCE)
        shutil.rmtree(self._data, ignore_errors=True)


class Podman:
    """Root's, on a socket that every user may reach."""

    def __init__(self, name):
        top = unpacked.folder("podman")
        assert GUEST, "an engine is started only in a guest"
        assert top.exists(), "on the host, run `make test-long` or `python -m tests.unpacked`"
        self._data = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
        self.socket = Path(tempfile.mkdtemp(prefix="engine-", dir="/run"), "podman.sock")
        self.socket.parent.chmod(0o755)
        # Podman gives its helpers an environment of its own.
        shutil.copytree(top / "etc/containers", "/etc/containers", dirs_exist_ok=True)
        Path("/etc/ld.so.conf.d/podman.conf").write_text(f"{top}/usr/lib/x86_64-linux-gnu\n")
        subprocess.run(["ldconfig", "-X"], check=True)
        # conda-forge's crun cannot limit devices.
        top, runtime = (top / "usr", "crun") if name == "podman" else (unpacked.folder(name), "runc")
        (settings := self._data / "containers.conf").write_text(
            _PODMAN_SETTINGS.format(
                top=top, runtime=runtime, manager="systemd" if has_systemd() else "cgroupfs"
            )
        )
        self.client = top / "bin/podman"
        self._environment = {"PATH": SYSTEM_PATH, "HOME": "/root", "CONTAINERS_CONF": str(settings)}
        self._podman = [self.client, "--root", self._data / "store", "--runroot", self._data / "run"]
        self.major = int(self.podman("--version").split()[-1].partition(".")[0])
        self.podman("import", "-", IMAGE, input=_image())
        service = [*self._podman, "system", "service", "--time=0", f"unix://{self.socket}"]
        self._service = subprocess.Popen(service, env=self._environment, stdin=subprocess.DEVNULL)
        wait_for(lambda: self._service.poll() is not None or self.socket.exists(), "Podman")
        self.socket.chmod(0o666)

    def podman(self, *arguments, **options):
        """Outside any session."""
        line = [*self._podman, *arguments]
        done = subprocess.run(line, env=self._environment, capture_output=True, timeout=PATIENCE, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def close(self):
        self._service.terminate()
        self._service.wait(PATIENCE)
        self.podman("rm", "--all", "--force")
