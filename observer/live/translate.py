"""Turns the ring's records into the effect log's events. Both back ends pass through here."""

from __future__ import annotations

import os
import stat
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from fumehood.base.files import is_same_file
from fumehood.base.status import exit_code
from fumehood.base.times import timestamp
from fumehood.observer.live import denials
from fumehood.observer.live.containers import NOWHERE, Containers, layer_event
from fumehood.observer.live.core_dumps import CoreDumps
from fumehood.observer.live.denials import Denial
from fumehood.observer.live.fast_path import FastPath, repeat_key
from fumehood.observer.live.network import NetworkEvents
from fumehood.observer.live.path_resolver import PathResolver
from fumehood.observer.live.reads import Reads
from fumehood.observer.live.refusals import Refusals
from fumehood.observer.live.ring_event import (
    FILE_KINDS,
    RingEvent,
    add_flags,
    file_event,
    parse_ring_event,
)
from fumehood.observer.log.redact import redact
from fumehood.observer.log.writer import open_lines
from fumehood.observer.receipt.touched import Touched
from fumehood.policy import program_names
from fumehood.policy.followed import FollowedRules
from fumehood.policy.hints import Hints
from fumehood.policy.model import Scratch
from fumehood.policy.rules import Rank, Rule, Rules
from fumehood.policy.secrets import Secrets
from fumehood.probes import layout
from fumehood.probes.ring import FRAME_BYTES

if TYPE_CHECKING:
    from fumehood.observer.events import Connect, ConnectResult, Counted, Deny, Event, Exec, FileEvent, Layer


_FOLDED_KINDS = (
    layout.KIND_CONNECT_IP,
    layout.KIND_CONNECT_RESULT,
    layout.KIND_CONNECT_UNIX,
    layout.KIND_DENIED,
    layout.KIND_FAILED,
)
_DETAILED = layout.FLAG_WAS_KNOWN | layout.FLAG_EXCHANGE | layout.FLAG_SHARED
# Where it is closed, a lookup tries it and goes on to DNS. Nothing was withheld.
_RESOLVED = "/run/systemd/resolve/io.systemd.Resolve"
_LAYER_SYMLINK = (
    "a change by way of a symlink in a container's layer is listed in that layer, as it was spelt, "
    "even if the link leads to a bind mount"
)
_NO_RULE = "none: changed through a descriptor that was handed in"


