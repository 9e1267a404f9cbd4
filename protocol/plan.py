"""A session's plan: all that a client decides and hands to root, and the parser that root reads it with."""

import math
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from fumehood.base.gaps import Gap
from fumehood.linux.identity import Identity
from fumehood.observer.log import SMALLEST_CAP
from fumehood.policy import kinds
from fumehood.policy.model import Policy
from fumehood.state.folder import StateFolder

WORD = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"  # a session's name, its profile, or a label's key
BACKEND_CHOICES = ("auto", "bpf-lsm", "namespace")
SMALLEST_RING, LARGEST_RING = 4 << 10, 1 << 30
AUDIT_GAP = Gap("audit", "this session is audited: nothing is refused but tampering with Fumehood")
_PATH_KINDS = (kinds.PATHS, kinds.GLOBS, kinds.SOCKETS, kinds.PROGRAMS)
_NAMES = ("presets", "deny_in_containers")
_LONGEST_PATH = 8192

# Nothing is made in a home for a trial, and nobody is told of it. One of the kernel goes without the
# host's policy. "upkeep" starts no session.
Purpose = Literal["session", "trial", "kernel-trial", "upkeep"]
_T = TypeVar("_T")


class Terms(NamedTuple):
    """What root decides about a session, whatever its plan says."""

    session: str
    state_folder: str
    scratch: str
    owner: Identity
    caller_uid: int
    is_members: bool  # asked for through the service
    purpose: Purpose

    @property
    def state(self) -> StateFolder:
        return StateFolder(self.state_folder)


class SnapshotPlan(NamedTuple):
    digests: dict[str, str]  # of each root's index
    closed: tuple[str, ...]
    facts: Any  # for the log's header, where the supervisor checks them


class SessionPlan(NamedTuple):
    command: tuple[str, ...]
    policy: Policy  # as at the start: grants do not change a plan
    matches: Mapping[str, str]  # what the globs match now, each with its rule's name
    unsearched: tuple[str, ...]
    gaps: tuple[Gap, ...]  # in the rules as they were given, and in the snapshot
    environment: Mapping[str, str]
    home: str
    folder: str
    backend: str
    name: str | None
    profile: str
    labels: Mapping[str, str]
    keep: bool
    max_log: int
    ring_size: int
    notify: str | None  # a shell command
    snapshot: SnapshotPlan | None = None
    notify_secrets: bool = False

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "policy": self.policy.to_json()}

    @classmethod
    def from_json(cls, stored: object) -> "SessionPlan":
        """Raises ValueError, which names the field."""
        if not isinstance(stored, dict) or stored.keys() != _PARSERS.keys():
            raise ValueError("the plan lacks a field, or has an unknown one")
        fields = {}
        for name, parse in _PARSERS.items():
            try:
                fields[name] = parse(stored[name])
            except (ValueError, TypeError, OverflowError):
                raise ValueError(f"the plan's {name} is not valid") from None
        return cls(**fields)


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _text(value: object) -> str:
    if not isinstance(value, str) or b"\0" in os.fsencode(value):
        raise ValueError
    return value


def _path(value: object) -> str:
    """What root compares with its own paths must have one spelling."""
    path = _text(value)
    _require(path[:1] == "/" != path[1:2] and path == posixpath.normpath(path) and len(path) <= _LONGEST_PATH)
    return path


def _word(value: object) -> str:
    _require(re.fullmatch(WORD, word := _text(value)))
    return word


def _whole(value: object, least: int, most: int) -> int:
    if type(value) is not int or not least <= value <= most:
        raise ValueError
    return value


def _one_of(*choices: _T) -> Callable[[object], _T]:
    return lambda value: choices[choices.index(value)]


def _optional(parse: Callable[[object], _T]) -> Callable[[object], _T | None]:
    return lambda value: None if value is None else parse(value)


def _list(value: object, parse: Callable[[Any], _T]) -> tuple[_T, ...]:
    if not isinstance(value, list):
        raise TypeError
    return tuple(map(parse, value))


def _pairs(value: object, parse_key: Callable[[object], str] = _text) -> dict[str, str]:
    if not isinstance(value, dict):
        raise TypeError
    return {parse_key(key): _text(text) for key, text in value.items()}


def _ring_size(value: object) -> int:
    _require((size := _whole(value, SMALLEST_RING, LARGEST_RING)).bit_count() == 1)
    return size


def _snapshot(value: Any) -> SnapshotPlan:
    digests, closed, facts = value
    return SnapshotPlan(_pairs(digests, _path), _list(closed, _path), facts)


def parse_policy(value: object) -> Policy:
    policy = Policy.from_json(value)
    _require(policy.roots or policy.attached)
    for field, value in vars(policy).items():
        kind = policy.rows[field].kind if field in policy.rows else None
        if kind in _PATH_KINDS or (kind is None and isinstance(value, tuple) and field not in _NAMES):
            for entry in value:
                _text(entry) if "sockets" in field and entry.startswith("@") else _path(entry)
        elif isinstance(kind, kinds.Limit) and value is not None:
            _require(type(value) in ((int,) if kind in (kinds.COUNT, kinds.MEMORY) else (int, float)))
            _require(math.isfinite(value) and value > 0)
        elif kind is not None:
            _list(list(kind.texts(value)), _text)
    _require(max(len(policy.publish), len(policy.host_ports)) <= kinds.MAX_PORTS)
    _pairs(dict(policy.sources))
    _list(
        [policy.home, policy.cwd, policy.scratch, *filter(None, [policy.docker_socket, policy.attached])],
        _path,
    )
    _list(list(policy.deny_in_containers), _text)
    return policy


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "command": lambda value: _list(value, _text),
    "policy": parse_policy,
    "matches": lambda value: _pairs(value, _path),
    "unsearched": lambda value: _list(value, _path),
    "gaps": lambda value: _list(value, lambda each: Gap(*_list(each, _text))),
    "environment": _pairs,
    "home": _text,
    "folder": _path,
    "backend": _one_of(*BACKEND_CHOICES),
    "name": _optional(_word),
    "profile": _word,
    "labels": lambda value: _pairs(value, _word),
    "keep": _one_of(False, True),
    "max_log": lambda value: _whole(value, SMALLEST_CAP, 1 << 110),
    "ring_size": _ring_size,
    "notify": _optional(_text),
    "notify_secrets": _one_of(False, True),
    "snapshot": _optional(_snapshot),
}
