"""The first process of a session. It confines itself, tries the canary, and forks each command.

It talks to clients directly, so a command keeps its terminal, signals and status if the supervisor dies.
It also ends the session in the place of a supervisor that is dead or hung.
"""

from __future__ import annotations

import json
import os
import resource
import signal
import socket
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple

from fumehood.base.errors import explain
from fumehood.enforce import syscall_filter
from fumehood.enforce.backend import Backend, SandboxContext
from fumehood.linux import libc
from fumehood.linux.forks import fork
from fumehood.linux.identity import become_powerless, file_rights_of
from fumehood.linux.signals import CATCHABLE, SignalQueue, wait_for
from fumehood.policy.model import Scratch
from fumehood.protocol.channel import Channel
from fumehood.service.callers import Requester
from fumehood.service.init.canary import try_decoys
from fumehood.service.init.command import limit_size
from fumehood.service.init.job import Job

if TYPE_CHECKING:
    from fumehood.protocol.messages import ClientToInit, InitToClient, InitToSupervisor, SupervisorToInit

    _SupervisorChannel = Channel[InitToSupervisor, SupervisorToInit]

_CLIENT_PATIENCE_SECONDS = 10
_SHORTEST_KEY = 16
# What the init does, so many seconds past the time-out, if the session is still there. 0 is the end of all.
_PAST_THE_TIMEOUT = ((1.0, signal.SIGTERM), (2.5, signal.SIGKILL), (3.0, 0))
_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)


class InitConfig(NamedTuple):
    backend: Backend
    scratch: Scratch
    folder: str
    requester: Requester
    keep: bool
    network: int | None  # the namespace, if it is private


def fork_init(config: InitConfig) -> tuple[int, Channel[SupervisorToInit, InitToSupervisor]]:
    ours, theirs = socket.socketpair()
    own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
    if config.backend.has_pid_namespace:
        libc.unshare(libc.CLONE_NEWPID)
    pid = fork(partial(_main, config, Channel(theirs)))
    libc.setns(own_namespace, libc.CLONE_NEWPID)
    os.close(own_namespace)
    theirs.close()
    return pid, Channel(ours)


def _make_room_for(limits: list[tuple[int, int]]) -> None:
    """Each command sets its caller's limits for itself. sudo may have lowered ours beneath them."""
    for number, (_, wanted) in enumerate(limits):
        ceiling = max(wanted, resource.getrlimit(number)[1], key=limit_size)
        with suppress(OSError, ValueError):
            soft = ceiling if number == resource.RLIMIT_NOFILE else resource.getrlimit(number)[0]
            resource.setrlimit(number, (soft, ceiling))


def _forget_keys(sandbox: SandboxContext) -> None:
    for credential in sandbox.rules.policy.credentials:
        from fumehood.linux.memory import overwrite

        # A shorter text could turn up by chance in memory that the init needs.
        if len(key := sandbox.environment.get(credential.variable, "")) >= _SHORTEST_KEY:
            # It came as JSON, which may spell it otherwise.
            for spelling in list({os.fsencode(key), json.dumps(key)[1:-1].encode()}):
                overwrite(spelling)


def _main(config: InitConfig, supervisor: _SupervisorChannel) -> None:
    try:
        if config.network is not None:
            libc.setns(config.network, libc.CLONE_NEWNET)
        libc.close_all_but([supervisor.fileno(), *config.backend.sandbox.for_the_init])
        _make_room_for(config.requester.limits)
        if config.requester.member:
            config.requester.member.pass_on()
        _forget_keys(config.backend.sandbox)
        _Init(config, supervisor).serve()
    except Exception as error:
        supervisor.send_error(explain(error))


