"""The places that the default policy and the presets name."""

import os
import pwd
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice

from fumehood.base.files import read_text
from fumehood.base.paths import is_within, parent
from fumehood.linux.mount_table import MountTable
from fumehood.linux.resolv_conf import resolver_settings

HARMLESS_DEVICES = tuple(
    f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx")
)
SERVICE_SOCKETS = (
    "/dev/log",
    "/run/avahi-daemon/socket",
    "/run/samba/winbindd",
    "/run/systemd/journal/dev-log",
    "/run/systemd/journal/socket",
    "/run/systemd/journal/stdout",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes/nss",
    "/var/run/nscd",
)

# Each sends a query for any name out of the host. The others may too, if they are set up to.
_RESOLVED = "/run/systemd/resolve"
_RESOLVER_SOCKETS = ("/run/avahi-daemon/socket", _RESOLVED)
CACHING_RESOLVER = "/var/run/nscd/socket"

_RUNTIME_ENGINES = (
    "docker.sock",
    "podman/podman.sock",
    "containerd/containerd.sock",
    "buildkit/buildkitd.sock",
)
_HOME_ENGINES = (".docker/run/docker.sock", ".docker/desktop/docker.sock", ".rd/docker.sock")
_KERNEL_FILESYSTEMS = frozenset(
    {"bpf", "cgroup", "cgroup2", "configfs", "debugfs", "proc", "securityfs", "sysfs", "tracefs"}
)
# An editable install leaves these in a checkout, the rest of which a session may write.
PACKAGES = (
    *("api", "base", "cli", "enforce", "fleet", "gateways", "linux", "observer", "policy"),
    *("probes", "protocol", "service", "session", "snapshot", "state"),
)
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_MAX_KEY_FOLDERS = 200
_KEY_HEADERS = (b"PRIVATE KEY", b"PuTTY-User-Key-File")


def closed_resolvers(*, is_limited: bool) -> tuple[str, ...]:
    """They would look up any name for a limited network.

    On an open one, the probes see a lookup only if it is DNS. So systemd-resolved's own socket is closed
    where lookups then fall back on its DNS port, which gives the same answers.
    """
    if is_limited:
        return _RESOLVER_SOCKETS
    if os.path.exists(f"{_RESOLVED}/io.systemd.Resolve") and resolver_settings().servers == ["127.0.0.53"]:
        with suppress(OSError):
            if re.search(r"(?m)^\s*hosts:[^#\n]*\bresolve\b[^#\n]*\bdns\b", read_text("/etc/nsswitch.conf")):
                return (_RESOLVED,)
    return ()


def engine_sockets(environment: Mapping[str, str], home: str, uid: int) -> Iterator[str]:
    """Where Docker, Podman and their kin listen, whether or not one runs now."""
    runtime_folders = ["/run", "/var/run", f"/run/user/{uid}", environment.get("XDG_RUNTIME_DIR") or "/run"]
    yield from (f"{folder}/{name}" for folder in runtime_folders for name in _RUNTIME_ENGINES)
    yield from (f"{home}/{name}" for name in _HOME_ENGINES)
    yield from named_engines(environment)


def named_engines(environment: Mapping[str, str]) -> Iterator[str]:
    for variable in ("DOCKER_HOST", "CONTAINER_HOST"):
        if (address := environment.get(variable, "")).startswith("unix://"):
            yield address.removeprefix("unix://")


def temporary_folders(environment: Mapping[str, str], uid: int) -> Iterator[str]:
    """A variable cannot make a folder private that is not the user's own runtime folder."""
    yield "/tmp"
    runtime = environment.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}"
    if os.path.isdir(runtime) and os.stat(runtime).st_uid == uid and runtime.count("/") > 1:
        yield runtime


def homes(home: str, uid: int) -> Iterator[str]:
    """The account's own too, unless it is a folder of the system's, as a service account's often is."""
    yield home
    with suppress(KeyError, OSError):
        if (own := pwd.getpwuid(uid).pw_dir).strip("/") and os.stat(own).st_uid == uid:
            yield own


def account_settings(uids: Iterable[int]) -> list[str]:
    """Where these users' saved settings are, whatever HOME says now."""
    folders = []
    for uid in sorted(uids):
        with suppress(KeyError):
            folders.append(os.path.normpath(f"/{pwd.getpwuid(uid).pw_dir.lstrip('/')}/.config/fumehood"))
    return folders


def kernel_folders(mounts: MountTable) -> tuple[str, ...]:
    usual = ("/proc", "/sys")
    elsewhere = (
        mount.point
        for mount in mounts.mounts
        if mount.kind in _KERNEL_FILESYSTEMS and not any(is_within(mount.point, top) for top in usual)
    )
    return (*usual, *elsewhere)


def installation(script: str) -> Iterator[str]:
    """All that root runs at the next `fumehood run`."""
    top = parent(parent(parent(os.path.realpath(__file__))))
    places = [
        # Python looks for modules in the script's folder first.
        *((script, parent(os.path.realpath(script))) if os.path.isfile(script) and "/" in script else ()),
        sys.executable,
        sys.prefix if sys.prefix != sys.base_prefix else "",
        parent(os.__file__),
        *(folder for folder in sys.path if folder.endswith(_LIBRARY_FOLDERS)),
        *([top] if parent(top).endswith(_LIBRARY_FOLDERS) else (f"{top}/{each}" for each in PACKAGES)),
    ]
    return filter(os.path.exists, places)


def private_keys(home: str) -> list[str]:
    """SSH keys, whatever their names. Call it with the file rights of their owner."""
    folders = islice(os.walk(os.path.join(home, ".ssh"), followlinks=True), _MAX_KEY_FOLDERS)
    return sorted(
        filter(_is_key, (os.path.join(folder, name) for folder, _, names in folders for name in names))
    )


def _is_key(path: str) -> bool:
    if path.endswith(".pub") or not os.path.isfile(path):
        return False
    if os.path.basename(path).startswith("id_") or os.path.exists(f"{path}.pub"):
        return True
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            lines = file.read(4096).splitlines()
    except OSError:
        return False
    return any(
        header in line for line in lines if not line.lstrip().startswith(b"#") for header in _KEY_HEADERS
    )
