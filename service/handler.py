"""Serves one client, in a root process of its own. If a session is started, this becomes its monitor."""

from __future__ import annotations

import importlib
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError, explain
from fumehood.enforce import host
from fumehood.enforce.backend import SandboxContext
from fumehood.enforce.resolve.glob_walk import Matches
from fumehood.linux import libc
from fumehood.linux.mount_table import MountTable
from fumehood.observer.log import SMALLEST_CAP
from fumehood.policy.rules import Rules
from fumehood.protocol.channel import Channel
from fumehood.protocol.plan import Purpose, SessionPlan, Terms
from fumehood.service.callers import Peer, Requester, service_account
from fumehood.service.quotas import Caps, Quota, check_rule_size
from fumehood.service.record_files import naming_lock, prepare_state_folder, trial_lock
from fumehood.service.requests import bad_request, parse_request
from fumehood.service.reserve import explain_full_disk
from fumehood.service.scratch import choose_scratch
from fumehood.service.supervisor_process import SupervisorProcess
from fumehood.state import folder_list
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from fumehood.protocol.verbs import Fields, FromHandler, Request, StartSession, ToHandler, Welcome
    from fumehood.service.monitor import Monitor
    from fumehood.service.spare import Spare

    ClientChannel = Channel[FromHandler, ToHandler]
    _Accepted = tuple[SessionPlan, SandboxContext, bytes]  # with the probes' table of rules

_TRIAL_SECONDS = 60


