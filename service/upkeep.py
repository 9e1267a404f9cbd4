"""The verbs that start nothing: ending a session for its supervisor, deleting, reaping, checking the host."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.waiting import wait_until
from fumehood.enforce import host
from fumehood.linux import libc
from fumehood.linux.identity import named_user
from fumehood.linux.mount_table import MountTable
from fumehood.service.callers import Requester
from fumehood.service.cgroup import stuck_process
from fumehood.service.cleanup import reaper
from fumehood.service.cleanup.removal import Remover, describe
from fumehood.service.record_files import check_state_folder, prepare_store
from fumehood.service.teardown import cgroup_in
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Check, CheckHost, Done, EndSession, NoteStore, Reap

_EXIT_SECONDS = 5.0


def pass_stages(stages: Iterable[host.Stage]) -> list[Check]:
    """Stops at the first that fails, since the later ones build on it."""
    results: list[Check] = []
    for stage in stages:
        try:
            stage.check()
        except (FumehoodError, OSError) as failure:
            error = explain(failure)
            return [*results, {"name": stage.name, "ok": False, "cause": error.cause, "fix": error.fix}]
        results.append({"name": stage.name, "ok": True, "cause": None, "fix": None})
    return results


class Upkeep:
    def __init__(self, state: StateFolder, requester: Requester) -> None:
        self._state, self._requester = state, requester

    def answer(self, request: NoteStore | EndSession | Reap | CheckHost) -> Done:
        if request["kind"] == "reap":
            return {"kind": "done", "verdicts": list(self._reap(request))}
        if request["kind"] == "check":
            return {"kind": "done", "checks": self._check()}
        if request["kind"] == "store":
            self._note_store(request)
        else:
            self._end(request["session"], removes=request["kind"] == "remove")
        return {"kind": "done"}

    def _is_requesters(self, session: str) -> bool:
        if not self._requester.member:
            return True
        manifest, uid = self._state.manifest(session), self._requester.caller.uid
        if summary := describe(self._state, session):
            return summary.uid == uid
        return manifest is not None and manifest.member_uid == uid

    def _note_store(self, request: NoteStore) -> None:
        owner = self._requester.owner
        if request["uid"] != owner.uid:
            if self._requester.member:
                raise FumehoodError("that snapshot store is another user's", "Name your own.")
            owner = named_user(str(request["uid"]))
        prepare_store(self._state, owner)
        if request["size"] or request["is_total"]:
            with suppress(OSError):
                self._state.counters.note_store(owner.uid, request["size"], is_total=request["is_total"])

    def _kill_monitor(self, session: str) -> None:
        """Its supervisor dies with it."""
        if holder := self._state.lock_holder(session):
            with suppress(ProcessLookupError):
                process = libc.pidfd_open(holder)
                if self._state.lock_holder(session) == holder:
                    libc.pidfd_send_signal(process, signal.SIGKILL)
                os.close(process)
        wait_until(lambda: not self._state.is_supervised(session), _EXIT_SECONDS)

    def _end(self, session: str, *, removes: bool) -> None:
        state = self._state
        if not self._is_requesters(session):
            raise FumehoodError(
                f"no session of yours in {state.path} matches '{session}'", "See `fumehood ls`."
            )
        if removes:
            self._kill_monitor(session)
        if state.is_supervised(session):
            raise FumehoodError(
                f"session {session} still has a supervisor", f"Run `fumehood stop {session}`."
            )
        if state.is_uncleared(session):
            manifest = state.manifest(session)
            if manifest and (cgroup := cgroup_in(manifest)):
                cgroup.end_work(manifest.init_pid)
                if not cgroup.kill():
                    raise stuck_process(session)
            reaper.clear_up(state, session)
        if removes:
            Remover(state, self._requester.caller).remove(session, "rm")

    def _reap(self, request: Reap) -> list[reaper.Verdict]:
        own = list(filter(self._is_requesters, self._state.uncleared()))
        verdicts = list(
            reaper.reap(self._state, older_than=request["older_than"], profile=request["profile"], among=own)
        )
        try:
            reaper.remove_stillborn_locks(self._state)
            reaper.unload_old_versions()
        except OSError as error:
            verdicts.append(reaper.Verdict(None, "failed", explain(error).cause))
        return verdicts

    def _check(self) -> dict[str, list[Check]]:
        checks = {"host": pass_stages(host.common_stages(MountTable.read()))}
        if checks["host"][-1]["ok"]:
            checks |= {backend: pass_stages(host.backend_stages(backend)) for backend in host.BACKENDS}
            stage = host.Stage("state-folder", lambda: check_state_folder(self._state))
            checks["state-folder"] = pass_stages([stage])
        return checks
