"""What another policy would have made of a record's events, each judged as it was recorded."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fumehood.base.times import seconds_since_epoch, timestamp
from fumehood.observer.events import (
    Connect,
    Create,
    Deny,
    End,
    Exec,
    Fetch,
    FileEvent,
    Link,
    Map,
    Open,
    Rename,
    Write,
)
from fumehood.observer.log.validation import UnknownEvent
from fumehood.observer.replay.events import Recent, Replay, ReplayEvent
from fumehood.observer.replay.host import RecordedHost, recorded_policy
from fumehood.observer.replay.judge import PathTooLongError, QuickJudge, Verdict, check_length
from fumehood.observer.replay.network import NetworkJudge
from fumehood.observer.replay.reads import unjudged_reads
from fumehood.policy import program_names
from fumehood.policy.commands import MAX_LENGTH, CommandRules
from fumehood.policy.followed import APPROVED_MOUNT
from fumehood.policy.hints import Disk, Hints
from fumehood.policy.hints import Write as WriteKind
from fumehood.policy.model import COMMAND_LINE, RuleSource
from fumehood.policy.rules import ACTIONS, Action, Rank, Rule, Rules, lifting_hint

__all__ = ["Verdict", "WhatIf"]

_INTERPRETER = re.compile(
    r"(?:env|busybox|(?:a|ba|da|fi|k|z)?sh|[gm]?awk|node(?:js)?|perl|php|python|ruby)[.\d]*"
)
_HANDED_IN = "none: changed through a descriptor"
_COMMAND_RULES = ("deny-command ", "ask-command ")
_DEVICES = "default: no devices"
_WRITES: dict[str | None, WriteKind] = {None: "change", "file": "file", "folder": "folder"}


class _DiskAtTheStart(Disk):
    """Under another policy, what the session made might never have been there."""

    def __init__(self) -> None:
        self.made = Recent[str]()  # each one's type, by its path's hash

    def has(self, path: str) -> bool:
        return self.made.get(hash(path)) is None


def _words(line: str) -> list[str]:
    """A line that was cut may end within a quote."""
    for closing in ("", "'"):
        with suppress(ValueError):
            return shlex.split(line + closing)
    return []


class WhatIf:
    def __init__(self, replay: Replay, rule_sources: Sequence[RuleSource]) -> None:
        self._recorded = recorded_policy(replay)
        self._recorded_rules = Rules(self._recorded)
        self.host = RecordedHost(rule_sources, self._recorded._replace(only_hosts=()))
        self._policy = self.host.rules.policy
        self._refusing = {rule.name for rule in self.host.rules.all if not rule.allows}
        self._rule = QuickJudge(self.host.rules).judge
        self._commands = CommandRules(self._policy)
        self._network = NetworkJudge(
            self._policy,
            self._recorded,
            replay.header["host"],
            knows_names=replay.header.get("has_names", False),
        )
        self._has_bad_start = False
        self._deadline = self._find_deadline(replay.header["started_at"])
        self._types = Recent[str]()  # of the paths that the session made or opened, by their hash
        self._execs = 0  # that it would have let run
        self._is_past_limit = False
        self._last_gap = ""
        self._reads = replay.header.get("reads", "none")
        self._disk = _DiskAtTheStart()
        self._hints = Hints(self._policy, self._disk, {}, replay.header["command"])

    def _refusal(self, rule: Rule, path: str, write: WriteKind = "change", by: int = 0) -> Verdict:
        hint = self._hints.of_replacing(path) if rule.allows else self._hints.of(rule, path, write, by)
        return Verdict("refuse", rule.name, hint)

    def _learn(self, exe: str, called: str = "") -> None:
        check_length(exe)
        if self.host.learn(exe, called):
            self._rule = QuickJudge(self.host.rules).judge

    def _find_deadline(self, started_at: str) -> str | None:
        """None if the recorded session's own limit came first. Times sort as text."""
        timeout, recorded = self._policy.timeout, self._recorded.timeout
        if timeout is None or (recorded is not None and recorded <= timeout):
            return None
        try:
            return timestamp(round((seconds_since_epoch(started_at) + timeout) * 1e9))
        except (ValueError, OverflowError, OSError):
            self._has_bad_start = True
            return None

    def verdict(self, event: ReplayEvent) -> Verdict | None:
        """None for what was allowed and would be again. Give it every event, in order."""
        if isinstance(event, UnknownEvent):
            return None
        try:
            match event["kind"]:
                case "create" | "open":
                    verdict = self._open(event)
                case "write" | "map":
                    verdict = self._write(event)
                case "attr" | "delete":
                    verdict = self._change(event)
                case "rename" | "link":
                    verdict = self._move(event)
                case "read":
                    verdict = self._read(event["path"])
                case "secret_read":
                    verdict = self._read(event["path"]) or self._secret(event["named_as"])
                case "exec":
                    verdict = self._exec(event)
                case "exit" | "command_end":
                    verdict = None
                case "connect":
                    verdict = self._connect(event)
                case "deny":
                    verdict = self._deny(event)
                case "fetch":
                    verdict = self._fetch(event)
                case "lookup":
                    verdict = self._network.lookup(event["name"])
                case "listen":
                    self._network.listen(event["port"])
                    verdict = None
                case "gap":
                    self._last_gap = event["text"] if event["code"] == "socket-reached" else ""
                    return None
                case "end":
                    return self._end(event)
                case _:
                    return None
        except PathTooLongError:
            return Verdict("maybe", "no decision", "the path is longer than any that is recorded")
        is_late = self._deadline and event["time"] > self._deadline
        if is_late and (verdict is None or verdict.would != "refuse"):
            happened = verdict is None or verdict.happened
            note = f"the session would have been ended at {self._deadline}"
            return Verdict("refuse", self._timeout_rule(), note, happened)
        return verdict

    def _timeout_rule(self) -> str:
        return f"timeout {self._policy.timeout:g}s" if self._policy.timeout else "no timeout"

    def _read(self, path: str) -> Verdict | None:
        return None if (rule := self._rule("read", path)).allows else self._refusal(rule, path)

    def _secret(self, named_as: str) -> Verdict | None:
        """The spelling tells what the path cannot: that a link, a variable or a key's content led there."""
        if source := next((each for each in self.host.rule_sources if named_as in each.deny_read), None):
            return Verdict("refuse", name := f"deny-read {named_as}", lifting_hint(name, source.source))
        return None

    def _change(self, event: FileEvent) -> Verdict | None:
        rule = self._rule("write", event["path"])
        if rule.allows or event["rule"].startswith(_HANDED_IN):
            return None
        if event["rule"] == APPROVED_MOUNT and not rule.is_explicit_deny:
            return None
        if event["kind"] == "create":
            self._disk.made.put(hash(event["path"]), event["type"])
        made = self._disk.made.get(hash(event["path"])) if event["kind"] != "delete" else "entry"
        return self._refusal(rule, event["path"], _WRITES.get(made, "entry"), event["by"])

    def _open(self, event: Create | Open) -> Verdict | None:
        path, kind = event["path"], event["type"] if event["kind"] == "create" else None
        self._types.put(hash(path), kind or "file")
        verdict = self._change(event)
        if not verdict and kind == "symlink" and (rule := self.host.rules.judge_link(path)):
            return self._refusal(rule, path)
        return verdict

    def _write(self, event: Write | Map) -> Verdict | None:
        verdict = self._change(event)
        if verdict and self._types.get(hash(event["path"])) is None:
            note = "no open is recorded, and a descriptor that is handed in is not judged"
            return Verdict("maybe", verdict.rule, note)
        return verdict

    def _move(self, event: Rename | Link) -> Verdict | None:
        old, new = event["old_path"], event["path"]
        kind = self._types.get(hash(old))
        self._types.put(hash(new), kind or "unknown")
        for path in (old, new):
            if not (rule := self._rule("write", path)).allows:
                return self._refusal(rule, path, "entry", event["by"])
        is_exchange = event["kind"] == "rename" and event.get("exchange")
        moves = ((old, new), (new, old)) if is_exchange else ((old, new),)
        for source, target in moves:
            # Under another name it would be free of these.
            for action in self._name_bound:
                rule = self._rule(action, source)
                if rule.is_explicit_deny and not self._rule(action, target).is_explicit_deny:
                    return self._refusal(rule, source)
        if event["kind"] == "link" or (kind == "file" and not is_exchange):
            return None
        for source, target in moves:
            if shed := self.host.rules.judge_move(source, target):
                if kind in ("folder", "symlink") or not self.host.rules.rename_guards.keys().isdisjoint(
                    (old, new)
                ):
                    return self._refusal(shed, source)
                return Verdict("maybe", shed.name, "if it is a folder or a symlink, which is not recorded")
        return None

    @property
    def _name_bound(self) -> Iterator[Action]:
        if self._policy.deny_exec:
            yield "exec"
        if self._policy.deny_sockets:
            yield "connect"

    def _program(self, exe: str, called: str = "") -> Verdict | None:
        self._learn(exe, called)
        return self._read(exe) if (rule := self._rule("exec", exe)).allows else self._refusal(rule, exe)

    def _by_name(self, exe: str, argv: Sequence[str]) -> Verdict | None:
        refusal = program_names.judge(self.host.rules.policy, exe, exe, argv)
        return refusal and Verdict("refuse", refusal.rule, refusal.hint)

    def _limit(self) -> Verdict | None:
        if (limit := self._policy.max_execs) is None or self._execs < limit:
            return None
        name, source = f"max-execs {limit}", self._policy.sources.get("max-execs", COMMAND_LINE)
        return Verdict("refuse", name, lifting_hint(name, source))

    def _denied_exec(self, event: Deny) -> Verdict:
        target, limit = event["target"], self._limit()
        # Under --audit the exec has an event of its own, which may have been counted already.
        if limit and not (event["enforced"] or self._is_past_limit or event["rule"] == limit.rule):
            limit = None
        if call := program_names.call_in(target):
            # The record does not say which hard links are one file, but the same deny would do the same.
            if event["rule"] in {rule.name for rule in self.host.rules.all if rule.is_explicit_deny}:
                return Verdict("refuse", event["rule"], event["hint"])
            target, name = call
            limit = self._program(target, name) or self._by_name(target, [name]) or limit
        return self._program(target) or limit or Verdict("allow", self._rule("exec", target).name, "")

    def _exec(self, event: Exec) -> Verdict | None:
        argv, exe = event["argv"], event["exe"]
        self._hints.note_exec(event["id"], exe, argv, event["cwd"])
        if "container" in event:
            return self._in_container(exe, argv)
        if verdict := self._program(exe, argv[0] if argv else "") or self._by_name(exe, argv):
            return verdict
        is_cut = bool(event.get("argv_cut"))
        command = self._command(exe, argv[:-1] if is_cut and argv[1:] else argv, is_whole=not is_cut)
        if command and command.would == "refuse":
            return command
        if verdict := self._limit():
            self._is_past_limit = True
            return verdict
        self._execs += 1
        if command:
            return command
        # For `#!INTERPRETER [OPTION]` the kernel puts those words before the script's path.
        if argv and argv[0].startswith("/") and _INTERPRETER.fullmatch(exe.rpartition("/")[2]):
            has_option = len(argv) > 2 and (argv[1].startswith("-") or exe.endswith("/env"))
            if len(argv) > 1 and argv[1] != "-c" and not (word := argv[1 + has_option]).startswith("-"):
                return self._script(posixpath.normpath(posixpath.join(event["cwd"], word)))
        return None

    def _in_container(self, exe: str, argv: Sequence[str]) -> Verdict | None:
        """Only a deny holds there. It knows a program by its file, or by either of its names."""
        check_length(exe)
        names = {posixpath.basename(each) for each in (exe, *argv[:1])}
        for source in self.host.rule_sources:
            for spelling in source.deny_exec:
                if posixpath.basename(spelling) in names:
                    return Verdict(
                        "refuse", name := f"deny-exec {spelling}", lifting_hint(name, source.source)
                    )
        return self._refusal(rule, exe) if (rule := self._rule("exec", exe)).rank == Rank.DENY else None

    def _command(self, exe: str, argv: Sequence[str], *, is_whole: bool) -> Verdict | None:
        if not self._policy.deny_commands and not self._policy.ask_commands:
            return None
        names = [path.rpartition("/")[2] for path in (exe, *argv[:1])]
        if found := self._commands.match(names, argv):
            if found.asks:
                return Verdict("maybe", found.rule, "a person would have been asked")
            return Verdict("refuse", found.rule, lifting_hint(found.rule, found.source))
        if not is_whole and (rule := self._commands.open_rule(names, argv)):
            return Verdict("maybe", rule, "not all of its arguments are recorded")
        return None

    def _denied_command(self, event: Deny) -> Verdict:
        """The target is the command line, perhaps cut. The rule names the program, as argv[0] may not."""
        line = event["target"][:MAX_LENGTH]
        is_cut = line.endswith("...")
        argv, rule = _words(line), _words(event["rule"][: 2 * MAX_LENGTH])
        if not argv or not rule[1:]:
            return Verdict("maybe", "no decision", "the recorded command cannot be read")
        program = self._program(argv[0]) if argv[0].startswith("/") else None
        command = self._command(rule[1], argv[:-1] if is_cut else argv, is_whole=not is_cut)
        return program or command or Verdict("allow", "no command rule", "")

    def _script(self, path: str) -> Verdict | None:
        self._learn(path)
        rule = self._rule("exec", path)
        # What the session's own rules let by was not started as a script, or was judged under another path.
        if rule.allows or not self._recorded_rules.allows("exec", path):
            return None
        return Verdict("maybe", rule.name, f"if {path} was started as a script, which looks the same")

    def _connect(self, event: Connect) -> Verdict | None:
        target = event["target"]
        if event["protocol"] != "unix":
            return self._network.connect(target, event.get("host"))
        if (rule := self._rule("connect", target)).allows:
            return None
        # A connect that no rule allowed went to the session's own socket, unless a gap says otherwise.
        is_own = self._types.get(hash(target)) is not None or not (
            self._recorded_rules.allows("connect", target) or f" {target}, " in self._last_gap
        )
        return None if is_own and not rule.is_explicit_deny else self._refusal(rule, target, by=event["by"])

    def _fetch(self, event: Fetch) -> Verdict | None:
        """Each is logged again as it ends."""
        is_start = event["outcome"] == "opened"
        return self._network.fetch(event["host"], event["port"], event.get("rule")) if is_start else None

    def _deny(self, event: Deny) -> Verdict:
        return self._attempt(event)._replace(happened=not event["enforced"])

    def _attempt(self, event: Deny) -> Verdict:
        action, target, name = event["denied"], event["target"], event["rule"]
        again = Verdict("refuse", name, event["hint"])
        if name.startswith(_COMMAND_RULES):
            return self._denied_command(event)
        if action == "connect" and (verdict := self._network.denial(target, name, event["hint"])):
            return verdict
        if action == "tamper" and target in self._recorded.policy_files:
            action = "write"
        # The rest are refused under any policy: Fumehood's own files, other processes, Docker's ports.
        if action not in ACTIONS or not target.startswith(("/", "@")):
            return again
        if action == "exec":
            return self._denied_exec(event)
        rule = self._rule(action, target)
        if not rule.allows:
            is_same = rule.name == name and rule.rank != Rank.DENY
            return again if is_same else self._refusal(rule, target, "new", event["by"])
        if name == _DEVICES and not rule.opens_devices:
            return again
        # The path itself was allowed, so the rule refused its being moved, linked or replaced.
        was_moved = self._recorded_rules.allows(action, target) and self._recorded_rules.allows(
            "write", target
        )
        if was_moved and name in self._refusing and rule.rank != Rank.TEMPORARY:
            return again
        return Verdict("allow", rule.name, "")

    def _end(self, event: End) -> Verdict | None:
        if event["ended_by"] != "timeout" or self._deadline:
            return None
        would_end = self._policy.timeout == self._recorded.timeout
        return Verdict("refuse" if would_end else "allow", self._timeout_rule(), "", happened=False)

    def blind_spots(self) -> Iterator[str]:
        """Rules that could have refused something of which the record has no trace."""
        policy, recorded = self._policy, self._recorded
        yield from unjudged_reads(self.host.rules, self._recorded_rules, self._reads)
        if recorded.private_tmp and not policy.private_tmp:
            yield "the session had a private /tmp, where writes are not recorded, and this policy gives none"
        if recorded.docker_socket and not policy.docker_socket:
            yield "Docker calls are not judged again, and this policy lacks the session's Docker gateway"
        for field in ("max_memory", "max_cpus", "max_processes"):
            if (limit := getattr(policy, field)) and limit < (getattr(recorded, field) or limit + 1):
                yield f"the record cannot tell whether the session would have hit limits.{field}"
        if self._has_bad_start:
            yield "the record's start time cannot be read, so the timeout cannot be judged"

    def assumptions(self) -> Iterator[str]:
        if self._recorded.attached:
            yield "the session was attached, and is judged as `fumehood run` would: with the default policy"
        had = {f"preset {name}" for name in self._recorded.presets}
        for rule_source in self.host.rule_sources:
            if rule_source.folder:
                yield f"relative paths in {rule_source.source} start at {rule_source.folder}"
            spellings = rule_source.entries()
            if any(each.startswith("${") for each in spellings) and rule_source.source not in had:
                yield f"variables in {rule_source.source} took their fallbacks: no environment is recorded"
        for spelling, exe in self.host.guesses:
            yield f"'{spelling}' was taken to mean {exe}"
        if self._policy.scrub_env and not self._recorded.scrub_env:
            yield "the environment is not recorded, so what it would have dropped is unknown"
