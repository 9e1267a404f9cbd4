"""Plans a session, and then has root start it, or joins its live namesake."""

from __future__ import annotations

import os
import signal
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.files import say
from fumehood.base.gaps import Gap
from fumehood.linux.signals import JOB_SIGNALS
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.gather import dropped_preset
from fumehood.protocol.plan import SessionPlan
from fumehood.session.client.caller import Caller, share_pipes
from fumehood.session.client.plan import make_plan, with_snapshot
from fumehood.session.client.request import GivenRules, RunRequest, gather_rules
from fumehood.session.client.root_link import NotServedError, RootLink
from fumehood.state.folder import StateFolder

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from fumehood.protocol.control import SupervisorChannel
    from fumehood.session.client.connection import SessionConnection

    Launched = tuple[SessionConnection, tuple[Gap, ...]]  # with what to warn of


def launch(
    request: RunRequest, caller: Caller, link: RootLink, meanwhile: Callable[[], object] = bool
) -> Launched:
    """Returns with the job signals blocked, for `CommandRunner` to take over. Raises NotServedError.

    `meanwhile` is called while root builds the session.
    """
    welcome, state = link.await_welcome(), StateFolder(request.state_folder)
    try:
        # The host's policy is for commands that Fumehood starts.
        of_host = [] if request.attached else list(map(RuleSource.from_json, welcome["host_policy"]))
        given = gather_rules(
            caller,
            request.rules,
            request.policy_files,
            request.command,
            of_host=of_host,
            with_saved=request.with_saved,
            owner=request.owner if request.purpose == "session" else None,
        )
        if request.attached:
            from fumehood.session.client.attach import for_attaching

            given = for_attaching(given)
        _say_which_preset(request, given)
        os.umask(0o022)
        return _Start(request, caller, link, meanwhile).run(given)
    except (FumehoodError, OSError) as error:
        from fumehood.protocol.control import NoAnswerError

        # A supervisor that hangs must not be waited for.
        if not isinstance(error, NoAnswerError):
            link.close()
            if request.snapshot:
                with (
                    suppress(FumehoodError, OSError, NotServedError),
                    RootLink.open(caller, request.owner, state, "upkeep") as root,
                ):
                    root.sweep_stores(state, {welcome["ticket"]})
        raise


def _say_which_preset(request: RunRequest, given: GivenRules) -> None:
    flag = "--preset" if request.rules.presets else "--policy" if request.policy_files else None
    if given.implied_preset:
        say(f"fumehood: using the preset {given.implied_preset}; any --preset or --policy takes its place\n")
    elif flag and (name := dropped_preset(request.command, given.sources)):
        fix = f"add --preset {name} to have both"
        say(f"fumehood: not using the preset {name}, since {flag} takes its place; {fix}\n")


class _Start:
    def __init__(
        self, request: RunRequest, caller: Caller, link: RootLink, meanwhile: Callable[[], object]
    ) -> None:
        self.request, self.caller, self.link, self.meanwhile = request, caller, link, meanwhile

    def run(self, given: GivenRules) -> Launched:
        request, caller, link = self.request, self.caller, self.link
        try:
            plan = make_plan(request, given, caller, link.await_welcome()["scratch"])
            if os.geteuid() == 0:
                share_pipes(caller.descriptors.values(), request.owner.uid)
            return self._start_or_join(plan) if request.name else self._start(self._with_snapshot(plan))
        except (FumehoodError, OSError):
            # If root has failed by itself, it has counted that, and reads no more.
            link.send({"kind": "give-up"})
            raise

    def _with_snapshot(self, plan: SessionPlan) -> SessionPlan:
        is_due = self.request.snapshot and not plan.snapshot
        return with_snapshot(plan, self.request, self.link) if is_due else plan

    def _start_or_join(self, plan: SessionPlan) -> Launched:
        from fumehood.session.client import namesakes
        from fumehood.session.client.connection import NameTakenError

        request, state = self.request, StateFolder(self.request.state_folder)
        while not (connection := namesakes.join_namesake(state, request, plan)):
            plan = self._with_snapshot(plan)
            try:
                return self._start(plan, namesakes.abandoned_namesakes(state, request))
            except NameTakenError as taken:
                if not taken.is_own:
                    raise namesakes.taken_by_another(request) from None
        self.link.close()
        return connection, plan.gaps

    def _start(self, plan: SessionPlan, warnings: Sequence[Gap] = ()) -> Launched:
        signal.pthread_sigmask(signal.SIG_BLOCK, JOB_SIGNALS)
        self.link.send({"kind": "start", "plan": plan.to_json()}, list(self.caller.descriptors.values()))
        # Only now, while root works.
        from fumehood.session.client.connection import await_start

        self.meanwhile()
        welcome, supervisor = self.link.await_welcome(), cast("SupervisorChannel", self.link.channel)
        connection = await_start(supervisor, welcome["ticket"], welcome["supervisor_pid"])
        told = (Gap(*each) for each in connection.terms.get("warnings", ()))
        return connection, (*plan.gaps, *warnings, *told)
