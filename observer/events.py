"""The events of an effect log: the one definition, for the writer and for every reader.

After a change here, run `python3 scripts/generate_formats.py`. It writes the table that readers check each
line against (log/shapes.py) and docs/events.schema.json. Logs of format 1 must still open, so a field that
is added to an existing kind is `NotRequired`. The log's writer numbers each line, under `seq`.

Making these classes takes milliseconds, so what `fumehood run` loads imports them under TYPE_CHECKING.
"""

from collections.abc import Mapping
from typing import Annotated, Literal, NotRequired, TypedDict

# The text beside a `str` is a regular expression that the whole value must match.
Digits = Annotated[str, r"[0-9]{1,20}"]  # as text, since most JSON readers cannot hold 64 bits
Digest = Annotated[str, r"[0-9a-f]{64}"]
NormalPath = Annotated[str, r"(?![\s\S]*/\.{0,2}(?![^/]))/[^\x00]*"]  # absolute; no "." or ".."
ReadLevel = Annotated[str, r"none|secrets|roots|all"]
StateType = Annotated[str, r"file|folder|symlink|fifo|other|unknown"]


class GapEntry(TypedDict):
    """Something that the host could not fully hold or see."""

    code: str
    text: str


class LinkedFile(TypedDict):
    """A file that runs later, outside the session, and is reached through a symlink."""

    path: str
    link: str


class LeftOut(TypedDict):
    path: str
    reason: str


class SnapshotFacts(TypedDict):
    files: int
    bytes: int
    left_out: list[LeftOut]  # the first 100
    left_out_count: int


class Attachment(TypedDict):
    """What a session was attached to."""

    cgroup: str  # its folder
    container: str | None  # the id


class SessionFacts(TypedDict):
    format: int
    session: str
    name: str | None
    profile: str
    labels: dict[str, str]
    command: list[str]
    user: str
    host: str
    kernel: str
    version: str  # of the Fumehood that recorded it
    backend: str
    started_at: str
    roots: list[str]
    policy: Mapping[str, object]  # the policy's keys, with their paths resolved


class Header(SessionFacts):
    """The first line."""

    kind: Literal["header"]
    gaps: list[GapEntry]  # those known at the start
    uid: NotRequired[int]
    caller_uid: NotRequired[int]
    home: NotRequired[str]
    cwd: NotRequired[str]
    linked: NotRequired[list[LinkedFile]]
    snapshot: NotRequired[SnapshotFacts | None]
    reads: NotRequired[ReadLevel]  # whose opens for reading are recorded; absent means none
    has_names: NotRequired[bool]  # lookups are recorded, and connects have their names
    attached: NotRequired[Attachment]
    traceparent: NotRequired[object]  # the caller's; one that is not valid is passed over
    tracestate: NotRequired[object]


class Seal(TypedDict):
    """A link of the hash chain. It is no event, and has no number."""

    kind: Literal["seal"]
    through: int  # the number of the last event that it covers
    hash: str
    signature: NotRequired[str]  # the host's, in a log of format 2


class _Event(TypedDict):
    time: str  # RFC 3339, in UTC


class _Effect(_Event):
    by: int  # the id of the exec that caused it; 0 if none did


class ExecFields(TypedDict):
    id: int
    parent: int | None  # the id of the exec that its process came from
    pid: int
    argv: list[str]
    exe: str
    cwd: str
    argv_cut: NotRequired[bool]
    found: NotRequired[bool]  # it ran before the session was attached, and its time is when it was found


class Exec(_Event, ExecFields):
    kind: Literal["exec"]
    container: NotRequired[str]  # its id. `exe` and `cwd` are then the container's, unless on a bind mount


class Exit(_Event):
    kind: Literal["exit"]
    id: int
    exit_code: int


class _File(_Effect):
    path: str
    rule: str  # the one that allowed it


class _InPlace(_File):
    inode: NotRequired[int]  # the number's low 32 bits, if the file has other names
    unlinked: NotRequired[bool]  # `path` is a name that it no longer has, so only `inode` tells which file


class Create(_File):
    kind: Literal["create"]
    type: str  # file, folder, symlink or other


class Open(_File):
    """An open for writing."""

    kind: Literal["open"]


class Write(_InPlace):
    """A program's first write to a file."""

    kind: Literal["write"]


class Map(_InPlace):
    """A program's first shared, writable mapping of a file."""

    kind: Literal["map"]
    was: NotRequired[Digits]  # the file's time until then


