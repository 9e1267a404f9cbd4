"""Something that runs in a cgroup of the test's own, for a session to be attached to."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from fumehood.enforce.host import cgroup_mount
from fumehood.linux.mount_table import MountTable
from tests.lab import wait_for


def cgroup_top():
    return Path(cgroup_mount(MountTable.read()).point)


def attach(lab, *flags):
    """Gives the session's id."""
    run = lab.fumehood("attach", "--backend", lab.backend, *flags)
    assert run.status == 0, run.stderr
    return run.stdout.strip()


def commands_in(lab, session):
    """From the log itself, which is quicker than a command under emulation."""
    lines = (lab.state / "sessions" / session / "effects.jsonl").read_text().split("\n")[:-1]
    return [event["argv"] for event in map(json.loads, lines) if event["kind"] == "exec"]


class Shell:
    """It runs what the test types, and has been running since before any session."""

    def __init__(self, lab, cgroup, prefix=()):
        cgroup.mkdir(exist_ok=True)
        entering = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', cgroup]
        line = list(map(str, [*entering, *prefix, "sh"]))
        self.process = lab.launch(line, stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert self.output("echo ready") == "ready\n"

    def output(self, script):
        print(f"{script}\necho END", file=self.process.stdin, flush=True)
        said = ""
        while (line := self.process.stdout.readline()) != "END\n":
            assert line, said
            said += line
        return said


class Cgroups:
    """Ends and removes all that lies in its folder."""

    def __init__(self):
        self.folder = cgroup_top() / f"fhtest-{os.urandom(4).hex()}"
        self.folder.mkdir()

    def remove(self, folder):
        if folder.exists():
            (folder / "cgroup.kill").write_text("1")
            wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "its processes' end")
            for each, _, _ in os.walk(folder, topdown=False):
                os.rmdir(each)


def as_container(lab):
    """Put before a command: it gets an overlay with busybox for its root, and the workspace at /app."""
    image, work = lab.folder("image/bin"), lab.folder("engine")
    shutil.copy(shutil.which("busybox"), image)
    for name in ("sh", "cat", "id", "mv", "rm", "ln"):
        (image / name).symlink_to("busybox")
    lab.file("image/root/.netrc")
    script = f"""
        cd {work} && mount -t tmpfs none . && cd {work} && mkdir upper work root &&
        mount -t overlay -o lowerdir={image.parent},upperdir=upper,workdir=work none root &&
        cd root && mkdir app out tmp && mount --bind {lab.root} app && mount --bind {lab.outside} out &&
        mount -t tmpfs none tmp && exec chroot . "$@"
    """
    return ["unshare", "--mount", "--propagation", "private", "sh", "-c", script, "-"]
