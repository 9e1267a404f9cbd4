"""Every message between Fumehood's processes. Import it under TYPE_CHECKING: a start need not pay for it."""

from collections.abc import Mapping
from typing import Literal, NotRequired, TypedDict

from fumehood.observer.events import GatewayReport
from fumehood.protocol.decisions import Decision
from fumehood.protocol.verbs import NameTaken


class Failure(TypedDict):
    kind: Literal["error"]
    cause: str
    fix: str


class Closed(TypedDict):
    """Never sent. A channel gives it once the other side has gone."""

    kind: Literal["closed"]


# A client and the supervisor, over the control socket.


class Join(TypedDict):
    kind: Literal["join"]
    present: list[str]  # the names of the caller's variables, never their values
    secrets: list[str]  # those of them that look secret


class Finish(TypedDict):
    """The client's command has ended. The answer comes once the log holds all that it did."""

    kind: Literal["finish"]
    only_log: NotRequired[bool]  # the summary and the metrics may follow later


class Tie(TypedDict):
    """The session is to end if this client goes before its `Finish`."""

    kind: Literal["tie"]


class Cancelled(TypedDict):
    """An unattended client has had a signal to end. The command may well end in good order."""

    kind: Literal["cancelled"]
    number: int


class Keep(TypedDict):
    """From the first client of a kept session, which is to stay without a command. It is sent back."""

    kind: Literal["keep"]


class Stop(TypedDict):
    kind: Literal["stop"]
    is_done: NotRequired[bool]  # a session without a command of its own has done its work


class ListAsks(TypedDict):
    kind: Literal["asks"]


class Settle(TypedDict):
    kind: Literal["settle"]
    id: str
    decision: str
    answer: str | None
    sudo_user: str | None
    for_session: NotRequired[bool]  # of an approved host: grant it too


class Grant(TypedDict):
    kind: Literal["grant"]
    rules: dict[str, list[str]]  # paths or hosts, by the policy's field
    sudo_user: str | None


class Admitted(TypedDict):
    """Comes with a channel to the init, and the log."""

    kind: Literal["admitted"]
    session: str
    owner_uid: int
    environment: dict[str, str | None]  # changes to the caller's; None drops a variable
    may_share_terminal: bool
    tells_of_asks: NotRequired[bool]  # it takes `Subscribe`
    is_unattended: NotRequired[bool]
    warnings: NotRequired[list[tuple[str, str]]]  # the gaps to tell of at the start
    supervisor_pid: NotRequired[int | None]  # the client adds it, as it sees it


class Subscribe(TypedDict):
    """Comes with a packet socket, which gets `AskNews` whenever the waiting asks change."""

    kind: Literal["subscribe"]


class AskNews(TypedDict):
    kind: Literal["news"]
    waiting: list[tuple[str, str]]  # each one's id, and the start of what it is for


class Finished(TypedDict):
    kind: Literal["finished"]
    has_ended: NotRequired[bool]  # the session, and not only this client's command
    ended_by: NotRequired[str | None]
    file_stretches: NotRequired[list[list[int]]]  # what a receipt need not read of the log


class Asker(TypedDict):
    pid: int
    id: int | None  # of its exec
    argv: list[str]
    cwd: str
    program: NotRequired[str]


class WaitingAsk(TypedDict):
    id: str
    session: str
    kind: str
    what: str
    rule: str | None
    process: Asker
    asked_at: str
    expires_at: str
    policy: Mapping[str, object]


class WaitingAsks(TypedDict):
    kind: Literal["asks"]
    asks: list[WaitingAsk]


class Settled(TypedDict):
    kind: Literal["settle"]


class Granted(TypedDict):
    kind: Literal["grant"]
    notes: list[str]


ToSupervisor = Join | Subscribe | Tie | Cancelled | Keep | Finish | Stop | ListAsks | Settle | Grant
FromSupervisor = Admitted | NameTaken | Keep | Finished | WaitingAsks | Settled | Granted


# A client and the init, about one command.


class Prepare(TypedDict):
    kind: Literal["prepare"]
    pty: bool


class Launch(TypedDict):
    kind: Literal["launch"]
    argv: list[str]
    environment: dict[str, str]
    folder: str
    umask: int
    limits: list[tuple[int, int]]  # soft and hard, by the resource's number
    ignored_signals: list[int]
    numbers: list[int]  # of the descriptors that come with this message, in their order
    shares_terminal: bool  # it stays in the caller's terminal session
    foreground: bool
    pty_numbers: list[int]  # where its own pty goes, if it has one
    tells_pid: NotRequired[bool]  # the command's process sends "forked", from which the kernel gives its pid


class Signal(TypedDict):
    kind: Literal["signal"]
    number: int
    to_group: bool


class Resume(TypedDict):
    kind: Literal["resume"]
    foreground: bool


class HangUp(TypedDict):
    kind: Literal["hang-up"]


class End(TypedDict):
    """The client has given up on the supervisor. If the session was to end with its command, it does now."""

    kind: Literal["end"]


class Prepared(TypedDict):
    """Comes with the pty's master, if one was asked for."""

    kind: Literal["prepared"]
    warnings: list[tuple[str, str]]  # each a cause and a fix


class Progress(TypedDict):
    """With "timeout" the init, and no supervisor, has ended the command."""

    kind: Literal["started", "forked", "timeout"]


class Stopped(TypedDict):
    kind: Literal["stopped"]
    number: int


class Ended(TypedDict):
    kind: Literal["ended"]
    status: int  # as from wait()
    is_timed_out: NotRequired[bool]


ClientToInit = Prepare | Launch | Signal | Resume | HangUp | End
InitToClient = Prepared | Progress | Stopped | Ended


# The supervisor and the init.


