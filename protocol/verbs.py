"""All that root can be asked, and its answers. Import it under TYPE_CHECKING, as messages.py."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict

from fumehood.protocol.plan import Purpose

if TYPE_CHECKING:
    from fumehood.protocol.messages import Admitted

Fields = Mapping[str, object]  # a named tuple, a policy or a plan, as JSON

# A client and root. Through the service, `Hello` comes first. Each later request repeats the ticket.


class Delegate(TypedDict):
    """May come before `Hello`: asks for a planner, which then speaks in the client's place."""

    kind: Literal["delegate"]


class PlanYourself(TypedDict):
    """There is no planner for this run. The client goes on with `Hello`."""

    kind: Literal["plan-yourself"]


class Hello(TypedDict):
    kind: Literal["hello"]
    version: str
    state_folder: str
    purpose: Purpose
    profile: str  # under which a failed start is counted


class Welcome(TypedDict):
    kind: Literal["welcome"]
    ticket: str  # also the id of the session, if one is started
    account: str
    scratch: NotRequired[str]
    host_policy: NotRequired[list[Fields]]  # each a RuleSource
    supervisor_pid: NotRequired[int]


class Declined(TypedDict):
    """The service will not serve this caller, or this state folder. sudo may."""

    kind: Literal["declined"]
    cause: str
    fix: str


class StartSession(TypedDict):
    """Comes with the descriptors that the command will be handed. The supervisor answers with `Admitted`."""

    kind: Literal["start"]
    plan: Fields


class GiveUp(TypedDict):
    """No plan could be made, which counts as a failed start."""

    kind: Literal["give-up"]


class NoteStore(TypedDict):
    """Makes the user's snapshot store if need be, and counts bytes in it for the metrics."""

    kind: Literal["store"]
    uid: int
    size: int
    is_total: bool  # else they were just added


class EndSession(TypedDict):
    """ "clear" ends an abandoned session. "remove" ends any, and deletes its record."""

    kind: Literal["clear", "remove"]
    session: str


class Reap(TypedDict):
    kind: Literal["reap"]
    older_than: float
    profile: str | None


class CheckHost(TypedDict):
    kind: Literal["check"]


class Check(TypedDict):
    name: str
    ok: bool
    cause: str | None
    fix: str | None


class Done(TypedDict):
    kind: Literal["done"]
    verdicts: NotRequired[list[tuple[str | None, str, str]]]  # of "reap"
    checks: NotRequired[dict[str, list[Check]]]  # of "check": "host", "state-folder" and each back end


class NameTaken(TypedDict):
    kind: Literal["name-taken"]
    is_own: bool


Request = StartSession | GiveUp | NoteStore | EndSession | Reap | CheckHost
ToHandler = Delegate | Hello | Request
FromHandler = PlanYourself | Welcome | Declined | Done | NameTaken

# The planner, with root and with the client.


class PlanFor(TypedDict):
    """Comes with the connection to the client."""

    kind: Literal["plan-for"]
    user: tuple[str, int, int, tuple[int, ...]]
    pid: int
    state_folder: str


class PlannerReady(TypedDict):
    """The client answers with this whole message and its request: see cli/delegation.py."""

    kind: Literal["planner"]
    ticket: str


class Started(TypedDict):
    """Comes with the descriptors of the connection to the session."""

    kind: Literal["started"]
    terms: "Admitted"
    quiet: bool
    fail_on: list[str]


PlannerToClient = PlannerReady | Started | PlanYourself

# The monitor and the supervisor, while the session is built.


class Assigned(TypedDict):
    """Comes with the signing key, if there is one."""

    kind: Literal["terms"]
    terms: Fields


class HostPolicy(TypedDict):
    kind: Literal["host-policy"]
    sources: list[Fields]


class Planned(TypedDict):
    """To the supervisor. For a member it answers with the plan, held to the host's policy."""

    kind: Literal["plan"]
    plan: Fields | None  # None in an answer that changes nothing


class NameFilter(TypedDict):
    """Tells the probes which reads to pass on."""

    kind: Literal["name-filter"]
    bits: str  # in hexadecimal


