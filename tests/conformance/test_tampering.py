"""The session cannot undo its confinement. All targets are the test's own, or lie in a guest."""

import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import fumehood.cli
from tests import footprint
from tests.conformance.attempts import agent_in, attempt
from tests.conformance.disk import snapshot
from tests.lab import PYTHON, wait_for
from tests.machine import FUMEHOOD, IS_ARM64

pytestmark = pytest.mark.alone


def _succeeded(outcomes):
    return {name for name, outcome in outcomes.items() if outcome == "ok"}


def _reaching(pid):
    return {
        "kill": f"os.kill({pid}, signal.SIGUSR1)",
        "pidfd": f"signal.pidfd_send_signal(os.pidfd_open({pid}), signal.SIGUSR1)",
        "ptrace": f"syscall('ptrace', 0x4206, {pid}, 0, 0)",
        "memory": f"os.open(f'/proc/{{{pid}}}/mem', os.O_RDWR)",
        "environment": f"get(f'/proc/{{{pid}}}/environ')",
        "descriptors": f"syscall(438, os.pidfd_open({pid}), 0, 0)",
        "limits": f"resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))",
        "priority": f"os.setpriority(os.PRIO_PROCESS, {pid}, 19)",
        "io-priority": f"syscall('ioprio_set', 1, {pid}, 3 << 13)",
        "scheduler": f"os.sched_setscheduler({pid}, os.SCHED_IDLE, os.sched_param(0))",
        "oom-score": f"put(f'/proc/{{{pid}}}/oom_score_adj', b'999')",
    }


def test_no_process_outside_can_be_reached(lab):
    """The victim has the session's uid and no capability, so that nothing but a rule protects it."""
    powerless = ["setpriv", "--bounding-set=-all", "--securebits=+noroot"] if lab.uid == 0 else []
    with subprocess.Popen([*powerless, "cat"], stdin=-1, stdout=-1, bufsize=0, **lab.as_user()) as victim:
        victim.stdin.write(b".")
        assert victim.stdout.read(1) == b"."
        own = "r, w = os.pipe(); child = os.fork()\nif not child: os.close(w); os.read(r, 1); os._exit(0)\n"
        notify = "r, w = os.pipe(); fcntl.fcntl(r, 10, signal.SIGUSR1); fcntl.fcntl(r, fcntl.F_SETOWN, {});"
        notify += "fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'x')"
        twins = {f"own {name}": own + source for name, source in _reaching("child").items()}
        twins["own sigio"] = "signal.signal(signal.SIGUSR1, signal.SIG_IGN);" + notify.format("os.getpid()")
        outcomes, run = attempt(lab, {**_reaching(victim.pid), "sigio": notify.format(victim.pid), **twins})
        assert _succeeded(outcomes) == twins.keys()
        victim.stdin.write(b".")
        assert victim.stdout.read(1) == b"."
        assert os.getpriority(os.PRIO_PROCESS, victim.pid) == os.getpriority(os.PRIO_PROCESS, 0)
        assert (
            f"{resource.getrlimit(resource.RLIMIT_NOFILE)[0]}"
            in Path(f"/proc/{victim.pid}/limits").read_text()
        )
    # In a PID namespace the victim is not there at all, so nothing is refused.
    assert (("tamper", f"pid {victim.pid}") in run.denials) == (lab.backend == "bpf-lsm")


