"""The contestants. Each that confines is set to allow writes in the workspace alone."""

import json
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.record_check import UNCAPPED, recorded
from benchmarks.workbench import ORDINARY_USER, BenchmarkError, Command, Workbench

INSTALLED = Path(os.environ.get("FUMEHOOD_DEV_DIR", "/opt/fumehood-dev"))
_CODEX = INSTALLED / "agents/node_modules/.bin/codex"
_SANDBOX_RUNTIME = INSTALLED / "rivals/node_modules/.bin/srt"
PATH = f"/usr/bin:/bin:/usr/sbin:/sbin:{INSTALLED}/agents/bin"  # the last for node

_CODEX_SETTINGS = """\
default_permissions = "bench"
[permissions.bench.filesystem]
":root" = "read"
{workspace} = "write"
"""
# The calls of probes/bpf/calls.h, and those that start and end a process. strace passes over a name with
# "?" that it does not know.
_RECORDED_CALLS = """
    open openat creat openat2 write pwrite64 writev pwritev pwritev2 sendfile splice copy_file_range mmap
    ioctl truncate ftruncate fallocate mkdir mkdirat mknod mknodat symlink symlinkat unlink unlinkat rmdir
    rename renameat renameat2 link linkat chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime
    utimes futimesat utimensat setxattr lsetxattr fsetxattr setxattrat removexattr lremovexattr fremovexattr
    removexattrat execve execveat bind connect sendto sendmsg sendmmsg fork vfork clone clone3 exit_group
"""


@dataclass(frozen=True)
class Tool:
    name: str
    wrap: Callable[[Workbench, Command], Command] = lambda _bench, command: command
    confines: bool = False
    is_slow: bool = False  # so it runs in fewer rounds
    is_rival: bool = False  # so its failure costs only its own line
    around: Callable[[Workbench], AbstractContextManager[object]] = nullcontext  # each run, untimed

    def bench(self, bench: Workbench) -> Workbench:
        return bench.member if self is MEMBER and bench.member else bench


def _installed(program: str | Path) -> str:
    if not (found := shutil.which(program, path=PATH)):
        raise BenchmarkError(f"{program} is not installed; `make bench` installs it")
    return found


def _bubblewrap(bench: Workbench, command: Command) -> Command:
    mounts = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    workspace = ["--bind", str(bench.workspace), str(bench.workspace)]
    return [_installed("bwrap"), "--unshare-pid", "--die-with-parent", *mounts, *workspace, "--", *command]


def _codex(bench: Workbench, command: Command) -> Command:
    settings = bench.folder_named("home") / ".codex/config.toml"
    settings.parent.mkdir(exist_ok=True)
    settings.write_text(_CODEX_SETTINGS.format(workspace=json.dumps(str(bench.workspace))))
    return [_installed(_CODEX), "sandbox", "--permission-profile", "bench", "--", *command]


def _sandbox_runtime(bench: Workbench, command: Command) -> Command:
    settings = bench.folder_named("home") / "srt.json"
    files = {"allowWrite": [str(bench.workspace)], "denyWrite": [], "denyRead": []}
    settings.write_text(
        json.dumps({"filesystem": files, "network": {"allowedDomains": [], "deniedDomains": []}})
    )
    return [_installed(_SANDBOX_RUNTIME), "--settings", settings, "--", *command]


def _strace(bench: Workbench, command: Command) -> Command:
    calls = ",".join(f"?{name}" for name in _RECORDED_CALLS.split())
    trace = bench.folder / "strace.txt"
    trace.unlink(missing_ok=True)
    return [_installed("strace"), "-f", "--seccomp-bpf", "-e", f"trace={calls}", "-o", trace, "--", *command]


NONE = Tool("none")
FUMEHOOD = Tool("fumehood", recorded, confines=True)
# A session of uid 0 has Landlock rules too, on `namespace`.
FUMEHOOD_AS_USER = Tool(
    "fumehood-user", lambda bench, command: recorded(bench, command, "--user", ORDINARY_USER), confines=True
)
# As people run it: through the service, and with no file for the receipt.
MEMBER = Tool("fumehood-member", lambda bench, command: bench.session(command, *UNCAPPED), confines=True)
OURS = (MEMBER, FUMEHOOD, FUMEHOOD_AS_USER)
BUBBLEWRAP = Tool("bubblewrap", _bubblewrap, confines=True, is_rival=True)
CODEX = Tool("codex", _codex, confines=True, is_rival=True)
SANDBOX_RUNTIME = Tool("sandbox-runtime", _sandbox_runtime, confines=True, is_rival=True)
TOOLS = (
    NONE,
    *OURS,
    BUBBLEWRAP,
    CODEX,
    SANDBOX_RUNTIME,
    Tool("strace", _strace, is_slow=True, is_rival=True),
)
