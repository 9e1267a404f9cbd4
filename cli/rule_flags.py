"""The flags that give rules, which `run`, `policy` and `context` share."""

import argparse
import os
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING

from fumehood.base.text import Json
from fumehood.cli.invocation import Parser, duration, not_empty
from fumehood.policy.model import RuleSource

if TYPE_CHECKING:
    from fumehood.policy.sources.gather import Gathered
    from fumehood.session.client.caller import Caller

_LISTS = (
    ("--preset", "presets", "NAME", "dev, secrets, claude or codex; a command of that name gets its own"),
    ("--root", "roots", "DIR", "a workspace root; default: the git top level, else the current folder"),
    ("--allow-write", "allow_write", "PATH", "writable, but no workspace: a cache, an agent's own state"),
    ("--deny-write", "deny_write", "GLOB", "not writable, even in a root; :roots/ stands for each root"),
    ("--deny-read", "deny_read", "GLOB", "hidden: neither readable nor writable"),
    ("--allow-socket", "allow_sockets", "PATH", "a Unix socket, or a folder of them, that may be reached"),
    ("--deny-socket", "deny_sockets", "PATH", "one that may not, whatever else allows it"),
    ("--deny-exec", "deny_exec", "PROGRAM", "may not run: a path, a folder, or a name on PATH"),
    ("--only-exec", "only_exec", "PROGRAM", "only these may run"),
    ("--deny-command", "deny_commands", "WORDS", 'a guard rail on arguments, such as "git push"'),
    ("--ask-command", "ask_commands", "WORDS", "one that waits for `fumehood asks approve`"),
    ("--only-host", "only_hosts", "HOST[:PORT]", "only these may be reached, names by way of a proxy"),
    ("--keep-env", "keep_env", "NAME", "a variable that --scrub-env leaves"),
)
_SWITCHES = (
    ("--private-tmp", "private_tmp", "its own /tmp and runtime folder"),
    ("--scrub-env", "scrub_env", "drop secret-shaped variables"),
    ("--coarse-feedback", "coarse_feedback", "tell the agent that it was refused, but no path or rule"),
)


def _timeout(text: str) -> float:
    if not (seconds := duration(text)):
        raise argparse.ArgumentTypeError("it must be more than zero")
    return seconds


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 1 << 31):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 2147483647")
    return int(text)


def add_rule_flags(parser: Parser) -> None:
    add = partial(parser.add_argument_group("rules (each may repeat)").add_argument)
    add("--policy", type=not_empty, metavar="FILE", action="append", default=[], help="a policy in TOML")
    for flag, field, metavar, text in _LISTS:
        add(flag, dest=field, metavar=metavar, action="append", default=[], help=text)
    for flag, field, text in _SWITCHES:
        add(flag, dest=field, action="store_true", help=text)
    add("--timeout", type=_timeout, metavar="D", help="end the session after 90, 90s, 5m, 2h or 7d")
    add(
        "--max-execs",
        type=_count,
        metavar="N",
        help="refuse each exec after the first N, the command's own too",
    )
    add("--ask-timeout", type=_timeout, metavar="D", help="no answer within this is a refusal; default: 5m")
    add("--no-network", action="store_true", help="no IP traffic but to the session's own listeners")
    add("--docker", type=not_empty, metavar="SOCKET", help="a gateway to that engine, which judges each call")


def _rule_source(options: argparse.Namespace) -> RuleSource:
    fields: Json = {field: tuple(getattr(options, field)) for _, field, _, _ in _LISTS}
    fields |= {field: getattr(options, field) for _, field, _ in _SWITCHES}
    fields |= {"network_enabled": not options.no_network, "docker_socket": options.docker}
    return RuleSource(
        **fields, timeout=options.timeout, max_execs=options.max_execs, ask_timeout=options.ask_timeout
    )


def has_rule_flags(options: argparse.Namespace) -> bool:
    return bool(options.policy) or _rule_source(options) != RuleSource()


def gather_rules(options: argparse.Namespace, caller: "Caller", command: list[str]) -> "Gathered":
    """Root opens a policy file with the rights of whoever named it."""
    from fumehood.linux.identity import file_rights_of
    from fumehood.policy.sources.gather import gather

    rights = partial(file_rights_of, caller.user) if os.geteuid() != caller.user.uid else nullcontext
    return gather(
        _rule_source(options), options.policy, command, descriptors=caller.descriptors, rights=rights
    )