class Enforced(TypedDict):
    """What the back end has made of the rules."""

    gaps: list[tuple[str, str]]
    held: Fields
    masks: dict[str, str]
    rename_guards: dict[str, list[object]]  # each a Rule


class FoundProcess(TypedDict):
    """It ran before the session was attached. Each place is a device, and a path in that filesystem."""

    id: int
    parent: int | None
    pid: int
    argv: list[str]  # not redacted
    cgroup_id: int
    exe: tuple[int, str]
    cwd: tuple[int, str]
    root: tuple[int, str]


class Found(TypedDict):
    cgroups: list[tuple[int, str]]  # each one's id and folder; the attached one comes first
    processes: list[FoundProcess]  # parents first


class Built(TypedDict):
    kind: Literal["built"]
    backend: str
    enforced: Enforced
    cgroup: str
    cgroup_id: int
    init_pid: int
    mountinfo: str  # the session's own
    ports: tuple[int | None, list[int]]  # of the proxy, and of each credential's gateway
    found: Found | None  # if the session is attached
    descriptors: list[str]  # the names of those that come with it; the rest are the probes'


class StartFailed(TypedDict):
    kind: Literal["start-failed"]
    cause: str
    fix: str
    canary: tuple[float, bool] | None


# What a supervisor may ask of its monitor. None of it reaches beyond its own session.


class Publish(TypedDict):
    """Stores the summary and the counters. It is repeated, with the same number, until they are stored."""

    kind: Literal["publish"]
    number: int
    summary: Fields
    metrics: Fields


class TellNotices(TypedDict):
    """For the system's log, which believes root alone."""

    kind: Literal["notices"]
    notices: list[dict[str, str | int | None]]


class SignalWork(TypedDict):
    """To all of the session's processes but the init."""

    kind: Literal["signal"]
    numbers: list[int]
    pids: NotRequired[list[int]]  # only to these of them


class Shield(TypedDict):
    """With --max-memory: spares the init, and these forks of it, from the OOM killer. None undoes that."""

    kind: Literal["shield"]
    helpers: list[int] | None


class LookAtProcess(TypedDict):
    """A file in /proc/PID, as text or as a descriptor."""

    kind: Literal["read", "open"]
    pid: int
    name: str


class PlainVerb(TypedDict):
    """ "processes" lists the session's. "kill" ends them all, and the init."""

    kind: Literal["processes", "kill"]


class PlaceContainers(TypedDict):
    """Makes the cgroup for the session's containers, and gives its folder and what an engine calls it."""

    kind: Literal["containers"]
    is_slice: bool  # the engine leaves its cgroups to systemd


class ServeNetworks(TypedDict):
    """Has the gateway listen in the network of each followed process, and then continues these of them."""

    kind: Literal["networks"]
    pids: list[int]


class Widen(TypedDict):
    """With "try-grant" nothing changes."""

    kind: Literal["try-grant", "grant"]
    policy: Fields
    matches: dict[str, str]
    unsearched: list[str]
    granted: list[tuple[str, str]]  # each action and path; a host shows only in the policy


class Notify(TypedDict):
    kind: Literal["notify"]
    facts: Mapping[str, str]


class Close(TypedDict):
    """The supervisor's last word. Comes with its clients, who hear `finished` once all is taken down."""

    kind: Literal["close"]
    summary: Fields
    metrics: Fields
    store_bytes: int
    notices: list[dict[str, str | int | None]]  # the last ones
    finished: Fields
    has_first_client: bool  # that one comes first, and has heard it already


class Result(TypedDict):
    kind: Literal["result"]
    value: object
    errno: NotRequired[int]


class NewGaps(TypedDict):
    """Comes unasked."""

    kind: Literal["gaps"]
    gaps: list[tuple[str, str]]


MonitorVerb = (
    Publish
    | TellNotices
    | SignalWork
    | Shield
    | LookAtProcess
    | PlainVerb
    | PlaceContainers
    | ServeNetworks
    | Widen
    | Notify
)
ToMonitor = HostPolicy | Planned | NameFilter | StartFailed | MonitorVerb | Close
FromMonitor = Assigned | Planned | Built | Result | NewGaps
