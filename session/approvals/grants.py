"""Widens a live session. A grant is an allow like any other, so it lifts no deny."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from fumehood.base.errors import FumehoodError
from fumehood.base.text import Json
from fumehood.base.times import now
from fumehood.enforce.backend import GRANT_FAILED
from fumehood.enforce.resolve.glob_walk import find_matches
from fumehood.enforce.resolve.link_targets import with_link_targets
from fumehood.enforce.resolve.resolver import check_links
from fumehood.enforce.tables.rule_table import compile_rules
from fumehood.linux.identity import file_rights_of
from fumehood.observer.log.capped import NO_ROOM
from fumehood.policy.model import GRANT, MAX_RULES, Policy
from fumehood.policy.rules import Action, Rank, Rules
from fumehood.policy.table import GRANTABLE

if TYPE_CHECKING:
    from fumehood.observer.events import Grant
    from fumehood.session.supervisor.start import Session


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
    fields: Json = {field: (*getattr(policy, field), path)}
    return policy._replace(**fields, sources={**policy.sources, f"{flag} {path}": GRANT + by}), path


def grant(session: Session, wanted: Json, by: str) -> list[str]:
    """All of them or none. Returns lines for whoever asked."""
    sandbox, notes = session.plan.sandbox, []
    if sandbox.rules.policy.audit:
        raise FumehoodError("that session is audited, so nothing is refused", "There is nothing to grant.")
    rules = sandbox.rules
    granted: list[tuple[Action, str]] = []
    with file_rights_of(sandbox.owner):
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
    if not granted:
        return notes
    widened = sandbox._replace(rules=rules, matches=matches)
    session.backend.check_grant(widened, granted)
    table = compile_rules(rules, sandbox.mounts)
    session.recorder.catch_up()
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
    if not session.recorder.log.add_all_or_none(events):
        raise FumehoodError("the grant cannot be recorded, so it was not made", NO_ROOM)
    notes += (f"granted: {action} {path}" for action, path in granted)
    session.adopt(rules, table)
    gaps = session.backend.apply_grant(widened, granted, session.init_pid)
    session.recorder.note_gaps(gaps)
    session.brief()
    if failed := [gap.text for gap in gaps if gap.code == GRANT_FAILED]:
        raise FumehoodError(
            "; ".join(failed), "Any other grant holds. Give this rule to a new `fumehood run`."
        )
    return [*notes, *(gap.text for gap in gaps)]
