"""A real dockerd with one image, and its clients. For guests alone: it changes the machine's network."""

import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from tests import unpacked
from tests.lab import SYSTEM_PATH, wait_for
from tests.machine import GUEST, PATIENCE

IMAGE = "box"
GROUP = "users"  # stands for `docker`, which only an installed package would add
APPLETS = ("sh", "cat", "echo", "sleep", "touch", "true", "test")

_UNPACKED = unpacked.folder("docker")
CLIENT_ENVIRONMENT = {
    "PATH": f"{_UNPACKED}/usr/bin:{_UNPACKED}/usr/sbin:{_UNPACKED}/sbin:{SYSTEM_PATH}",
}
COMPOSE = (
    "env",
    f"PYTHONPATH={_UNPACKED}/usr/lib/python3/dist-packages",
    f"{_UNPACKED}/usr/bin/docker-compose",
)


def _image():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(os.path.realpath(shutil.which("busybox")), "bin/busybox")
        for applet in APPLETS:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return archive.getvalue()


class Engine:
    def __init__(self):
        assert GUEST, "an engine is started only in a guest"
        assert _UNPACKED.exists(), "on the host, run `make test-long` or `python -m tests.unpacked`"
        self.top = Path(tempfile.mkdtemp(prefix="engine-", dir="/run"))
        self.top.chmod(0o755)
        self.socket, self.log = self.top / "docker.sock", self.top / "log"
        self.environment = CLIENT_ENVIRONMENT | {"DOCKER_HOST": f"unix://{self.socket}", "HOME": "/root"}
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
            "userland-proxy": "false",
        }
        libraries = f"{_UNPACKED}/usr/lib/x86_64-linux-gnu:{_UNPACKED}/lib/x86_64-linux-gnu"
        with self.log.open("w") as log:
            self._daemon = subprocess.Popen(
                ["dockerd", *(f"--{name}={value}" for name, value in options.items())],
                env=CLIENT_ENVIRONMENT | {"LD_LIBRARY_PATH": libraries},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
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