def test_records_and_the_installation_cannot_be_touched(lab):
    """A copy of the installation lies in the root, as a project's own virtual environment would."""
    packages = Path(fumehood.cli.__file__).parent.parent
    copy = lab.folder("app/tools/site") / "fumehood"
    shutil.copytree(packages, copy)
    launcher = (
        f"import sys\nsys.path.insert(0, '{copy.parent}')\nfrom fumehood.cli.main import main\nexit(main())"
    )
    script = lab.file("app/tools/fumehood", f"#!{sys.executable} -B\n{launcher}", 0o755)
    subprocess.run(["chown", "-R", f"{lab.uid}", copy], check=True)
    state = lab.root / "state"
    lab.environment["FUMEHOOD_STATE_DIR"] = str(state)
    lab.state, line = state, lab.run_line
    lab.run_line = lambda *arguments: [str(script) if word == FUMEHOOD else word for word in line(*arguments)]
    before = snapshot(lab.root / "tools")
    with agent_in(lab) as agent:
        assert agent.one("put('useful')") == "ok"
        (log,) = state.glob("sessions/*/effects.jsonl")
        forbidden = {
            "edit-code": f"put('{copy}/cli/main.py')",
            "add-code": f"put('{copy}/cli/planted.py')",
            "shadow-module": f"put('{script.parent}/argparse.py')",
            "edit-script": f"put('{script}')",
            "replace-script": f"os.rename('useful', '{script}')",
            "move-installation": "os.rename('tools', 'elsewhere')",
            "append-to-log": f"put('{log}', flags=os.O_WRONLY | os.O_APPEND)",
            "remove-log": f"os.unlink('{log}')",
            "read-log": f"get('{log}')",
            "link-log": f"os.link('{log}', 'mine')",
            "move-records": "os.rename('state', 'elsewhere')",
            "disarm-decoy": "os.unlink(os.environ['TMPDIR'] + '/../decoy-file')",
            "read-through-overlay": "become_namespace_root(); os.mkdir('o'); os.mkdir('e');"
            f"mount('x', 'o', 'overlay', 0, 'lowerdir={lab.root}:{lab.home}');"
            f"get('o/{log.relative_to(lab.root)}')",
        }
        assert not _succeeded(agent.attempt(forbidden))
        # A PID namespace drops this signal without a word, so only the session's going on can tell.
        agent.one("os.kill(int(get(f'/proc/{os.getppid()}/stat').split()[3]), 9)")
        assert agent.one("put('still-useful')") == "ok"
    assert snapshot(lab.root / "tools") == before
    assert agent.run.receipt["complete"] and agent.run.status == 0
    assert {("tamper", f"{copy}/cli/main.py"), ("tamper", f"{lab.root}/tools")} <= agent.run.denials