class Attr(_InPlace):
    kind: Literal["attr"]
    what: NotRequired[str]  # mode, owner, times or extended
    was: NotRequired[Digits]  # the earlier value, if it is known


class Rename(_File):
    kind: Literal["rename"]
    old_path: str
    replaced: NotRequired[bool]  # absent if unknown
    exchange: NotRequired[bool]


class Link(_File):
    kind: Literal["link"]
    old_path: str


class Delete(_File):
    kind: Literal["delete"]
    type: str


class Layer(_Effect):
    """A change in a container's own layer, or in a volume. Its paths begin at the top of that."""

    kind: Literal["layer"]
    act: str  # create, write, attr, rename, link or delete
    path: str
    container: NotRequired[str]  # one of these two
    volume: NotRequired[str]
    type: NotRequired[str]
    old_path: NotRequired[str]
    replaced: NotRequired[bool]


class Read(_Effect):
    """A program's first open for reading of a file, as that file is now."""

    kind: Literal["read"]
    path: str


class SecretRead(_Effect):
    """The same, of a secret."""

    kind: Literal["secret_read"]
    path: str
    named_as: str  # the entry of a preset that makes it a secret, or "watch-read"
    expected: bool  # it is the program that the secret is for
    new_name: NotRequired[str]  # it was not opened, but linked or renamed to this name, which is no secret's


class Deny(_Effect):
    kind: Literal["deny"]
    denied: str  # write, read, connect, exec, docker or tamper
    target: str
    rule: str
    hint: str
    count: int
    enforced: bool  # false if --audit let it through


class Connect(_Effect):
    kind: Literal["connect"]
    target: str
    protocol: str
    count: int
    host: NotRequired[str]  # the name that was looked up to get this address


class ConnectResult(_Effect):
    """How a TCP connect ended."""

    kind: Literal["connect_result"]
    target: str
    outcome: str  # connected or failed
    count: int


class Address(TypedDict):
    address: str
    port: int
    protocol: str


class Listen(_Effect, Address):
    kind: Literal["listen"]


class LeftoverEntry(TypedDict):
    """A process that was alive when the command ended."""

    id: int | None
    pid: int
    argv: list[str]
    ports: list[int]
    killed: bool


class Leftover(_Event, LeftoverEntry):
    kind: Literal["leftover"]


class DiscardedEntry(TypedDict):
    """What the session left in $TMPDIR or its private /tmp, other than tools' scratch files."""

    path: str  # as the session saw it
    type: str  # file, or folder for many files together
    files: int
    bytes: int


class Discarded(_Event, DiscardedEntry):
    kind: Literal["discarded"]


class Env(_Event):
    kind: Literal["env"]
    dropped: list[str]  # the names of the variables that --scrub-env dropped


class Gap(_Event, GapEntry):
    kind: Literal["gap"]


class Lost(_Event):
    kind: Literal["lost"]
    total: int  # the events lost so far


class Usage(TypedDict):
    """Of all the session's processes, so far. Null where the host cannot tell."""

    cpu_ms: int | None
    peak_memory_bytes: int | None


class UsageSoFar(_Event, Usage):
    """Comes whenever a figure has grown by a tenth."""

    kind: Literal["usage"]


class LimitHit(_Effect):
    kind: Literal["limit"]
    limit: str  # max-memory, max-cpus or max-processes
    count: int  # the processes killed, the periods of 0.1 s that were slowed, or the forks refused
    killed: NotRequired[bool]  # of max-processes: the tool stayed at the limit, and was killed


class OverlapEntry(TypedDict):
    """A file that another session of the same user changed too, and their lives overlapped."""

    path: str
    session: str


class Overlap(_Event, OverlapEntry):
    kind: Literal["overlap"]


class Outcome(TypedDict):
    ended_by: str | None  # exit, signal, timeout or stop
    exit_code: int | None


class CommandEnd(_Event, Outcome):
    """The command has ended, and the session is kept."""

    kind: Literal["command_end"]
    usage: NotRequired[Usage]


class NetChange(TypedDict):
    path: str
    change: str  # created, modified, deleted, renamed or metadata
    type: str
    by: list[int]
    rule: str
    old_path: NotRequired[str]  # of a rename
    modified: NotRequired[bool]  # of a rename: the content changed too
    replaced: NotRequired[bool]  # of a rename: it took another file's place
    attributes: NotRequired[list[str]]  # of a change of metadata: mode, owner, times or extended


