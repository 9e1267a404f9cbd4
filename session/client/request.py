"""What `run` was asked for, as plain data. Under sudo it travels to root's process as JSON."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from fumehood.linux.identity import Identity, file_rights_of
from fumehood.observer.log import DEFAULT_CAP
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.gather import Gathered, gather
from fumehood.protocol.plan import Purpose
from fumehood.session.client.caller import Caller


class RunRequest(NamedTuple):
    command: tuple[str, ...]
    owner: Identity
    state_folder: str
    rules: RuleSource  # those of the command line
    policy_files: tuple[str, ...] = ()
    backend: str = "auto"
    name: str | None = None
    profile: str = "default"
    labels: tuple[tuple[str, str], ...] = ()
    keep: bool = False
    reuse: bool = False
    audit: bool = False
    snapshot: bool = False
    quiet: bool = False
    max_log: int = DEFAULT_CAP
    notify: str | None = None  # a shell command
    notify_secrets: bool = False
    purpose: Purpose = "session"

    def to_json(self) -> dict[str, object]:
        return {**self._asdict(), "rules": self.rules.to_json()}

    @classmethod
    def from_json(cls, stored: Mapping[str, object]) -> "RunRequest":
        fields = {name: _with_tuples(value) for name, value in stored.items()}
        sent = cls(**fields)  # type: ignore[arg-type]
        return sent._replace(owner=Identity(*sent.owner), rules=RuleSource.from_json(stored["rules"]))


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


def gather_rules(
    caller: Caller,
    flags: RuleSource,
    policy_files: Sequence[str],
    command: Sequence[str] = (),
    *,
    of_host: Sequence[RuleSource],
) -> Gathered:
    """Root opens a policy file with the rights of whoever named it."""
    rights = partial(file_rights_of, caller.user) if os.geteuid() != caller.user.uid else nullcontext
    return gather(
        flags, policy_files, command, of_host=of_host, descriptors=caller.descriptors, rights=rights
    )