class Enter(TypedDict):
    """Comes with the cgroup's `cgroup.procs` and `cgroup.kill`, and the exit marker."""

    kind: Literal["enter"]


class NewClient(TypedDict):
    """Comes with a channel to that client."""

    kind: Literal["client"]
    ticket: int
    deadline: float | None  # of the session's time-out, on the monotonic clock


class SessionEnding(TypedDict):
    """The supervisor is about to end the session's processes."""

    kind: Literal["ending"]
    is_timed_out: bool


class TookOver(TypedDict):
    """The init is ending the session's processes, since the supervisor has not."""

    kind: Literal["took-over"]
    is_timed_out: bool


class TryCanary(TypedDict):
    kind: Literal["canary"]


class Sync(TypedDict):
    """The init sends it back, behind all that it had to tell."""

    kind: Literal["sync"]


class MountsReady(TypedDict):
    kind: Literal["mounted"]
    gaps: list[tuple[str, str]]


class Confined(TypedDict):
    """Comes with the seccomp listener, if execs are held."""

    kind: Literal["confined"]


class CanaryTried(TypedDict):
    kind: Literal["canary"]
    let_through: list[str]


class JobLaunched(TypedDict):
    """Only with --max-memory."""

    kind: Literal["launched"]
    ticket: int


class JobEnded(TypedDict):
    kind: Literal["ended"]
    ticket: int
    status: int | None  # None if its client went before it had started


SupervisorToInit = Enter | NewClient | TryCanary | Sync | SessionEnding
InitToSupervisor = MountsReady | Confined | CanaryTried | JobLaunched | JobEnded | Sync | TookOver


# The init and the process that leads a command's own terminal, which is sent `Resume`.


class JobStarted(TypedDict):
    kind: Literal["started"]
    pid: int


class JobStatus(TypedDict):
    kind: Literal["status"]
    status: int


FromTerminalLeader = JobStarted | JobStatus


# The caller's process and the one that sudo started for it, which hands `Admitted` on.


class Ready(TypedDict):
    kind: Literal["ready"]


class Handoff(TypedDict):
    kind: Literal["caller"]
    arguments: list[str]
    caller: Mapping[str, object]  # a Caller, whose descriptors come with this message


class Start(TypedDict):
    kind: Literal["start"]
    request: Mapping[str, object]  # a RunRequest


class StartForApi(TypedDict):
    """From `fumehood.api` to a process of its own, which answers with `Admitted` too."""

    kind: Literal["start"]
    arguments: list[str]  # as for `fumehood`
    environment: dict[str, str]


ToRoot = Handoff | Start
FromRoot = Ready | Admitted


# The gateway, which sends `Ready` once it is at work, and the supervisor.


class _OnBehalf(TypedDict):
    ticket: int
    peer: tuple[int | None, int | None, int | None]  # the session's process: a `link.Peer`


class LogUse(_OnBehalf):
    kind: Literal["log"]
    event: GatewayReport


class LogDenial(_OnBehalf):
    kind: Literal["deny"]
    denial: tuple[str, str, str, str, bool]  # kind, target, rule, hint, and whether it was enforced


class AskPerson(_OnBehalf):
    kind: Literal["ask"]
    asks: str  # docker or host
    what: str
    rule: str


class FindOrigin(TypedDict):
    """Who sent what the probes have steered to the gateway, and where to? Each is told only once."""

    kind: Literal["origin"]
    ticket: int
    source: tuple[str, str, int]  # protocol, address and port


class FindPlace(TypedDict):
    """Where is the engine to put the session's containers?"""

    kind: Literal["place"]
    ticket: int
    is_slice: bool


class ExpectEntry(_OnBehalf):
    """The engine is about to be asked for a program in that container."""

    kind: Literal["entry"]
    container: str
    argv: list[str] | None  # None for its first one


class CheckEntry(TypedDict):
    """The engine has started it. It is a gap if the probes have seen nothing of that."""

    kind: Literal["entered"]
    ticket: int
    container: str


class NoteGap(TypedDict):
    kind: Literal["gap"]
    code: str
    text: str


class Withdraw(TypedDict):
    kind: Literal["withdraw"]
    ticket: int


class Reply(TypedDict):
    kind: Literal["reply"]
    ticket: int
    is_logged: NotRequired[bool]
    place: NotRequired[str | None]
    decision: NotRequired[Decision]
    origin: NotRequired[tuple[int, int, str, int] | None]  # pid, exec, and the address and port it asked for


class Notice(TypedDict):
    """With "listening", the session has begun to listen on a port."""

    kind: Literal["ending", "listening"]


class NewHost(TypedDict):
    kind: Literal["host"]
    host: str
    source: str  # who granted it


GatewayRequest = LogUse | LogDenial | AskPerson | FindOrigin | FindPlace | ExpectEntry | CheckEntry
FromGateway = Ready | GatewayRequest | NoteGap | Withdraw
ToGateway = Reply | Notice | NewHost


# The agent and the supervisor. These come from inside the session, so the supervisor checks each field.


class PlainCall(TypedDict):
    kind: Literal["policy", "denials", "receipt"]


class Check(TypedDict):
    kind: Literal["check"]
    action: str
    target: str
    spelt: NotRequired[str]  # a program's path before its symlinks were resolved


class Mark(TypedDict):
    kind: Literal["mark"]
    phase: str
    id: str
    tool: str
    summary: str


class Question(TypedDict):
    kind: Literal["ask"]
    question: str


class Answer(TypedDict):
    kind: Literal["answer"]
    text: str
    allowed: NotRequired[bool]
    decision: NotRequired[str]
    answer: NotRequired[str | None]


AgentCall = PlainCall | Check | Mark | Question