class Change(_Event, NetChange):
    """A net change, checked against the disk at the session's end."""

    kind: Literal["change"]


class Ask(_Effect):
    kind: Literal["ask"]
    id: str
    asks: str  # command, docker, host or question
    what: str
    rule: str | None


class Decision(_Event):
    kind: Literal["decision"]
    id: str  # the ask's
    decision: str  # approved, refused, answered or withdrawn
    decided_by: str  # a user, or what stood in for one, such as "timeout"
    answer: str | None


class GrantEntry(TypedDict):
    time: str
    action: str
    path: str
    rule: str
    granted_by: str


class Grant(GrantEntry):
    kind: Literal["grant"]


class TouchedFile(TypedDict):
    path: str
    by: int


class Mark(_Effect):
    """The agent's own word that a tool call starts or ends."""

    kind: Literal["mark"]
    phase: str  # start or end
    id: str
    tool: str
    summary: str
    touched: NotRequired[list[TouchedFile]]  # at the end: what older processes changed meanwhile


class Call(_Effect):
    """Any other call of the agent's to its supervisor."""

    kind: Literal["call"]
    call: str
    about: NotRequired[str | None]


class FetchReport(TypedDict):
    kind: Literal["fetch"]
    host: str
    port: int
    rule: NotRequired[str]
    outcome: str  # "opened"; then, on a second line, "ok" or "failed: REASON"
    sent: int
    received: int


class LookupReport(TypedDict):
    kind: Literal["lookup"]
    name: str
    server: str  # the address of the name server that answered, or "gateway"
    addresses: list[str]  # those in the answer; from the gateway, those that stand in for the name


class PublishReport(TypedDict):
    kind: Literal["publish"]
    port: int  # the session's
    published: str | None  # its address on the host; null once it has none


class DockerReport(TypedDict):
    kind: Literal["docker"]
    what: str
    request: str
    outcome: str


class ContainerReport(TypedDict):
    kind: Literal["container"]
    id: str
    name: NotRequired[str | None]
    image: NotRequired[str | None]
    state: str  # created, removed, ended (with the session) or left


class Fetch(_Effect, FetchReport):
    """A connection that the gateway made for the session."""


class Lookup(_Effect, LookupReport):
    """A program's DNS query for a name. Repeats with the same answer are left out."""


class Publish(_Effect, PublishReport):
    """A port of a private network was put on the host's loopback, or taken off it."""


class Docker(_Effect, DockerReport):
    """A call through the Docker gateway."""


class Container(_Effect, ContainerReport):
    """A container that the session made."""


class StoredState(TypedDict):
    """What stood at a path."""

    type: StateType
    mode: NotRequired[int]
    size: NotRequired[int]
    sha256: NotRequired[Digest | None]  # of a file's content, or of a symlink's target
    left_out: NotRequired[str | None]  # why the content was not kept
    stamp: NotRequired[str | None]  # with no digest, what tells whether it has changed since
    secret: NotRequired[bool | None]  # the content is not to be passed on


class Content(_Event):
    """With --snapshot: a path at the session's start and at its end. Null means that nothing was there."""

    kind: Literal["content"]
    path: NormalPath
    before: StoredState | None
    after: StoredState | None
    doubt: NotRequired[str]  # why it may not be the session's doing: outside or unrecorded


class End(_Event, Outcome):
    kind: Literal["end"]
    lost_events: int
    usage: NotRequired[Usage]


FileEvent = Create | Open | Write | Map | Attr | Rename | Link | Delete
Counted = Deny | Connect | ConnectResult  # a program's repeats within a second share a line
Event = (
    Exec
    | Exit
    | FileEvent
    | Layer
    | Read
    | SecretRead
    | Deny
    | Connect
    | ConnectResult
    | Listen
    | Leftover
    | Discarded
    | Env
    | Gap
    | Lost
    | UsageSoFar
    | LimitHit
    | Overlap
    | CommandEnd
    | Change
    | Ask
    | Decision
    | Grant
    | Mark
    | Call
    | Fetch
    | Lookup
    | Publish
    | Docker
    | Container
    | Content
    | End
)
# What a gateway sends its supervisor, which adds the time and the actor.
GatewayReport = FetchReport | LookupReport | PublishReport | DockerReport | ContainerReport