class _Init:
    def __init__(self, config: InitConfig, supervisor: _SupervisorChannel) -> None:
        self._config = config
        self._supervisor: _SupervisorChannel | None = supervisor
        self._jobs: list[Job] = []
        self._has_children = False
        self._deadline: float | None = None
        self._steps_left = list(_PAST_THE_TIMEOUT)
        self._ender: Literal["supervisor", "init"] | None = None
        self._is_timed_out = self._is_done = self._has_command_ended = False
        os.setpgid(0, 0)
        self._signals = SignalQueue([signal.SIGCHLD], set(CATCHABLE) - {signal.SIGCHLD, *_FAULTS})
        libc.prctl(libc.PR_SET_NAME, "fumehood-init")
        libc.prctl(libc.PR_SET_CHILD_SUBREAPER, 1)
        libc.unshare(libc.CLONE_NEWIPC)
        gaps = config.backend.prepare_init()
        for descriptor in config.backend.sandbox.for_the_init:
            os.close(descriptor)
        self._enter_folder()
        supervisor.send({"kind": "mounted", "gaps": list(gaps)})

        message, handed = supervisor.receive_with_descriptors()
        if message["kind"] != "enter":
            raise supervisor.error_for(message, "supervisor")
        cgroup_procs_fd, self._cgroup_kill_fd, self._exit_marker_fd = handed
        os.write(cgroup_procs_fd, b"0")
        os.close(cgroup_procs_fd)
        become_powerless(config.backend.sandbox.owner)
        config.backend.confine_init()
        policy = config.backend.sandbox.rules.policy
        if policy.limits_network and not policy.audit:
            syscall_filter.limit_sockets()
        listeners = [syscall_filter.hold_execs()] if policy.holds_execs else []
        supervisor.send({"kind": "confined"}, listeners)
        for listener in listeners:
            os.close(listener)

    def _enter_folder(self) -> None:
        """Always by path: the inherited folder lies on a mount that no layer covers."""
        sandbox = self._config.backend.sandbox
        # The owner's rights too, since root's end at a closed folder behind a socket barrier.
        for user in (sandbox.member, sandbox.owner):
            with suppress(OSError), file_rights_of(user):
                os.chdir(self._config.folder)
                return
        with file_rights_of(sandbox.owner):
            os.chdir(sandbox.rules.policy.roots[0])

    def serve(self) -> None:
        while not self._is_done and (self._supervisor or self._is_needed()):
            channels = [self._supervisor, *(each for job in self._jobs for each in (job.client, job.leader))]
            unattended = [job.master for job in self._jobs if job.client is None and job.master is not None]
            watched = [self._signals.fileno(), *(each.fileno() for each in channels if each), *unattended]
            ready = wait_for(watched, self._seconds_left())
            self._signals.take()
            for job in list(self._jobs):
                self._serve_job(job, ready)
            self._reap()
            if self._supervisor and self._supervisor.fileno() in ready:
                self._serve_supervisor(self._supervisor)
            elif self._supervisor:
                self._keep_time()
        for job in self._jobs:
            if job.client and job.status is None and self._is_overdue():
                job.client.send({"kind": "timeout"})
        with suppress(OSError):
            os.pwrite(self._exit_marker_fd, b".", 0)
        os.write(self._cgroup_kill_fd, b"1")

    def _seconds_left(self) -> float | None:
        if self._deadline is None:
            return None
        return self._deadline + (self._steps_left[0][0] if self._supervisor else 0) - time.monotonic()

    def _keep_time(self) -> None:
        """For a supervisor that lives, but may be stopped or stuck at any point."""
        if (seconds := self._seconds_left()) is None or seconds > 0:
            return
        _, number = self._steps_left.pop(0)
        if number == signal.SIGTERM and self._ender:
            return
        self._take_over(is_timed_out=self._config.keep or not self._has_command_ended)
        self._is_done |= not number
        for job in self._jobs if number else ():
            job.send_signal(number, to_group=True)
            job.send_signal(signal.SIGCONT, to_group=True)

    def _take_over(self, *, is_timed_out: bool) -> None:
        if self._ender is None and self._supervisor:
            self._ender, self._is_timed_out = "init", is_timed_out
            self._supervisor.send({"kind": "took-over", "is_timed_out": is_timed_out})

    def _is_overdue(self) -> bool:
        return self._deadline is not None and time.monotonic() >= self._deadline

    def _is_needed(self) -> bool:
        """With no supervisor, the init ends the session when the supervisor would have."""
        if self._is_overdue():
            return False
        if any(job.ticket == 0 and job.status is None for job in self._jobs):
            return True
        return self._config.keep and self._has_children

    def _is_due_to_end(self) -> bool:
        return self._is_timed_out or (self._has_command_ended and not self._config.keep)

    def _serve_supervisor(self, supervisor: _SupervisorChannel) -> None:
        message, descriptors = supervisor.receive_with_descriptors()
        if message["kind"] == "canary":
            supervisor.send({"kind": "canary", "let_through": try_decoys(self._config.scratch)})
        elif message["kind"] == "client":
            client: Channel[InitToClient, ClientToInit] = Channel.adopt(descriptors[0])
            client.socket.settimeout(_CLIENT_PATIENCE_SECONDS)
            self._jobs.append(Job(client, message["ticket"]))
            self._deadline = message["deadline"]
        elif message["kind"] == "ending" and self._ender is None:
            self._ender, self._is_timed_out = "supervisor", message["is_timed_out"]
        elif message["kind"] == "sync":
            supervisor.send(message)
        elif message["kind"] == "closed":
            self._supervisor = None

    def _serve_job(self, job: Job, ready: set[int]) -> None:
        if job.leader and job.leader.fileno() in ready:
            message = job.leader.receive()
            if message["kind"] == "status":
                self._on_status(job, message["status"])
            else:
                job.leader.close()
                job.leader = None
        if job.client and job.client.fileno() in ready:
            self._serve_client(job, job.client)
        elif job.client is None and job.master is not None and job.master in ready:
            self._discard_output(job, job.master)
        if not (job.client or job.leader) and job.master is None and (job.status is not None or not job.pid):
            self._jobs.remove(job)

    @staticmethod
    def _discard_output(job: Job, master: int) -> None:
        """What stays in a kept session can go on writing to its terminal."""
        try:
            os.read(master, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            job.close_pty()

    def _serve_client(self, job: Job, client: Channel[InitToClient, ClientToInit]) -> None:
        message, descriptors = client.receive_with_descriptors()
        try:
            if message["kind"] == "prepare" and not job.pid:
                masters = [job.open_pty()] if message["pty"] else []
                warnings = self._warnings() if job.ticket == 0 else []
                client.send({"kind": "prepared", "warnings": warnings}, masters)
            elif message["kind"] == "launch" and not job.pid:
                job.start(
                    {**message, "limits": self._within_reach(message["limits"])},
                    descriptors,
                    self._config.backend,
                )
                if self._supervisor and self._config.backend.sandbox.rules.policy.max_memory:
                    self._supervisor.send({"kind": "launched", "ticket": job.ticket})
                client.send({"kind": "started"})
            elif message["kind"] == "signal":
                job.send_signal(message["number"], to_group=message["to_group"])
            elif message["kind"] == "resume":
                job.resume(foreground=message["foreground"])
            elif message["kind"] == "hang-up":
                job.close_pty()
            elif message["kind"] == "end" and self._is_due_to_end():
                self._take_over(is_timed_out=False)
                self._is_done = True
        except Exception as error:
            client.send_error(explain(error))
        for descriptor in descriptors:
            os.close(descriptor)
        if message["kind"] == "closed":
            client.close()
            job.lose_client()
            if not job.pid and self._supervisor:
                self._supervisor.send({"kind": "ended", "ticket": job.ticket, "status": None})

    def _within_reach(self, wanted: list[tuple[int, int]]) -> list[tuple[int, int]]:
        """The init has the service's limits, and a member must not get past their own."""
        if not self._config.requester.member:
            return wanted
        own = self._config.requester.limits
        return [
            (min(soft, most, key=limit_size), min(hard, most, key=limit_size))
            for (soft, hard), (_, most) in zip([*wanted, *own[len(wanted) :]], own, strict=False)
        ]

    def _warnings(self) -> list[tuple[str, str]]:
        """No rule refuses these writes, so no receipt would explain them."""
        sandbox = self._config.backend.sandbox
        why = "" if sandbox.owner.uid else ", who has no capabilities in a session"
        return [
            (
                f"the root {root} is not writable by {sandbox.owner.name}{why}",
                "To write there, run as the folder's owner with --user, or mend its owner, mode or mount.",
            )
            for root in sandbox.rules.policy.roots
            if sandbox.rules.allows("write", root) and not os.access(root, os.W_OK | os.X_OK)
        ]

    def _reap(self) -> None:
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
            except ChildProcessError:
                self._has_children = False
                return
            if not pid:
                self._has_children = True
                return
            for job in self._jobs:
                if job.pid == pid and job.status is None:
                    self._on_status(job, status)
                elif job.leader_pid == pid and os.WIFSTOPPED(status):
                    # Nobody else would see the command end.
                    os.kill(pid, signal.SIGCONT)

    def _on_status(self, job: Job, status: int) -> None:
        if os.WIFSTOPPED(status):
            job.report_stop(os.WSTOPSIG(status))
            return
        job.status = status
        self._has_command_ended |= job.ticket == 0
        # The leader ends with the command, and is no leftover.
        if job.leader:
            with suppress(ChildProcessError):
                os.waitpid(job.leader_pid, os.WUNTRACED)
        if self._supervisor:
            self._supervisor.send({"kind": "ended", "ticket": job.ticket, "status": status})
        if job.client and self._is_timed_out and self._ender == "init":
            job.client.send({"kind": "timeout"})
        elif job.client:
            job.client.send({"kind": "ended", "status": status, "is_timed_out": self._is_timed_out})
