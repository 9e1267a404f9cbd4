"""A receipt as objects. docs/reference/receipt.md explains the fields.

Written by scripts/generate_formats.py from observer/receipt/model.py. Do not edit it.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Attachment:
    cgroup: str
    container: str | None


@dataclass(frozen=True)
class Gap:
    code: str
    text: str


@dataclass(frozen=True)
class Run:
    id: int
    parent: int | None
    pid: int
    argv: list[str]
    exe: str
    cwd: str
    argv_cut: bool | None
    found: bool | None
    container: str | None
    started_at: str
    exit_code: int | None


@dataclass(frozen=True)
class TestRun:
    id: int
    cwd: str
    exit_code: int | None
    stale: list[str] | None
    changed_later: list[str] | None


@dataclass(frozen=True)
class Change:
    path: str
    change: str
    type: str
    by: list[int]
    rule: str
    old_path: str | None
    modified: bool | None
    replaced: bool | None
    attributes: list[str] | None
    flagged: str | None


@dataclass(frozen=True)
class Layer:
    by: list[int]
    container: str | None
    volume: str | None
    path: str
    change: str
    old_path: str | None


@dataclass(frozen=True)
class Read:
    by: list[int]
    path: str
    secret: bool
    named_as: str | None
    expected: bool | None
    unexpected_by: list[int] | None
    then_reached: list[str] | None
    new_name: str | None


@dataclass(frozen=True)
class Denial:
    by: list[int]
    kind: str
    target: str
    rule: str
    enforced: bool
    count: int
    hint: str


@dataclass(frozen=True)
class Connection:
    by: list[int]
    target: str
    protocol: str
    host: str | None
    outcome: str
    count: int
    failed: int


@dataclass(frozen=True)
class Lookup:
    by: list[int]
    name: str
    server: str
    addresses: list[str]


@dataclass(frozen=True)
class Listener:
    by: list[int]
    address: str
    port: int
    protocol: str
    published: str | None
    is_published: bool | None


@dataclass(frozen=True)
class Usage:
    cpu_seconds: float | None
    peak_memory_bytes: int | None


@dataclass(frozen=True)
class Limit:
    by: list[int]
    limit: str
    count: int


@dataclass(frozen=True)
class Overlap:
    path: str
    session: str


@dataclass(frozen=True)
class Leftover:
    id: int | None
    pid: int
    argv: list[str]
    ports: list[int]
    killed: bool


@dataclass(frozen=True)
class Discarded:
    path: str
    type: str
    files: int
    bytes: int


@dataclass(frozen=True)
class Ask:
    by: list[int]
    id: str
    what: str
    rule: str | None
    kind: str
    asked_at: str
    decision: str | None
    decided_by: str | None
    answer: str | None
    decided_at: str | None


@dataclass(frozen=True)
class Grant:
    time: str
    action: str
    path: str
    rule: str
    granted_by: str


@dataclass(frozen=True)
class Fetch:
    by: list[int]
    host: str
    port: int
    count: int
    failed: int
    last_failure: str | None
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True)
class Docker:
    by: list[int]
    what: str
    request: str
    outcome: str
    count: int


@dataclass(frozen=True)
class Container:
    by: list[int]
    id: str
    name: str | None
    image: str | None
    state: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    tool: str
    summary: str
    started_at: str
    ended_at: str | None
    ran: list[int]
    changed: list[str]
    denied: list[str]


@dataclass(frozen=True)
class LeftOut:
    path: str
    reason: str


@dataclass(frozen=True)
class SnapshotFacts:
    files: int
    bytes: int
    left_out: list[LeftOut]
    left_out_count: int


@dataclass(frozen=True)
class Receipt:
    format: int
    session: str
    name: str | None
    profile: str
    labels: dict[str, str]
    command: list[str]
    user: str
    host: str
    kernel: str
    version: str
    backend: str
    started_at: str
    roots: list[str]
    policy: dict[str, Any]
    ended_by: str | None
    exit_code: int | None
    ended_at: str | None
    state: str
    attached: Attachment | None
    complete: bool
    settled: bool
    lost_events: int | None
    gaps: list[Gap]
    seal: str | None
    ran: list[Run]
    tests: list[int]
    test_runs: list[TestRun]
    changed: list[Change]
    changed_in_containers: list[Layer]
    reads_recorded: str
    read: list[Read] | None
    denied: list[Denial]
    connected: list[Connection]
    lookups: list[Lookup]
    listening: list[Listener]
    usage: Usage
    limits_hit: list[Limit]
    overlaps: list[Overlap]
    leftovers: list[Leftover]
    discarded: list[Discarded]
    asks: list[Ask]
    grants: list[Grant]
    fetches: list[Fetch]
    docker: list[Docker]
    containers: list[Container]
    tool_calls: list[ToolCall]
    snapshot: SnapshotFacts | None
    dropped_env: list[str]
    unknown_events: dict[str, int]
