"""Reads a denial out of a ring's record of something refused, failed or let through by --audit."""

import os
from collections.abc import Mapping

from fumehood.observer.live import denials
from fumehood.observer.live.denials import Denial, Denials
from fumehood.observer.live.network import NetworkEvents
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.ring_event import RingEvent
from fumehood.policy.hints import Hints
from fumehood.policy.rules import ACTIONS, HIDE_HOME, Rule, Rules
from fumehood.probes import layout


class Refusals:
    def __init__(
        self,
        rules: Rules,
        followed: Rules,
        rename_guards: Mapping[str, Rule],
        paths: PathResolver,
        network: NetworkEvents,
        hints: Hints,
    ) -> None:
        self._rules, self._followed, self._paths, self._network = rules, followed, paths, network
        self._enforced = Denials(rules.enforced, rename_guards, hints)
        self.audited = Denials(rules, {}, hints)
        # Nobody reads a hint for these, and the first takes a tenth of a start to work out.
        self._canarys = Denials(rules.enforced, rename_guards, None)

    def rules_of(self, verdict: int) -> Rules:
        return self._followed if verdict & layout.VERDICT_FOLLOWED else self._rules

    def of_program(self, record: RingEvent) -> Denial | None:
        return self._denial(record, self._enforced)

    def of_canary(self, record: RingEvent) -> Denial | None:
        return self._denial(record, self._canarys)

    def _refused_path(self, subject: bytes, flags: int) -> str:
        is_resolved = not flags & layout.FLAG_UNRESOLVED
        path = self._paths.denied_path(subject) if is_resolved else self._paths.flagged_path(subject, flags)
        if not is_resolved and self._rules.policy.hide_home and path and self._rules.allows("read", path):
            # The way there may lead through a symlink that is hidden itself, as a venv's python is.
            spelt = os.path.normpath(self._paths.path(subject) or path)
            path = spelt if self._rules.decide("read", spelt).name == HIDE_HOME else path
        return path or self._paths.label(subject)

    def _rule_in(self, verdict: int, path: str) -> Rule:
        """The table knows that a glob matches, but may name another that ends alike."""
        rules = self.rules_of(verdict)
        rule = rules.all[(verdict & layout.VERDICT_RULE) - 1]
        return decided if rule.glob and (decided := rules.decide(rule.action, path)).glob else rule

    def _would_be_denial(self, record: RingEvent, paths: list[str]) -> Denial | None:
        path, write = paths[-1], denials.audited_write_of(record.flags, paths)
        # An open asks before it knows whether the file is new, and is told of again once it does.
        if record.flags & (layout.FLAG_MAY_CREATE | layout.FLAG_FROM_INIT):
            return None
        if record.kind == layout.KIND_FAILED:
            return self.audited.of_failure("exec", 0, 0, [path])
        if record.flags & layout.FLAG_UNRESOLVED:
            rule = self._rules.decide(ACTIONS[record.detail], path)
        else:
            rule = self._rule_in(record.verdict, path)
        is_allowed = rule.allows or (rule.name == HIDE_HOME and path in self._rules.listable)
        return None if is_allowed else self.audited.by_rule(rule, path, write, record.actor)

    def _denial(self, record: RingEvent, explained: Denials) -> Denial | None:
        is_audited = bool(record.verdict & layout.VERDICT_AUDIT)
        if record.detail == layout.ACTION_CONNECT_IP:
            return self._network.denial(record)
        if record.detail == layout.ACTION_PROTOCOL:
            return denials.other_protocol(record.number)
        if record.detail >= len(ACTIONS):
            return denials.outside_process(record.detail, record.number)
        subjects = filter(None, (record.second, record.first))
        paths = [self._refused_path(subject, record.flags) for subject in subjects]
        if denials.is_optional_link(record.flags, paths) and not self._rules.allows("write", paths[0]):
            return None
        if is_audited:
            denial = self._would_be_denial(record, paths)
            return denial and denial._replace(enforced=False)
        if record.kind == layout.KIND_FAILED:
            return explained.of_failure(
                ACTIONS[record.detail], record.number, record.flags, paths, record.actor
            )
        if record.flags & layout.FLAG_MAY_CREATE and os.path.lexists(paths[-1]):
            return None
        if record.flags & layout.FLAG_GUARDED and (denial := explained.of_shedding(paths)):
            return denial
        number = record.verdict & layout.VERDICT_RULE
        if number and not record.verdict & layout.VERDICT_ALLOW:
            write = denials.write_of(record.flags, paths)
            return explained.by_rule(self._rule_in(record.verdict, paths[-1]), paths[-1], write, record.actor)
        if number:
            return denials.device(paths[-1])
        return Denial(
            ACTIONS[record.detail], paths[-1], "no decision could be reached", "use a shallower path"
        )
