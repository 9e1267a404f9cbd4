"""Widens a live session. A grant is an allow like any other, so it lifts no deny."""

from __future__ import annotations

import stat
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from fumehood.base.errors import FumehoodError
from fumehood.base.files import real_path
from fumehood.base.gaps import Gap
from fumehood.base.times import now
from fumehood.enforce.backend import GRANT_FAILED
from fumehood.enforce.resolve.glob_walk import Matches, find_matches
from fumehood.enforce.resolve.link_targets import links_on, with_link_targets
from fumehood.enforce.resolve.resolver import check_links
from fumehood.observer.live.disk import HostDisk
from fumehood.observer.live.recorder import Recorder
from fumehood.observer.log.capped import NO_ROOM
from fumehood.policy.model import DOCKER_PORTS, GRANT, MAX_RULES, Policy
from fumehood.policy.program_names import with_name
from fumehood.policy.rules import Action, Rank, Rule, Rules
from fumehood.policy.table import GRANTABLE
from fumehood.session.monitor_link import MonitorLink
from fumehood.state.policy_info import SessionPolicyInfo

if TYPE_CHECKING:
    from fumehood.enforce.resolve.host_lock import HostLock
    from fumehood.observer.events import Grant
    from fumehood.protocol.verbs import Enforced, Widen


def _widened(rules: Rules, field: str, spelling: str, by: str) -> tuple[Policy, str] | None:
    """With the resolved path. None if the rules allow it already."""
    flag, action = GRANTABLE[field]
    if spelling.startswith("@") and action == "connect":
        path = spelling
    elif spelling.startswith("/") and "\0" not in spelling:
        check_links(spelling, rules)
        if not (path := real_path(spelling) or ""):
            raise FumehoodError(f"a link in {spelling} cannot be followed", "Name where it leads.")
    else:
        raise FumehoodError(f"{spelling} is no absolute path", "Give one.")
    is_socket = action == "connect" and path.startswith("/") and stat.S_ISSOCK(HostDisk().mode(path))
    if rules.view.host_path(path) != path and not is_socket:
        raise FumehoodError(
            f"the session cannot see {path}: its /tmp is its own",
            "Name a socket that is there now." if action == "connect" else "Use another place.",
        )
    rule, policy = rules.decide(action, path), rules.policy
    if rule.rank in (Rank.DENY, Rank.OWN):
        raise FumehoodError(f"no grant lifts {rule.name}, which covers {path}", f"Hint: {rule.hint(path)}.")
    if rule.allows:
        named = with_name(policy, path, spelling.rpartition("/")[2]) if action == "exec" else None
        return (named, path) if named else None
    fields = {field: (*getattr(policy, field), path)}
    if is_socket and policy.private_tmp:
        fields["socket_links"] = tuple(dict.fromkeys((*policy.socket_links, *links_on(spelling))))
    return policy._replace(**fields, sources={**policy.sources, f"{flag} {path}": GRANT + by}), path


def _lists_host(policy: Policy, spelling: str) -> bool:
    """For a limited network, whose supervisor has this module already."""
    from fumehood.policy.hosts import HostRules, parse_host

    return HostRules(policy).covers(parse_host(spelling))


def _with_host(rules: Rules, _: str, spelling: str, by: str) -> tuple[Policy, str] | None:
    """As `_widened`."""
    if not (policy := rules.policy).limits_network and not policy.private_net:
        return None
    from fumehood.policy.hosts import is_loopback, parse_host

    host = parse_host(spelling)
    if host.port in DOCKER_PORTS:
        raise FumehoodError(
            f"no grant opens {host}, which is Docker's port", "Start a session with --docker."
        )
    if policy.private_net and is_loopback(host.name) and not _lists_host(policy, spelling):
        raise FumehoodError(
            f"the session has a loopback of its own, so {host} cannot be granted",
            f"Give --host-port {host.port or 'PORT'} to a new `fumehood run`.",
        )
    if not policy.limits_network or _lists_host(policy, spelling):
        return None
    sources = {**policy.sources, f"only-host {host}": GRANT + by}
    return policy._replace(only_hosts=(*policy.only_hosts, str(host)), sources=sources), str(host)


def _is_path(target: str) -> bool:
    return target.startswith(("/", "@"))