class Handler:
    def __init__(
        self,
        client: ClientChannel,
        state: StateFolder,
        requester: Requester,
        caps: Caps,
        peer: Peer | None = None,
        spare: Spare | None = None,
    ) -> None:
        """`peer` is the far end of the service's socket. Root has none: it forks this process itself."""
        self._client, self._state, self._requester = client, state, requester
        self._caps, self._peer, self._spare = caps, peer, spare
        self._ticket = os.urandom(6).hex()

    def serve(self, purpose: Purpose, profile: str) -> None:
        """Call it with the job signals blocked."""
        supervisor = self._spare.supervisor if self._spare else None
        libc.prctl(libc.PR_SET_NAME, "fumehood-root")
        os.umask(0o022)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        account = supervisor.account if supervisor else service_account()
        welcome: Welcome = {"kind": "welcome", "ticket": self._ticket, "account": account.name}
        try:
            if purpose == "upkeep":
                self._client.send(welcome)
                self._await_start(may_start=False)
            else:
                with self._folder_for(purpose) as state:
                    self._serve_start(
                        state, purpose, profile, welcome, supervisor or SupervisorProcess(account)
                    )
        except Exception as error:
            self._client.send_error(explain(error))

    @contextmanager
    def _folder_for(self, purpose: Purpose) -> Iterator[StateFolder]:
        """A member's trial leaves no record, and counts nowhere."""
        if purpose == "session" or not self._peer:
            yield self._state
            return
        from fumehood.service.cleanup.reaper import clear_aside

        uid = self._requester.caller.uid
        with trial_lock(self._state, uid):
            clear_aside(aside := StateFolder(f"{self._state.path}/trials/{uid}"))
            if aside.uncleared():
                raise FumehoodError("an earlier trial of yours still runs", "Try again in a minute.")
            try:
                yield aside
            finally:
                clear_aside(aside)

    def _next_request(self) -> tuple[Request, list[int]] | None:
        message, descriptors = self._client.receive_with_descriptors()
        if message["kind"] == "closed":
            return None
        # Only a request that was made after the caller was examined can know the ticket.
        if self._peer and not (
            self._peer.is_sender(self._client.sender_pid) and message.get("ticket") == self._ticket
        ):
            raise bad_request("it does not come from the process that connected")
        request = parse_request(message)
        if request["kind"] == "hello" or request["kind"] == "delegate":
            raise bad_request(f"{request['kind']} comes only first")
        return request, descriptors

    def _await_start(self, *, may_start: bool) -> tuple[StartSession, list[int]] | None:
        """Answers all else meanwhile. None once the client has gone."""
        while found := self._next_request():
            request, descriptors = found
            if request["kind"] == "start" and may_start:
                return request, descriptors
            for descriptor in descriptors:
                os.close(descriptor)
            if request["kind"] == "give-up" and may_start:
                raise FumehoodError("no plan was made", "See the client's own message.")
            if request["kind"] == "start" or request["kind"] == "give-up":
                raise bad_request("this connection is for upkeep")
            from fumehood.service.upkeep import Upkeep

            self._client.send(Upkeep(self._state, self._requester).answer(request))
        return None

    def _serve_start(
        self,
        state: StateFolder,
        purpose: Purpose,
        profile: str,
        welcome: Welcome,
        supervisor: SupervisorProcess,
    ) -> None:
        requester = self._requester
        with ExitStack() as stack:
            stack.callback(supervisor.end)
            try:
                for stage in host.common_stages(MountTable.read()):
                    stage.check()
                prepare_state_folder(state)
                folder_list.enter(self._state)
                scratch, is_members = choose_scratch(self._ticket), self._peer is not None
                terms = Terms(
                    self._ticket,
                    state.path,
                    scratch,
                    requester.owner,
                    requester.caller.uid,
                    is_members,
                    purpose,
                )
                supervisor.assign(terms)
                sources = _host_policy(supervisor, state)
                self._client.send(
                    {
                        **welcome,
                        "scratch": terms.scratch,
                        "host_policy": sources,
                        "supervisor_pid": supervisor.pid,
                    }
                )
                # While the client plans. Under root, unlike in the service, nothing was imported ahead.
                importlib.import_module("fumehood.service.build")
                naming = stack.enter_context(ExitStack())
                if not (accepted := self._accept_plan(terms, supervisor, naming)):
                    return
            except (FumehoodError, OSError):
                with suppress(FumehoodError, OSError):
                    prepare_state_folder(state)
                    state.counters.count_start_failure(profile)
                raise
            monitor = self._start(terms, supervisor, *accepted)
            naming.close()
            with suppress(OSError):
                state.counters.note_host_policy(is_broken=False)
            # From here on the supervisor speaks to the client, who must see it if that one dies.
            self._client.close()
            monitor.serve(self._spare.planner if self._spare else None)

    def _accept_plan(
        self, terms: Terms, supervisor: SupervisorProcess, naming: ExitStack
    ) -> _Accepted | None:
        """The plan's name, if it has one, stays locked in `naming`."""
        while found := self._await_start(may_start=True):
            request, descriptors = found
            try:
                plan = SessionPlan.from_json(request["plan"])
            except ValueError as error:
                raise bad_request(str(error)) from None
            if plan.name:
                naming.enter_context(naming_lock(terms.state, plan.name))
            if not (namesake := terms.state.live_namesake(plan.name) if plan.name else None):
                return self._checked(plan, descriptors, terms, supervisor)
            naming.close()
            for descriptor in descriptors:
                os.close(descriptor)
            self._client.send({"kind": "name-taken", "is_own": namesake.uid == self._requester.owner.uid})
        return None

    def _checked(
        self, plan: SessionPlan, descriptors: list[int], terms: Terms, supervisor: SupervisorProcess
    ) -> _Accepted:
        """A member's plan is held to the host's policy by the supervisor, which may look at their files."""
        if self._peer:
            if plan.policy.attached:
                raise bad_request("only root can attach a session")
            check_rule_size(plan.policy)
            if terms.purpose != "session":
                seconds = min(plan.policy.timeout or _TRIAL_SECONDS, _TRIAL_SECONDS)
                plan = plan._replace(policy=plan.policy._replace(timeout=seconds), max_log=SMALLEST_CAP)
        supervisor.channel.send({"kind": "plan", "plan": plan.to_json()})
        # Meanwhile, since the check seldom changes a plan.
        accepted = self._compiled(plan, descriptors)
        if not self._peer:
            return accepted
        if (answer := supervisor.channel.receive())["kind"] == "start-failed":
            raise FumehoodError(answer["cause"], answer["fix"])
        if answer["kind"] != "plan":
            raise supervisor.channel.error_for(answer, "supervisor")
        if answer["plan"] is None:
            return accepted
        return self._compiled(SessionPlan.from_json(answer["plan"]), descriptors)

    def _compiled(self, plan: SessionPlan, descriptors: list[int]) -> _Accepted:
        from fumehood.enforce.tables.rule_table import compile_rules

        sandbox = self._sandbox_for(plan, descriptors)
        return plan, sandbox, compile_rules(sandbox.rules, sandbox.mounts)

    def _sandbox_for(self, plan: SessionPlan, descriptors: list[int]) -> SandboxContext:
        rules, owner, is_members = Rules(plan.policy), self._requester.owner, self._peer is not None
        try:
            matches = Matches.from_names(plan.matches, plan.unsearched, rules)
        except KeyError:
            raise bad_request("the plan's matches name no rule of its policy") from None
        # A member's command always gets a terminal of its own, so root never mounts theirs.
        if is_members and any(map(os.isatty, descriptors)):
            raise bad_request("it hands in a terminal")
        return SandboxContext(
            rules,
            MountTable.read(),
            owner,
            plan.home,
            plan.environment,
            tuple(descriptors),
            matches,
            is_members,
            self._spare.id_map if self._spare else None,
        )

    def _start(
        self,
        terms: Terms,
        supervisor: SupervisorProcess,
        plan: SessionPlan,
        sandbox: SandboxContext,
        table: bytes,
    ) -> Monitor:
        from fumehood.service.build import SessionBuilder

        quota = Quota(terms.state, sandbox.owner.uid, self._caps) if self._peer else None
        builder, failure = SessionBuilder(terms, self._requester, plan, sandbox, supervisor, quota), None
        ring = self._spare.take_ring(plan.ring_size) if self._spare else None
        try:
            parts = builder.build(self._client.fileno(), table, ring)
            # While the supervisor tries the canary.
            from fumehood.service.monitor import Monitor

            monitor = Monitor(parts)
            if failure := monitor.await_start():
                raise FumehoodError(failure["cause"], failure["fix"])
        except Exception as error:
            builder.abort(failure["canary"] if failure else None)
            raise explain_full_disk(error, terms.state.path) from None
        return monitor


def _host_policy(supervisor: SupervisorProcess, state: StateFolder) -> list[Fields]:
    """As the supervisor has parsed it."""
    answer = supervisor.channel.receive()
    if answer["kind"] == "host-policy":
        return answer["sources"]
    if answer["kind"] == "error":
        with suppress(OSError):
            state.counters.note_host_policy(is_broken=True)
    raise supervisor.channel.error_for(answer, "supervisor")