class Translator:
    """Looks at the disk, so it needs the file rights of the session's owner."""

    def __init__(
        self,
        rules: Rules,
        paths: PathResolver,
        rename_guards: Mapping[str, Rule],
        secrets: Secrets,
        hints: Hints | None = None,
    ) -> None:
        self._paths, self._rename_guards = paths, rename_guards
        self.hints = hints or Hints(rules.policy, denials.OwnersDisk(), {})
        self.network = NetworkEvents(rules.policy)
        self.containers = Containers(rules.policy, paths)
        self.use_rules(rules)
        self._commands = None
        if rules.policy.audit and (rules.policy.deny_commands or rules.policy.ask_commands):
            from fumehood.policy.commands import CommandRules

            self._commands = CommandRules(rules.policy)
        self._last_commands: dict[str, tuple[int, tuple[str, ...]]] = {}
        scratch = Scratch(rules.policy.scratch or "")
        self._own_sockets = (scratch.agent_socket, scratch.docker_socket)
        self._core_dumps = CoreDumps()
        self._missed: set[Rule] = set()
        self._has_told_of_symlink = False
        self._pending: dict[int, FileEvent | Layer] = {}
        self._events: list[Event | str] = []
        self.touched = Touched()
        self.reads = Reads(rules.policy, secrets, paths, self.touched)
        self.fast_path = FastPath(
            paths.path, self._rule_name, self.touched, self.reads, is_audited=rules.policy.audit
        )
        self.last_exec = 0
        self._boot_time = 0
        self._handlers: dict[int, Callable[[RingEvent], Counted | None]] = {
            **dict.fromkeys(FILE_KINDS, self._file),
            layout.KIND_READ: self._read,
            layout.KIND_EXEC: self._exec,
            layout.KIND_EXIT: self._exit,
            layout.KIND_OUTCOME: self._outcome,
            layout.KIND_LISTEN: self._listen,
            layout.KIND_CONNECT_IP: self._connect_ip,
            layout.KIND_CONNECT_RESULT: self._connect_result,
            layout.KIND_STEERED: self._steered,
            layout.KIND_DNS_ANSWER: self._dns_answer,
            layout.KIND_CORE_DUMP: self._core_dump,
            layout.KIND_CONNECT_UNIX: self._connect_unix,
            layout.KIND_DENIED: self._deny,
            layout.KIND_FAILED: self._deny,
            layout.KIND_CGROUP: self.containers.note_cgroup,
            layout.KIND_ENTRY: self.containers.note_entry,
            layout.KIND_UNSEEN: self._unseen,
        }
        self.unnamed = 0  # changes to files that have no path on the host, or too long a one
        self.refused_to_init: set[str] = set()

    def use_rules(self, rules: Rules) -> None:
        """Again after each grant."""
        self.rules = self._paths.rules = rules
        self.network.use_policy(rules.policy)
        self._followed = FollowedRules(rules) if rules.policy.follows_cgroups else rules
        self._refusals = Refusals(
            rules, self._followed, self._rename_guards, self._paths, self.network, self.hints
        )
        self._rule_names = ["", *map(self.authority, self.rules.all)]

    def _rule_name(self, verdict: int) -> str:
        """Empty for a followed process's file that no rule speaks of, and that may not be the host's."""
        if verdict & layout.VERDICT_FOLLOWED and (number := verdict & layout.VERDICT_RULE):
            rule = self._followed.all[number - 1]
            return "" if rule.rank == Rank.FALLBACK else self.authority(rule)
        return self._rule_names[verdict & layout.VERDICT_RULE]

    def rule_for(self, path: str) -> str:
        """For a change that has no event of its own."""
        rules = self._followed if self.rules.policy.attached else self.rules
        return self.authority(rules.decide("write", path))

    def authority(self, rule: Rule) -> str:
        """What a change is put down to."""
        if rule.allows:
            return rule.name
        if self.rules.policy.audit and rule.rank != Rank.OWN:
            return f"audit: against {rule.name}"
        return f"none: against {rule.name}" if rule.is_explicit_deny else _NO_RULE

    def translate(self, batch: bytes) -> tuple[list[Event | str], int]:
        """The events, and how many bytes they took. File events are already lines, and in `touched`."""
        self._boot_time = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        events = self._events = []
        self.fast_path.repeats.clear()
        offset = 0
        while True:
            offset = self.fast_path.take(batch, offset, self._boot_time, events.append)
            length = int.from_bytes(batch[offset : offset + 4], "little")
            start, following = offset + FRAME_BYTES, offset + (FRAME_BYTES + length + 7 & -8)
            # So too if it is unfinished, which is the length's top bit.
            if following > len(batch):
                return events, offset
            record = parse_ring_event(batch[start : start + length])
            if record.flags & layout.FLAG_FROM_INIT:
                self._note_canary(record)
            elif record.kind == layout.KIND_CONNECT_IP and record.was:
                self.network.note_caller(record)
            else:
                event = self._handlers[record.kind](record)
                if record.kind in _FOLDED_KINDS:
                    self.fast_path.repeats[repeat_key(record.actor, batch, offset, length)] = event
            offset = following

    def _note_canary(self, record: RingEvent) -> None:
        is_refusal = record.kind in (layout.KIND_DENIED, layout.KIND_FAILED)
        if is_refusal and (denial := self._refusals.of_canary(record)):
            self.refused_to_init.add(denial.target)

    def _time(self, record: RingEvent) -> str:
        return timestamp(self._boot_time + record.time)

    def _add_gap(self, record: RingEvent, code: str, text: str) -> None:
        self._events.append({"kind": "gap", "time": self._time(record), "code": code, "text": text})

    def _add_denial(self, record: RingEvent, by: int, denial: Denial) -> Deny:
        self._events.append(event := denial.event(self._time(record), by))
        return event

    def _add_file_event(self, event: FileEvent) -> None:
        if event["kind"] == "rename" or event["kind"] == "link":
            self._events += filter(None, [self.reads.of_new_name(event)])
        self.touched.add(event)
        self._events += open_lines([event])
        if self.fast_path.watch:
            self.fast_path.watch(event["path"], event["by"])

    def _exec(self, record: RingEvent) -> None:
        self.last_exec = max(self.last_exec, record.actor)
        argv = os.fsdecode(record.arguments.removesuffix(b"\0")).split("\0")
        event: Exec = {
            "kind": "exec",
            "time": self._time(record),
            "id": record.actor,
            "parent": record.number or None,
            "pid": record.pid,
            "argv": redact(argv, is_cut=bool(record.flags & layout.FLAG_ARGV_CUT)),
            "exe": self._paths.label(record.first),
            "cwd": self._paths.label(record.second),
        }
        self._events.append(self._note_exec(event, argv, record.was))
        if record.flags & layout.FLAG_ARGV_CUT:
            event["argv_cut"] = True
        if self.rules.policy.audit and not record.was:
            self._audit_exec(record, event["exe"], argv)

    def _note_exec(self, event: Exec, argv: list[str], followed_cgroup: int) -> Exec:
        if followed_cgroup:
            self.containers.complete(event, followed_cgroup, argv)
        self.reads.note_exec(event["id"], event["parent"] or 0, event["exe"], argv, event["cwd"])
        self.hints.note_exec(event["id"], event["exe"], event["argv"], event["cwd"])
        return event

    def found(self, event: Exec, cgroup_id: int, exe: bytes, cwd: bytes) -> Exec:
        """Completes the event of a process that ran before the session was attached."""
        argv = event["argv"]
        event["argv"] = redact(argv)
        event["exe"], event["cwd"] = self._paths.label(exe), self._paths.label(cwd)
        return self._note_exec(event, argv, cgroup_id)

    def _unseen(self, record: RingEvent) -> None:
        means = ("io_uring or asynchronous I/O", "32-bit system calls")[record.detail]
        text = (
            f"{self.reads.program_of(record.actor)} uses {means}, and what it does that way is not recorded"
        )
        self._add_gap(record, "unseen-calls", text)

    def _audit_exec(self, record: RingEvent, program: str, argv: list[str]) -> None:
        """With no gate, the rules that the gate holds are judged afterwards."""
        policy = self.rules.policy
        names = {os.path.basename(each) for each in (program, *argv[:1])}
        match = self._commands.match(names, argv) if self._commands else None
        # `env` and the interpreter that it starts are one command.
        if match and self._last_commands.get(match.rule) != (record.pid, match.words):
            self._last_commands[match.rule] = record.pid, match.words
            denial = denials.refused_command(match, argv)._replace(enforced=False)
            self._add_denial(record, record.number, denial)
        if policy.has_exec_names and self.rules.allows("exec", program):
            same = [each for each in program_names.held_files(policy) if is_same_file(each, program)]
            if refusal := program_names.judge(policy, program, program, argv, same):
                self._add_denial(record, record.number, Denial("exec", *refusal, enforced=False))
        if policy.max_execs and record.actor > policy.max_execs:
            self._add_denial(record, record.number, denials.too_many_execs(policy, program))

    def _exit(self, record: RingEvent) -> None:
        code = exit_code(record.number)
        self._events.append(
            {"kind": "exit", "time": self._time(record), "id": record.actor, "exit_code": code}
        )

    def _file(self, record: RingEvent) -> None:
        flags, rule = record.flags, self._rule_name(record.verdict)
        is_followed = record.verdict & layout.VERDICT_FOLLOWED
        if is_followed and (not rule or self._paths.in_layer(record.first)) and self._layer(record):
            return
        path = self._paths.flagged_path(record.first, flags)
        old_path = self._paths.flagged_path(record.second, flags) if record.second else ""
        if path is None or old_path is None or flags & layout.FLAG_PATH_CUT:
            self.unnamed += 1
            return
        if record.kind == layout.KIND_OPEN and record.detail == stat.S_IFIFO:
            self._add_gap(record, "fifo-reached", f"the session opened the FIFO {path}, which no rule allows")
            return
        if flags & layout.FLAG_UNRESOLVED or not (rule and record.verdict & layout.VERDICT_RECORD):
            decided = self._refusals.rules_of(record.verdict).decide("write", path)
            if not decided.is_recorded and (decided.allows or path.startswith(("/proc/", "/dev/"))):
                return
            rule = self.authority(decided)
            self._note_miss(decided, path, record)
        if old_path and (flags & layout.FLAG_GUARDED or self.rules.policy.audit):
            self._check_source(old_path, record)
        event = file_event(record, self._time(record), path, rule, old_path)
        if flags & _DETAILED:
            add_flags(event, record)
        if flags & layout.FLAG_PENDING:
            self._pending[record.thread] = event
        else:
            self._add_file_event(event)

    def _layer(self, record: RingEvent) -> bool:
        """False if the file is the host's."""
        if (place := self.containers.place_of(record.first, record.actor)) in (None, NOWHERE):
            return place is NOWHERE
        source = self.containers.place_of(record.second, record.actor) if record.second else NOWHERE
        if not place or not source or (record.second and source[1:] != place[1:]):
            return False
        if record.flags & layout.FLAG_UNRESOLVED and not self._has_told_of_symlink:
            self._has_told_of_symlink = True
            self._add_gap(record, "layer-symlink", _LAYER_SYMLINK)
        event = file_event(record, self._time(record), place.path, "", source.path)
        add_flags(event, record)
        if (layer := layer_event(event, place)) and record.flags & layout.FLAG_PENDING:
            self._pending[record.thread] = layer
        elif layer:
            self._events.append(layer)
        return True

    def _read(self, record: RingEvent) -> None:
        time, actor = self._time(record), record.actor
        may_be_secret = record.detail == layout.INTEREST_SECRET
        if may_be_secret and (secret := self.reads.of_secret(time, actor, record.first)):
            self._events.append(secret)
            if not self.rules.policy.attached:
                self._note_miss(self.rules.decide("read", secret["path"]), secret["path"], record)
        elif record.flags & layout.FLAG_PATH_CUT:
            self.unnamed += 1
        elif path := self.reads.plain_path(record.first):
            self._events += open_lines([{"kind": "read", "time": time, "by": actor, "path": path}])

    def _core_dump(self, record: RingEvent) -> None:
        if self._paths.in_layer(record.first):
            return
        folder = self._paths.label(record.first)
        path = self._core_dumps.find(folder, self._boot_time + record.time)
        if path and (
            (rule := self._refusals.rules_of(record.verdict).decide("write", path)).is_recorded
            or not rule.allows
        ):
            authority = self.authority(rule)
            self.touched.may_replace(path, record.actor, authority)
            made = record._replace(kind=layout.KIND_CREATE, detail=0)
            self._add_file_event(file_event(made, self._time(record), path, authority, ""))

    def _note_miss(self, rule: Rule, path: str, record: RingEvent) -> None:
        is_lifted = self.rules.policy.audit and rule.rank != Rank.OWN
        if rule.is_explicit_deny and not is_lifted and rule not in self._missed:
            self._missed.add(rule)
            self._add_gap(record, "deny-missed", f"{rule.name} did not hold for {path}")

    def _check_source(self, path: str, record: RingEvent) -> None:
        """Of a rename or a link that went through."""
        rules = self._refusals.rules_of(record.verdict)
        self._note_miss(rules.rename_guards.get(path) or rules.decide("write", path), path, record)
        if (
            self.rules.policy.audit
            and path in self.rules.rename_guards
            and (denial := self._refusals.audited.of_rename_guard(path))
        ):
            self._add_denial(record, record.actor, denial._replace(enforced=False))

    def _outcome(self, record: RingEvent) -> None:
        event = self._pending.pop(record.thread, None)
        if not event or record.number:
            return
        if event["kind"] == "layer":
            self._events.append(event)
        else:
            add_flags(event, record)
            self._add_file_event(event)

    def _listen(self, record: RingEvent) -> None:
        self._events.append(self.network.listen(record, self._time(record)))

    def _connect_ip(self, record: RingEvent) -> Connect:
        self._events.append(event := self.network.connect(record, self._time(record)))
        return event

    def _connect_result(self, record: RingEvent) -> ConnectResult:
        self._events.append(event := self.network.connect_result(record, self._time(record)))
        return event

    def _steered(self, record: RingEvent) -> None:
        if denial := self.network.steered(record):
            self._add_denial(record, record.actor, denial)

    def _dns_answer(self, record: RingEvent) -> None:
        self._events += filter(None, [self.network.lookup(record, self._time(record))])
        # The next connect to the same address may be for another name.
        self.fast_path.repeats.clear()

    def _connect_unix(self, record: RingEvent) -> Connect | None:
        target = self._paths.flagged_path(record.first, record.flags) or self._paths.label(record.first)
        # The supervisor logs each such call itself.
        if target in self._own_sockets:
            return None
        is_foreign = record.flags & layout.FLAG_WAS_KNOWN and not record.was
        if is_foreign and not (
            self.rules.policy.audit or self._refusals.rules_of(record.verdict).allows("connect", target)
        ):
            text = f"the session reached {target}, which no rule allows"
            self._add_gap(record, "socket-reached", text)
        event: Connect = {
            "kind": "connect",
            "time": self._time(record),
            "by": record.actor,
            "target": target,
            "protocol": "unix",
            "count": 1,
        }
        self._events.append(event)
        return event

    def _deny(self, record: RingEvent) -> Deny | None:
        denial = self._refusals.of_program(record)
        if not denial or (denial.target == _RESOLVED and denial.rule.startswith("default:")):
            return None
        return self._add_denial(record, record.actor, denial)