class Enforcement:
    """What the back end has made of the rules. The observer holds the dicts, so they grow in place."""

    def __init__(self, told: Enforced) -> None:
        self.masks: dict[str, str] = {}
        self.rename_guards: dict[str, Rule] = {}
        self.update(told)

    def update(self, told: Enforced) -> None:
        self.held = Policy.from_json(told["held"])
        self.masks.update(told["masks"])
        for path, fields in told["rename_guards"].items():
            rule = Rule._make(fields)
            self.rename_guards[path] = rule._replace(rank=Rank(rule.rank), glob=tuple(map(tuple, rule.glob)))


class LivePolicy:
    """The rules in force. A grant replaces them, and hands the new ones to each part that needs them."""

    def __init__(
        self,
        rules: Rules,
        info: SessionPolicyInfo,
        enforcement: Enforcement,
        lock: HostLock | None,
        recorder: Recorder,
        monitor: MonitorLink,
    ) -> None:
        self.rules, self.info = rules, info
        self._enforcement, self._lock, self._recorder, self._monitor = enforcement, lock, recorder, monitor

    def grant(self, wanted: Mapping[str, Sequence[str]], by: str) -> list[str]:
        """All of them or none. Returns lines for whoever asked."""
        if self.rules.policy.audit:
            raise FumehoodError(
                "that session is audited, so nothing is refused", "There is nothing to grant."
            )
        rules, matches, granted, notes = self._work_out(wanted, by)
        if not granted:
            return notes
        request: Widen = {
            "kind": "try-grant",
            "policy": rules.policy.to_json(),
            "matches": matches.by_name(),
            "unsearched": list(matches.unsearched),
            "granted": [each for each in granted if _is_path(each[1])],
        }
        self._monitor.ask(request)
        self._log(rules, granted, by)
        notes += (f"granted: {action} {path}" for action, path in granted)
        self.rules = rules
        # The observer first, so that it knows each rule that an event can name.
        # Events wait in the ring until the answer has brought the new masks.
        self._recorder.translator.use_rules(rules)
        told = cast("Enforced", self._monitor.ask({**request, "kind": "grant"}, keeps_up=False))
        self._enforcement.update(told)
        self._recorder.note_gaps(gaps := [Gap(*gap) for gap in told["gaps"]])
        self.info = self.info._replace(policy=rules.policy, held=self._enforcement.held)
        if failed := [gap.text for gap in gaps if gap.code == GRANT_FAILED]:
            raise FumehoodError(
                "; ".join(failed), "Any other grant holds. Give this rule to a new `fumehood run`."
            )
        return [*notes, *(gap.text for gap in gaps)]

    def lists_host(self, spelling: str) -> bool:
        return _lists_host(self.rules.policy, spelling)

    def _work_out(
        self, wanted: Mapping[str, Sequence[str]], by: str
    ) -> tuple[Rules, Matches, list[tuple[Action, str]], list[str]]:
        """The rules as they would be, what would be new in them, and a note on each path that would not."""
        rules, notes = self.rules, []
        granted: list[tuple[Action, str]] = []
        for field, (_, action) in GRANTABLE.items():
            widen = _with_host if field == "only_hosts" else _widened
            for spelling in wanted.get(field, ()):
                if result := widen(rules, field, str(spelling), by):
                    rules = Rules(result[0])
                    granted.append((action, result[1]))
                else:
                    notes.append(f"{action} {spelling} is allowed already")
        # What a denied symlink leads to may have been safe only because nothing could write there.
        matches = find_matches(rules)
        policy = with_link_targets(rules, matches)[0]
        if self._lock:
            bound, matches, _ = self._lock.bind(policy, matches)
            policy = bound.policy
        # In one step, as the monitor does it, so that both number the rules alike.
        rules = Rules(policy, after=self.rules)
        if len(rules.all) + len(policy.only_hosts) > 5 * MAX_RULES:
            raise FumehoodError("the session has too many rules", "Start another.")
        return rules, matches, granted, notes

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
                "rule": rules.decide(action, path).name
                if _is_path(path)
                else f"only-host {path}, {GRANT}{by}",
            }
            for action, path in granted
        ]
        if not self._recorder.log.add_all_or_none(events):
            raise FumehoodError("the grant cannot be recorded, so it was not made", NO_ROOM)
