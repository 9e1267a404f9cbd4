"""A throwaway workspace and state folder, and a way to time commands in them."""

import os
import pwd
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

FUMEHOOD = Path(sys.executable).with_name("fumehood")
ORDINARY_USER = "nobody"
_SECONDS_TO_CLEAR_UP = 60

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """No figure can be given. The message says why."""


def require_success(command: Command, status: int, errors: str) -> None:
    if status != 0:
        raise BenchmarkError(f"`{shlex.join(map(str, command))}` exited with {status}:\n{errors.rstrip()}")


def shared(folder: Path) -> Path:
    """Lets the ordinary user write there too."""
    os.chown(folder, -1, pwd.getpwnam(ORDINARY_USER).pw_gid)
    folder.chmod(0o770)
    return folder


@dataclass(frozen=True)
class Workbench:
    backend: str
    folder: Path  # on disk, as records usually are
    workspace: Path  # on tmpfs, so that no disk sets the pace
    environment: Mapping[str, str] | None = None  # None: this process's
    user: pwd.struct_passwd | None = None  # who makes each `call`; None: root
    member: "Workbench | None" = None  # the same workspace, for a member of a service

    @property
    def state(self) -> Path:
        return self.folder / "state"

    def fumehood(self, command: str, *arguments: str | Path) -> Command:
        return [FUMEHOOD, command, "--state-dir", self.state, *arguments]

    def session(self, command: Command, *flags: str) -> Command:
        return self.fumehood(
            "run", "--backend", self.backend, "--root", self.workspace, *flags, "--", *command
        )

    def call(self, command: Command) -> str:
        done = subprocess.run(
            command,
            cwd=self.workspace,
            env=self.environment,
            # Given for root too: without them Python uses vfork, which spares a tool some milliseconds.
            user=self.user.pw_uid if self.user else os.getuid(),
            group=self.user.pw_gid if self.user else os.getgid(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        require_success(command, done.returncode, done.stderr)
        return done.stdout

    def start(self, command: Command, errors: IO[str] | None = None) -> subprocess.Popen[str]:
        return subprocess.Popen(
            command,
            cwd=self.workspace,
            env=self.environment,
            user=self.user.pw_uid if self.user else os.getuid(),
            group=self.user.pw_gid if self.user else os.getgid(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )

    def time(self, command: Command) -> float:
        """Seconds from its start to its exit."""
        start = time.perf_counter()
        self.call(command)
        seconds = time.perf_counter() - start
        self.wait_for_supervisors()
        return seconds

    def wait_for_supervisors(self) -> None:
        """One that is still clearing up would slow the next measurement, or keep its probes attached."""
        deadline = time.monotonic() + _SECONDS_TO_CLEAR_UP
        while any(self.state.glob("live/*.lock")):
            if time.monotonic() > deadline:
                raise BenchmarkError(f"a session had not cleared up after {_SECONDS_TO_CLEAR_UP} s")
            time.sleep(0.01)

    def compile(self, name: str) -> Path:
        if not shutil.which("cc"):
            raise BenchmarkError("there is no C compiler. Install one: sudo apt-get install gcc libc6-dev")
        program = self.folder / name
        self.call(["cc", "-O2", "-Wall", "-o", program, Path(__file__).resolve().with_name(f"{name}.c")])
        return program

    def folder_named(self, name: str) -> Path:
        (self.folder / name).mkdir(exist_ok=True)
        return shared(self.folder / name)

    def only_record(self) -> Path:
        (record,) = (self.state / "sessions").iterdir()
        return record


@contextmanager
def workbench(backend: str) -> Iterator[Workbench]:
    with (
        tempfile.TemporaryDirectory(prefix="fumehood-bench-", dir="/var/tmp") as folder,
        tempfile.TemporaryDirectory(prefix="fumehood-bench-", dir="/dev/shm") as workspace,
    ):
        bench = Workbench(backend, Path(folder).resolve(), shared(Path(workspace).resolve()))
        bench.folder.chmod(0o755)
        try:
            yield bench
        finally:
            bench.wait_for_supervisors()
