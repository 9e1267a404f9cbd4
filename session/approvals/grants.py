"""Widens a live session. A grant is an allow like any other, so it lifts no deny."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.times import now
from fumehood.enforce.backend import GRANT_FAILED, Backend, SandboxContext
from fumehood.enforce.resolve.glob_walk import find_matches
from fumehood.enforce.resolve.link_targets import with_link_targets
from fumehood.enforce.resolve.resolver import check_links
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.identity import file_rights_of
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.capped import NO_ROOM
from fumehood.policy.model import GRANT, MAX_RULES, Policy, Scratch
from fumehood.policy.rules import Action, Rank, Rules
from fumehood.policy.table import GRANTABLE
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.observer.events import Grant


def _widened(rules: Rules, field: str, spelling: str, by: str) -> tuple[Policy, str] | None:
    """With the resolved path. None if the rules allow it already."""
    flag, action = GRANTABLE[field]
    if spelling.startswith("@") and action == "connect":
        path = spelling
    elif spelling.startswith("/") and "\0" not in spelling:
        check_links(spelling, rules)
        path = os.path.realpath(spelling)
    else:
        raise FumehoodError(f"{spelling} is no absolute path", "Give one.")
    if rules.view.host_path(path) != path:
        raise FumehoodError(f"the session cannot see {path}: its /tmp is its own", "Use another place.")
    rule, policy = rules.decide(action, path), rules.policy
    if rule.rank in (Rank.DENY, Rank.OWN):
        raise FumehoodError(f"no grant lifts {rule.name}, which covers {path}", f"Hint: {rule.hint(path)}.")
    if rule.allows:
        return None
    fields = {field: (*getattr(policy, field), path)}
    return policy._replace(**fields, sources={**policy.sources, f"{flag} {path}": GRANT + by}), path


class LivePolicy:
    """The rules in force. A grant replaces them, and hands the new ones to each part that needs them."""

    def __init__(
        self,
        sandbox: SandboxContext,
        info: SessionPolicyInfo,
        backend: Backend,
        recorder: Recorder,
        init_pid: int,
    ) -> None:
        self.sandbox, self.info = sandbox, info
        self._backend, self._recorder, self._init_pid = backend, recorder, init_pid
        self._publish()

    def _publish(self) -> None:
        self.info.write(Scratch(self.info.policy.scratch or "").policy_info, self.sandbox.owner.uid)

    def grant(self, wanted: Mapping[str, Sequence[str]], by: str) -> list[str]:
        """All of them or none. Returns lines for whoever asked."""
        if self.sandbox.rules.policy.audit:
            raise FumehoodError(
                "that session is audited, so nothing is refused", "There is nothing to grant."
            )
        widened, granted, notes = self._work_out(wanted, by)
        if not granted:
            return notes
        self._backend.check_grant(widened, granted)
        table = compile_rules(widened.rules, widened.mounts)
        self._log(widened.rules, granted, by)
        notes += (f"granted: {action} {path}" for action, path in granted)
        self.sandbox = widened
        # The observer first, so that it knows each rule that an event can name.
        self._recorder.translator.use_rules(widened.rules)
        self._recorder.registration.set_rules(table)
        gaps = self._backend.apply_grant(widened, granted, self._init_pid)
        self._recorder.note_gaps(gaps)
        self.info = self.info._replace(policy=widened.rules.policy, held=self._backend.held)
        self._publish()
        if failed := [gap.text for gap in gaps if gap.code == GRANT_FAILED]:
            raise FumehoodError(
                "; ".join(failed), "Any other grant holds. Give this rule to a new `fumehood run`."
            )
        return [*notes, *(gap.text for gap in gaps)]

    def _work_out(
        self, wanted: Mapping[str, Sequence[str]], by: str
    ) -> tuple[SandboxContext, list[tuple[Action, str]], list[str]]:
        """The sandbox as it would be, what would be new in it, and a note on each path that would not."""
        rules, notes = self.sandbox.rules, []
        granted: list[tuple[Action, str]] = []
        with file_rights_of(self.sandbox.owner):
            for field, (_, action) in GRANTABLE.items():
                for spelling in wanted.get(field, ()):
                    if result := _widened(rules, field, str(spelling), by):
                        rules = Rules(result[0], after=rules)
                        granted.append((action, result[1]))
                    else:
                        notes.append(f"{action} {spelling} is allowed already")
            # What a denied symlink leads to may have been safe only because nothing could write there.
            matches = find_matches(rules)
            rules = Rules(with_link_targets(rules, matches)[0], after=rules)
        if len(rules.all) > 5 * MAX_RULES:
            raise FumehoodError("the session has too many rules", "Start another.")
        return self.sandbox._replace(rules=rules, matches=matches), granted, notes

    def _log(self, rules: Rules, granted: list[tuple[Action, str]], by: str) -> None:
        self._recorder.catch_up()
        time = now()
        events: list[Grant] = [
            {
                "kind": "grant",
                "time": time,
                "granted_by": by,
                "action": action,
                "path": path,
                "rule": rules.decide(action, path).name,
            }
            for action, path in granted
        ]
        if not self._recorder.log.add_all_or_none(events):
            raise FumehoodError("the grant cannot be recorded, so it was not made", NO_ROOM)