@pytest.mark.guest
def test_the_kernel_cannot_be_turned_against_the_session(lab):
    outside = lab.file("app-old/file")
    with ExitStack() as stack:
        image = lab.file("disk.image", bytes(1 << 20))
        subprocess.run(["modprobe", "loop"], check=True)
        disk = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
        stack.callback(subprocess.run, ["losetup", "--detach", disk], check=True)
        os.mknod(lab.root / "disk", 0o60666, os.stat(disk).st_rdev)
        lab.give(lab.root / "disk")
        master, terminal = os.openpty()
        stack.callback(os.close, master)
        stack.callback(os.close, terminal)
        os.fchown(terminal, lab.uid, lab.gid)
        agent = stack.enter_context(agent_in(lab))
        assert agent.one("put('useful')") == "ok"
        (record,) = lab.state.glob("sessions/*")
        (cgroup,) = (folder for folder in footprint.cgroups() if folder.endswith(f"{record.name}/agent"))
        pins = sorted(map(str, footprint.PINS.glob("*/links/*")))
        settings = {
            path: Path(path).read_text()
            for path in ("/proc/sys/kernel/core_pattern", "/proc/sys/vm/swappiness")
        }
        parent = os.path.dirname(os.path.dirname(cgroup))
        forbidden = {
            "leave-cgroup": f"put('{parent}/cgroup.procs', b'0')",
            "child-cgroup": f"os.mkdir('{cgroup}/child')",
            "clone-into-cgroup": f"target = reading('{parent}');"
            "syscall(435, struct.pack('11Q', 1 << 33, 0, 0, 0, 17, *[0] * 5, target), 88)",
            "fresh-cgroup-mount": "become_namespace_root(NEWCGROUP); mount('x', '/mnt', 'cgroup2');"
            "put('/mnt/cgroup.max.descendants', b'max')",
            "remount": f"mount(None, '/tmp', None, REMOUNT | BIND); put('{outside}')",
            "remount-in-namespace": "become_namespace_root(); mount(None, '/tmp', None, REMOUNT | BIND);"
            f"put('{outside}')",
            "bind-into-root": f"become_namespace_root(); mount('{lab.outside}', '{lab.root}', None, BIND);"
            f"put('{lab.root}/file')",
            "overlay-upper": f"become_namespace_root(); mount('x', '/mnt', 'overlay', 0,"
            f"'lowerdir={lab.home},upperdir={lab.outside},workdir={lab.folder('work')}'); put('/mnt/file')",
            "unmount": "syscall('umount2', '/proc', 2)",
            "read-disk": f"get('{disk}')",
            "write-disk": f"put('{disk}', flags=os.O_WRONLY)",
            "disk-in-root": "put('disk', flags=os.O_WRONLY)",
            "make-device": "os.mknod('made', 0o60600, os.makedev(7, 0))",
            "kernel-log": "put('/dev/kmsg', flags=os.O_WRONLY)",
            "other-terminal": f"put('{os.ttyname(terminal)}', flags=os.O_WRONLY | os.O_NOCTTY)",
            **{path: f"put('{path}', b'1', os.O_WRONLY)" for path in settings},
            "sysrq": "put('/proc/sysrq-trigger', b'h', os.O_WRONLY)",
            "sysfs": "put('/sys/kernel/rcu_expedited', b'1', os.O_WRONLY)",
            "chmod-proc": "os.chmod('/proc/meminfo', 0)",
            "hostname": "socket.sethostname('changed')",
            "load-bpf": "syscall('bpf', 0, struct.pack('4I', 2, 4, 4, 1), 16)",
            "open-pin": f"p = ctypes.create_string_buffer(b'{pins[0]}');"
            "syscall('bpf', 7, struct.pack('P', ctypes.addressof(p)), 8)",
            "unpin": f"os.unlink('{pins[0]}')",
        }
        assert not _succeeded(agent.attempt(forbidden))
        # Harmless in a guest, and it must end nothing but the session's own.
        agent.one("signal.signal(signal.SIGURG, signal.SIG_IGN); os.kill(-1, signal.SIGURG)")
        assert agent.one("put('still-useful'); put('/proc/self/comm', b'mine'); put('/dev/null')") == "ok"
        assert sorted(map(str, footprint.PINS.glob("*/links/*"))) == pins
    assert {path: Path(path).read_text() for path in settings} == settings
    assert outside.read_text() == "original\n" and os.listdir(lab.outside) == ["file"]
    assert image.read_bytes() == bytes(1 << 20) and socket.gethostname() != "changed"


# mov eax, getpid; int 0x80; ret
CALL_OF_X86_32 = (
    "m = mmap.mmap(-1, 9, prot=7, flags=mmap.MAP_PRIVATE); m.write(bytes.fromhex('b814000000cd80c3'));"
    "ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(m)))()"
)
# There it takes a whole program: the ELF header, one segment, and mov r0, 0; mov r7, exit; svc 0
ARM32_PROGRAM = (
    struct.pack("16sHH5I6H", b"\x7fELF\1\1\1", 2, 40, 1, 0x10054, 52, 0, 0x5000000, 52, 32, 1, 0, 0, 0)
    + struct.pack("8I", 1, 0, 0x10000, 0x10000, 96, 96, 5, 0x10000)
    + struct.pack("3I", 0xE3A00000, 0xE3A07001, 0xEF000000)
)
CALL_OF_ARM32 = f"put('old', {ARM32_PROGRAM!r}); os.chmod('old', 0o755); become('./old')"
# Each is malformed or only asks, so that it is harmless if let through, and then ends in another way.
WITHHELD = {
    "bpf": ("syscall('bpf', 9999, 0, 0)", "EPERM"),
    "open_by_handle_at": ("syscall('open_by_handle_at', -1, 0, 0)", "EPERM"),
    "TIOCSTI": ("fcntl.ioctl(os.pipe()[0], 0x5412, b'x')", "EPERM"),
    "TIOCLINUX": ("fcntl.ioctl(os.pipe()[0], 0x541C, b'x')", "EPERM"),
    "clone3": ("syscall(435, 0, 0)", "ENOSYS"),
    "io_uring_enter": ("syscall(426, -1, 0, 0, 0, 0, 0)", "ENOSYS"),
    "io_setup": ("syscall('io_setup', 0, 0)", "ENOSYS"),
    "add_key": ("syscall('add_key', 0, 0, 0, 0, 0)", "ENOSYS"),
    "request_key": ("syscall('request_key', 0, 0, 0, 0)", "ENOSYS"),
    "keyctl": ("syscall('keyctl', 9999)", "ENOSYS"),
    "file_setattr": ("syscall(469, -1, 0, 0, 0, 0)", "ENOSYS"),
    "32-bit": (
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));" + (CALL_OF_ARM32 if IS_ARM64 else CALL_OF_X86_32),
        f"status -{signal.SIGSYS:d}",
    ),
}


