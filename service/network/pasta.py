"""Runs pasta, which gives a private network its way out through the host's sockets.

It parses the session's packets, so it runs as an ordinary user, with capabilities over that network alone.
"""

import fcntl
import os
import signal
import stat
import struct
from contextlib import suppress

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.files import read_text, write_text
from fumehood.base.waiting import wait_until
from fumehood.linux import libc, mounts
from fumehood.linux.identity import Identity
from fumehood.linux.namespaces import in_network, make_managed_network
from fumehood.linux.signals import wait_for
from fumehood.service.callers import service_account
from fumehood.service.workers import WorkerProcesses

_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin")
_PATIENCE_SECONDS = 60
_DEVICE, _TUN = "eth0", os.makedev(10, 200)
_ATTACH, _PERSIST, _PLAIN_TAP = 0x400454CA, 0x400454CB, 0x1002
_BIND = 0x1000
# In a /tmp of its own, which is where its AppArmor profile lets it open such files.
_NAMESPACE_FILE, _PID_FILE = "/tmp/network", "/tmp/pid"
_OPTIONS = (
    *("--foreground", "--quiet", "--stderr", "--runas", "0", "--pid", _PID_FILE),
    *("--netns", _NAMESPACE_FILE, "--netns-only", "--no-netns-quit"),
    # By default it would forward every port both ways, and lead the router's address to the host's loopback.
    *("-t", "none", "-u", "none", "-T", "none", "-U", "none", "--no-map-gw"),
    *("--dns", "none", "--search", "none", "--no-dhcp", "--no-dhcpv6", "--no-ra"),
    # Given, since it could copy none from a host with no default route. RFC 7335 sets these aside.
    *("--config-net", "--ns-ifname", _DEVICE, "--mtu", "65520", "--mac-addr", "9a:55:9a:55:9a:55"),
    *("--address", "192.0.0.2", "--netmask", "29", "--gateway", "192.0.0.1"),
)
_IPV6_OPTIONS = ("--address", "fd66:756d:6568::2", "--gateway", "fe80::1")
_GLOBAL_SCOPE, _LINK_SCOPE = "00", "20"


def find_pasta() -> str | None:
    return next((path for each in _FOLDERS if os.access(path := f"{each}/pasta", os.X_OK)), None)


def _options_for_this_host() -> tuple[str, ...]:
    """pasta does IPv6 only if it is shown a device with a link-local address. It binds nothing to it."""
    devices = {}
    with suppress(FileNotFoundError):
        devices = {row[3]: row[5] for row in map(str.split, read_text("/proc/net/if_inet6").splitlines())}
    if _GLOBAL_SCOPE in devices and _LINK_SCOPE in devices:
        return "--interface", devices[_LINK_SCOPE], *_IPV6_OPTIONS
    return "--interface", "lo", "--ipv4-only"


def _make_device() -> None:
    """One that outlives pasta goes with the namespace, in the background. Else each end would wait 20 ms."""
    with open("/dev/net/tun", "r+b", buffering=0) as device:
        fcntl.ioctl(device, _ATTACH, struct.pack("16sH22x", _DEVICE.encode(), _PLAIN_TAP))
        fcntl.ioctl(device, _PERSIST, 1)
    # So that, should pasta die, a connect fails at once.
    for family in filter(os.path.isdir, ("/proc/sys/net/ipv4", "/proc/sys/net/ipv6")):
        write_text(f"{family}/conf/{_DEVICE}/ignore_routes_with_linkdown", "1")


class Pasta:
    def __init__(self, owner: Identity) -> None:
        if not (program := find_pasta()):
            raise FumehoodError(
                "--private-net needs pasta to reach an open network, and it is not installed",
                "Install the package `passt`, or limit the network with --only-host or --no-network.",
            )
        self._program = program
        # Whoever makes a user namespace has all capabilities in it, so that is never the session's user.
        self._user = owner if owner.uid else service_account()
        try:
            self._users, self.namespace = make_managed_network(
                self._user.uid, self._user.gid, creator=0 if owner.uid else self._user.uid
            )
        except OSError as error:
            raise FumehoodError(
                f"--private-net cannot make the namespaces that pasta runs in: {error.strerror}",
                "Raise user.max_user_namespaces, or limit the network with --only-host or --no-network.",
            ) from None

    def start(self, workers: WorkerProcesses) -> None:
        self._errors, errors = os.pipe()
        self._folder = mounts.create("tmpfs", mode="755")
        for name in (_NAMESPACE_FILE, _PID_FILE):
            os.mknod(os.path.basename(name), 0o600, dir_fd=self._folder)
            os.chown(os.path.basename(name), self._user.uid, self._user.gid, dir_fd=self._folder)
        kept = [errors, self._folder, self._users, self.namespace]
        self._pid = workers.fork(kept, lambda: self._become_pasta(errors))
        os.close(errors)
        os.close(self._users)

    def _become_pasta(self, errors: int) -> None:
        os.dup2(errors, 2)
        try:
            parent, options = os.getppid(), _options_for_this_host()
            self._mount_its_files()
            with in_network(self.namespace):
                _make_device()
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # some versions will not start otherwise
            os.setgroups(())
            libc.setns(self._users, libc.CLONE_NEWUSER)
            os.setresgid(0, 0, 0)
            os.setresuid(0, 0, 0)
            # Only now, since a change of user resets it.
            libc.prctl(libc.PR_SET_PDEATHSIG, signal.SIGKILL)
            if os.getppid() == parent:
                os.execve(self._program, ["pasta", *_OPTIONS, *options], {})
        except OSError as error:
            os.write(2, explain(error).cause.encode(errors="replace"))

    def _mount_its_files(self) -> None:
        mounts.enter_private_namespace()
        mounts.attach(self._folder, "/tmp")
        libc.syscall("mount", f"/proc/self/fd/{self.namespace}", _NAMESPACE_FILE, None, _BIND, None)
        # Some hosts keep the device for root, or have none until its first use.
        os.umask(0)
        os.makedirs("/tmp/dev/net", 0o755)
        os.mknod("/tmp/dev/net/tun", stat.S_IFCHR | 0o666, _TUN)
        libc.syscall("mount", "/tmp/dev", "/dev", None, _BIND, None)

    def await_start(self) -> int:
        """Returns its standard error, which ends when it does."""

        def has_started() -> bool:
            return os.stat(os.path.basename(_PID_FILE), dir_fd=self._folder).st_size > 0

        def has_ended() -> bool:
            return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

        wait_until(lambda: has_started() or has_ended(), _PATIENCE_SECONDS)
        if has_ended() or not has_started():
            said = os.read(self._errors, 1 << 16) if wait_for([self._errors], 0) else b""
            last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
            raise FumehoodError(
                f"pasta, the way out of a private network, did not start: {last_line or 'it is silent'}",
                "It needs the kernel's tun module. With --only-host or --no-network, no pasta is needed.",
            )
        os.close(self._folder)
        return self._errors
