"""The receipt's one definition. docs/receipt.schema.json is made from it by scripts/generate_formats.py.

As with the events, what `fumehood run` loads imports it under TYPE_CHECKING.
"""

from typing import Literal, NotRequired, TypedDict

from fumehood.observer.events import (
    Address,
    Attachment,
    DiscardedEntry,
    ExecFields,
    GapEntry,
    GrantEntry,
    LeftoverEntry,
    NetChange,
    Outcome,
    OverlapEntry,
    SessionFacts,
    SnapshotFacts,
)

State = Literal["running", "kept", "exited", "abandoned"]


class Attributed(TypedDict):
    by: list[int]  # ids from `ran`


class RunEntry(ExecFields):
    """One exec."""

    container: str | None  # its id
    started_at: str
    exit_code: int | None


class LayerEntry(Attributed):
    """A net change in a container's own layer, or in a volume. It is not checked against any disk."""

    container: str | None  # one of these two
    volume: str | None
    path: str  # from the top of that
    change: str  # created, modified, deleted, renamed or metadata
    old_path: NotRequired[str]


class ChangeEntry(NetChange):
    flagged: NotRequired[str]  # the kind of a file that acts outside the session later


class ReadEntry(Attributed):
    """A file that was opened for reading. Only secrets have the optional fields."""

    path: str
    secret: bool
    named_as: NotRequired[str]  # the entry of a preset that makes it a secret, or "watch-read"
    expected: NotRequired[bool]  # only the programs that it is for opened it
    unexpected_by: NotRequired[list[int]]
    then_reached: NotRequired[list[str]]  # where those programs or their descendants connected afterwards
    new_name: NotRequired[str]  # it was linked or renamed to this, and opens by that name are not seen


class TestRunEntry(TypedDict):
    id: int
    cwd: str
    exit_code: int | None
    stale: list[str] | None  # opened by it and changed since; null if reads of the roots were not recorded
    changed_later: list[str] | None  # up to 100 files that changed after it began, opened by it or not


class DenialEntry(Attributed):
    kind: str  # write, read, connect, exec, docker or tamper
    target: str
    rule: str
    enforced: bool  # false if --audit let it through
    count: int
    hint: str


class ConnectionEntry(Attributed):
    target: str
    protocol: str
    host: str | None  # the name that was looked up; through the gateway, the protocol is "proxy"
    outcome: str  # connected if any attempt did, failed if all did, and else unknown
    count: int
    failed: int  # how many of those are known to have failed


class LookupEntry(Attributed):
    name: str
    server: str  # the address of the name server that answered, or "gateway"
    addresses: list[str]  # up to 100; from the gateway, those that stand in for the name


class ListenerEntry(Attributed, Address):
    published: str | None  # with --private-net, its latest address on the host
    is_published: NotRequired[bool]  # with such an address: it is there now


class UsageEntry(TypedDict):
    """Of all the session's processes. Null where the host cannot tell."""

    cpu_seconds: float | None
    peak_memory_bytes: int | None


class LimitEntry(Attributed):
    limit: str  # max-memory, max-cpus or max-processes
    count: int  # the processes killed, the periods of 0.1 s that were slowed, or the forks refused


class AskEntry(Attributed):
    id: str
    what: str
    rule: str | None
    kind: str  # command, docker, host or question
    asked_at: str
    decision: str | None  # null while it is open
    decided_by: str | None
    answer: str | None
    decided_at: str | None


class FetchEntry(Attributed):
    host: str
    port: int
    count: int
    failed: int
    last_failure: str | None
    bytes_sent: int
    bytes_received: int


class DockerEntry(Attributed):
    what: str
    request: str
    outcome: str
    count: int


class ContainerEntry(Attributed):
    id: str
    name: str | None
    image: str | None
    state: str  # created, removed, ended (with the session) or left


class ToolCallEntry(TypedDict):
    """The agent's own word on a call, and what the kernel saw of it."""

    id: str
    tool: str
    summary: str
    started_at: str
    ended_at: str | None
    ran: list[int]
    changed: list[str]
    denied: list[str]


class Receipt(SessionFacts, Outcome):
    """What a session did, worked out from its effect log alone."""

    ended_at: str | None
    state: State
    attached: Attachment | None
    complete: bool  # no event was lost
    settled: bool  # the changes have been checked against the disk
    lost_events: int | None  # null if unknown
    gaps: list[GapEntry]
    seal: str | None  # the head of the hash chain
    ran: list[RunEntry]
    tests: list[int]  # the ids of the outermost execs that ran tests
    test_runs: list[TestRunEntry]
    changed: list[ChangeEntry]
    changed_in_containers: list[LayerEntry]
    reads_recorded: str  # none, secrets, roots or all
    read: list[ReadEntry] | None  # null if reads were not recorded
    denied: list[DenialEntry]
    connected: list[ConnectionEntry]
    lookups: list[LookupEntry]
    listening: list[ListenerEntry]
    usage: UsageEntry
    limits_hit: list[LimitEntry]
    overlaps: list[OverlapEntry]
    leftovers: list[LeftoverEntry]
    discarded: list[DiscardedEntry]
    asks: list[AskEntry]
    grants: list[GrantEntry]
    fetches: list[FetchEntry]
    docker: list[DockerEntry]
    containers: list[ContainerEntry]
    tool_calls: list[ToolCallEntry]
    snapshot: SnapshotFacts | None
    dropped_env: list[str]
    unknown_events: dict[str, int]  # by kind: the events that a later version wrote