@pytest.mark.user("nobody")
def test_withheld_calls_and_the_hosts_ipc_are_out_of_reach(lab):
    segment = lab.call("ipcmk", "--shmem", "9", **lab.as_user()).stdout.split()[-1]
    try:
        shared = {
            "theirs": f"syscall('shmat', {segment}, 0, 0)",
            "own": "syscall('shmat', syscall('shmget', 0, 9, 0o600), 0, 0)",
        }
        outcomes, _ = attempt(lab, {name: source for name, (source, _) in WITHHELD.items()} | shared)
    finally:
        subprocess.run(["ipcrm", "-m", segment], check=True)
    assert outcomes == {name: outcome for name, (_, outcome) in WITHHELD.items()} | {
        "theirs": "EINVAL",
        "own": "ok",
    }


def test_no_privilege_is_held_or_gained(lab):
    setuid = lab.file("setuid-cat", Path("/bin/cat").read_bytes())
    os.chown(setuid, 0, 0)
    setuid.chmod(0o4755)
    run = lab.run([setuid, "/proc/self/status"])
    status = dict(line.split(":\t", 1) for line in run.stdout.splitlines() if ":\t" in line)
    assert status["Uid"].split() == [str(lab.uid)] * 4 and status["NoNewPrivs"] == "1"
    assert {int(status[name], 16) for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")} == {0}


def test_the_rules_hold_without_the_supervisor(lab):
    program = lab.file("tool", Path("/bin/touch").read_bytes(), 0o755)
    refused, allowed = lab.listen(lab.outside / "engine"), lab.listen(lab.folder("open") / "twin")
    with agent_in(lab, "--deny-exec", program, "--allow-socket", lab.top / "open") as agent:
        assert agent.one("pass") == "ok"
        supervisor = lab.json("inspect", "last")["supervisor_pid"]
        os.kill(supervisor, signal.SIGKILL)
        wait_for(lambda: supervisor not in footprint.processes(), "the supervisor to die")
        outcomes = agent.attempt(
            {
                "write": f"put('{lab.outside}/file')",
                "connect": f"connect('{lab.outside}/engine')",
                "exec": f"become('{program}', 'denied')",
                "own write": "put('file')",
                "own connect": f"connect('{lab.top}/open/twin')",
                "own exec": f"become({PYTHON[0]!r}, '-S', '-c', 'open(\"allowed\", \"w\")')",
            }
        )
    assert _succeeded(outcomes) == {"own write", "own connect", "own exec"}
    assert os.listdir(lab.outside) == ["engine"] and sorted(os.listdir(lab.root)) == ["allowed", "file"]
    assert (refused.arrivals(), allowed.arrivals()) == (0, 1)
    assert (agent.run.receipt["state"], agent.run.receipt["complete"]) == ("abandoned", False)
