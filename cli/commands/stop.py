"""fumehood stop"""

import os
import signal
import sys
import time
from threading import Thread

from fumehood.base.errors import FumehoodError
from fumehood.base.status import COULD_NOT_TELL, YES
from fumehood.cli.invocation import Invocation, Parser
from fumehood.protocol import control
from fumehood.protocol.control import NoAnswerError, Patience, SupervisorWatch
from fumehood.service.cgroup import stuck_process
from fumehood.service.teardown import cgroup_in
from fumehood.state.folder import Manifest, StateFolder

# A supervisor has this long to end the processes, and `stop` gives it up a little later.
_TAKE_OVER_SECONDS, _GIVE_UP_SECONDS = 4.5, 7.5
_PATIENCE = Patience(stopped=0.5, asleep=7, on_disk=120)
_KILL_SECONDS, _RETRY_SECONDS = 1.0, 0.01


def _is_closing(manifest: Manifest | None) -> bool:
    """The init is collected once the processes have ended. Closing the record may then take long."""
    try:
        if manifest and manifest.init_pid:
            os.kill(manifest.init_pid, 0)
            return False
    except OSError:
        pass
    return True


class _Request:
    """Has the supervisor end a session. If it hangs, this ends the processes, which are the owner's own."""

    def __init__(self, state: StateFolder, session: str) -> None:
        self._state, self._session = state, session
        self.watch = SupervisorWatch(session, control.supervisor_pid(state, session))
        self._has_taken_over = self._has_told = False

    def await_end(self) -> None:
        """Returns once the supervisor is done or dead. Nothing may be taken down under it."""
        state, session, has_finished = self._state, self._session, False
        while state.is_supervised(session):
            # It does not listen in its first and last moments.
            if not has_finished and (has_finished := self._ask()) and not state.is_uncleared(session):
                return
            time.sleep(_RETRY_SECONDS)
            self._while_waiting()

    def _ask(self) -> bool:
        if not (supervisor := control.connect(self._state, self._session, self._while_waiting)):
            return False
        with supervisor.socket:
            supervisor.send({"kind": "stop"})
            control.await_message(supervisor, self._while_waiting)
            answer = supervisor.receive()
        if answer["kind"] == "error":
            raise supervisor.error_for(answer, "supervisor")
        return answer["kind"] == "finished"

    def _while_waiting(self) -> None:
        watch, manifest = self.watch, self._state.manifest(self._session)
        watch.look()
        if watch.resume():
            return
        is_hung, is_closing = watch.is_hung(_PATIENCE), _is_closing(manifest)
        if not (is_closing or self._has_taken_over) and (is_hung or watch.waited >= _TAKE_OVER_SECONDS):
            self._end_processes(manifest)
        elif is_hung or (watch.waited >= _GIVE_UP_SECONDS and not is_closing):
            raise watch.error(
                "the session's processes have ended, and its record stays open until it goes on"
            )
        elif watch.waited >= _GIVE_UP_SECONDS and not self._has_told:
            self._has_told = True
            print("fumehood: the processes have ended; the supervisor is closing the record", file=sys.stderr)

    def _end_processes(self, manifest: Manifest | None) -> None:
        self._has_taken_over = True
        # Should it go on, it then knows why they ended.
        self.watch.send_signal(signal.SIGTERM)
        if manifest and (cgroup := cgroup_in(manifest)):
            cgroup.end_work(manifest.init_pid)
            is_root = os.geteuid() == 0
            if not (cgroup.kill(seconds=_KILL_SECONDS) if is_root else cgroup.kill_as_owner(_KILL_SECONDS)):
                raise stuck_process(self._session) if is_root else self._survivors()

    def _survivors(self) -> FumehoodError:
        return FumehoodError(
            f"the supervisor of session {self._session} does not answer, and some processes outlived SIGKILL",
            f"They stay confined. Run `sudo fumehood stop {self._session}`.",
        )


def ask_to_end(state: StateFolder, session: str) -> None:
    """Returns once the supervisor is done or dead. Raises NoAnswerError."""
    _Request(state, session).await_end()


def _ask_each_to_end(state: StateFolder, sessions: list[str]) -> dict[str, Exception]:
    """All at once, since each gives its processes some seconds. Returns what went wrong."""
    errors: dict[str, Exception] = {}

    def ask(session: str) -> None:
        try:
            ask_to_end(state, session)
        except Exception as error:
            errors[session] = error

    # As daemons, so that Ctrl-C does not wait for them.
    threads = [Thread(target=ask, args=(session,), daemon=True) for session in sessions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return errors


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_session(nargs="+")
    options = invocation.parse(parser)
    state = invocation.state(options)
    # All are found first, so that a mistyped name stops none.
    found = {(summary := invocation.find(state, each)).session: summary for each in options.session}
    had_ended = {each for each in found if found[each].state == "exited" or not state.is_uncleared(each)}
    attached = {each for each in found if (manifest := state.manifest(each)) and manifest.attached_id}
    status, errors = YES, _ask_each_to_end(state, list(found))
    for session in found:
        if isinstance(error := errors.get(session), FumehoodError):
            sys.stderr.write(error.lines())
            # One that does not answer may yet close its record.
            if not isinstance(error, NoAnswerError):
                status = COULD_NOT_TELL
                continue
        elif error:
            raise error
        # Only clearing up for a dead supervisor takes root.
        elif state.is_uncleared(session):
            with invocation.root_link(state) as root:
                root.ask({"kind": "clear", "session": session})
        outcome = "had ended" if session in had_ended else "detached" if session in attached else "stopped"
        print(f"session {session} {outcome}", file=sys.stderr)
    return status
