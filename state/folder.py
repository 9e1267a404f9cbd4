"""The state folder, as any user may read it. Nothing here needs root or Linux.

sessions/ID/effects.jsonl, summary.json    the record; for root and the owner
live/ID.lock, ID.json, ID.socket           until the session has been cleared up
snapshots/UID/                             file contents, and `query`'s cache; for root and that user
metrics/                                   counters; for everyone
keys/seal.pem, seal.pub                    the key that signs seals; its public half for everyone
deleted.jsonl                              the ids of the latest deleted records; for everyone
archives/                                  which records each archive has; for root
usage/UID                                  what a member's records may take at most; for root
"""

import os
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_json
from fumehood.base.paths import is_within
from fumehood.observer.metrics import SUMMARY_NAME
from fumehood.observer.metrics.counts import total

if TYPE_CHECKING:
    from fumehood.observer.events import Header
    from fumehood.observer.metrics.counters import CounterFolder


DEFAULT_STATE_FOLDER = "/var/lib/fumehood"
LOG_NAME = "effects.jsonl"
_SUMMARY_ARGUMENTS, _SUMMARY_ARGUMENT_LENGTH = 32, 200
_FILE_LOCK = struct.Struct("hhqqi4x")


class Summary(NamedTuple):
    """What `ls` shows, kept beside the log so that listing reads no log."""

    session: str
    name: str | None
    profile: str
    labels: dict[str, str]
    command: list[str]
    user: str
    uid: int
    caller_uid: int
    backend: str
    started_at: str
    state: str = "running"
    ended_at: str | None = None
    exit_code: int | None = None
    execs: int = 0
    changes: int = 0
    denials: int = 0  # with the audited ones
    audited: int | None = None  # what --audit let through; older versions did not store it
    roots: Sequence[str] = ()  # nor these two
    asks_waiting: int = 0

    @classmethod
    def of_header(cls, header: "Header") -> "Summary":
        brief = [argument[:_SUMMARY_ARGUMENT_LENGTH] for argument in header["command"][:_SUMMARY_ARGUMENTS]]
        return cls(
            session=header["session"],
            name=header["name"],
            profile=header["profile"],
            labels=header["labels"],
            command=brief,
            user=header["user"],
            uid=header["uid"],
            caller_uid=header["caller_uid"],
            backend=header["backend"],
            started_at=header["started_at"],
            roots=header["roots"],
        )

    def with_counts(self, counts: dict[str, int]) -> "Summary":
        return self._replace(
            execs=total(counts, "execs"),
            changes=total(counts, "file_changes"),
            denials=total(counts, "denials"),
            audited=total({key: count for key, count in counts.items() if key.endswith(" false")}, "denials"),
        )

    @property
    def is_live(self) -> bool:
        return self.state in ("running", "kept")


class Manifest(NamedTuple):
    """What a session has made on the host. Each thing is written here before it is made."""

    boot: str
    profile: str
    supervisor_pid: int
    scratch: str
    pins: str | None = None
    cgroup: str | None = None
    cgroup_id: int | None = None
    init_pid: int | None = None
    monitor_pid: int | None = None  # up to 0.1.0 the supervisor did that part too
    member_uid: int | None = None  # who started it through the service
    pinned_bytes: int = 0
    usual_parent: str | None = None  # the cgroup that it would lie in if it had no limits
    followed: str | None = None  # the cgroup of its containers, or the one that it is attached to
    attached_id: int | None = None  # of the latter, whose name may pass to another
    has_followed_rules: bool = False


class StateFolder:
    def __init__(self, path: str) -> None:
        self.path = path
        self.sessions = f"{path}/sessions"
        self.live = f"{path}/live"
        self.snapshots = f"{path}/snapshots"
        self.metrics = f"{path}/metrics"
        self.keys = f"{path}/keys"
        self.archives = f"{path}/archives"

    # A client's start needs neither the counters nor the log's reader, so both are imported at first use.
    @cached_property
    def counters(self) -> "CounterFolder":
        from fumehood.observer.metrics.counters import CounterFolder

        return CounterFolder(self.metrics, self.sessions)

    @classmethod
    def chosen(cls, flag: str | None, environment: Mapping[str, str]) -> "StateFolder":
        return cls(os.path.realpath(flag or environment.get("FUMEHOOD_STATE_DIR") or DEFAULT_STATE_FOLDER))

    def record(self, session: str) -> str:
        return f"{self.sessions}/{session}"

    def store(self, uid: int) -> str:
        return f"{self.snapshots}/{uid}"

    def log(self, session: str) -> str:
        return f"{self.record(session)}/{LOG_NAME}"

    def summary_path(self, session: str) -> str:
        return f"{self.record(session)}/{SUMMARY_NAME}"

    def live_file(self, session: str, suffix: str) -> str:
        return f"{self.live}/{session}.{suffix}"

    def is_supervised(self, session: str) -> bool:
        """Never ask this of the caller's own session: closing the file would drop its lock."""
        try:
            descriptor = os.open(self.live_file(session, "lock"), os.O_RDONLY)
        except OSError:
            return False
        try:
            import fcntl  # not at the top: records are also read where there is none

            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return True
        except ImportError:
            return False
        finally:
            os.close(descriptor)
        return False

    def lock_holder(self, session: str) -> int | None:
        """The pid of its monitor. Never ask this of the caller's own session."""
        import fcntl

        with suppress(OSError), open(self.live_file(session, "lock"), "rb") as lock:
            holder = fcntl.fcntl(lock, fcntl.F_GETLK, _FILE_LOCK.pack(fcntl.F_RDLCK, 0, 0, 0, 0))
            return max(0, _FILE_LOCK.unpack(holder)[-1]) or None
        return None

    def at_socket(self, session: str, action: Callable[[str], None]) -> None:
        """By way of a descriptor, since a socket's path has 108 bytes and a state folder's may not."""
        folder = os.open(self.live, os.O_PATH)
        try:
            action(f"/proc/self/fd/{folder}/{session}.socket")
        finally:
            os.close(folder)

    def manifest(self, session: str) -> Manifest | None:
        try:
            fields = read_json(self.live_file(session, "json"))
            return Manifest(**{name: fields[name] for name in Manifest._fields if name in fields})
        except (OSError, ValueError, TypeError):
            return None

    def uncleared(self) -> list[str]:
        return sorted(name.removesuffix(".lock") for name in _names(self.live) if name.endswith(".lock"))

    def is_uncleared(self, session: str) -> bool:
        return os.path.exists(self.live_file(session, "lock"))

    def stored_summary(self, session: str) -> Summary | None:
        """None if it is another user's, or damaged."""
        try:
            fields = read_json(self.summary_path(session))
            return Summary(**{name: fields[name] for name in Summary._fields if name in fields})
        except (OSError, ValueError, TypeError):
            return None

    def summary(self, session: str) -> Summary | None:
        summary = self.stored_summary(session)
        if summary is None or not summary.is_live or self.is_supervised(session):
            return summary
        # It may have ended in good order since the first look.
        summary = self.stored_summary(session)
        return self.orphaned(summary) if summary and summary.is_live else summary

    def orphaned(self, summary: Summary) -> Summary:
        """With its supervisor dead. The log decides, since it is closed before the summary."""
        from fumehood.observer.log.reader import ending_of

        summary = summary._replace(asks_waiting=0)
        with suppress(OSError):
            if end := ending_of(self.log(summary.session))[0]:
                return summary._replace(state="exited", ended_at=end["time"], exit_code=end["exit_code"])
        return summary._replace(state="abandoned")

    def live_namesake(self, name: str) -> Summary | None:
        summaries = filter(None, map(self.summary, self.uncleared()))
        return next((each for each in summaries if each.name == name and each.is_live), None)

    def recorded(self) -> list[str]:
        return [name for name in _names(self.sessions) if name.isalnum()]

    def summaries(self) -> list[Summary]:
        """All that this process may read, the latest first."""
        found = filter(None, map(self.summary, _names(self.sessions)))
        return sorted(found, key=lambda summary: summary.started_at, reverse=True)

    def roots_of(self, session: str) -> list[str]:
        from fumehood.observer.log.reader import LogReader

        with suppress(OSError, FumehoodError), open(self.log(session), "rb") as file:
            return LogReader(file, file.name).header["roots"]
        return []

    def find(self, reference: str, uid: int, *, any_readable: bool = False) -> Summary:
        """By id, name, unique prefix, `last` or `here`, among this user's sessions. Root has them all.

        With `any_readable`, those of others count too if this process can read them, as a responder's can.
        """

        def is_visible(summary: Summary) -> bool:
            return any_readable or uid in (0, summary.uid)

        if reference.isalnum() and (exact := self.summary(reference)) and is_visible(exact):
            return exact
        # Spares `exec` the reading of every record.
        if (namesake := self.live_namesake(reference)) and uid in (0, namesake.uid):
            return namesake
        visible = list(filter(is_visible, self.summaries()))
        own = (summary for summary in visible if uid in (summary.uid, summary.caller_uid))
        named = [summary for summary in visible if summary.name == reference]
        if reference == "last":
            matches = list(islice(own, 1))
        elif reference == "here" and not named:
            matches = list(islice((each for each in own if is_in_any(self.roots_of(each.session))), 1))
            if not matches:
                raise FumehoodError(
                    f"no session of yours in {self.path} has a root that holds the current folder",
                    "Change to a folder that one worked in, or give an id from `fumehood ls`.",
                )
        else:
            named = [each for each in named if uid in (0, each.uid)] or named
            # An abandoned session may still have processes, which `stop NAME` should reach.
            matches = sorted(named, key=lambda summary: not self.is_uncleared(summary.session))[:1]
            matches = matches or [
                each for each in visible if reference and each.session.startswith(reference)
            ]
        if len(matches) > 1:
            raise FumehoodError(
                f"{len(matches)} sessions begin with {reference}", "Give more of the id: see `fumehood ls`."
            )
        if not matches:
            raise FumehoodError(
                f"no session of yours in {self.path} matches '{reference}'",
                "See `fumehood ls`; another state folder needs --state-dir.",
            )
        return matches[0]


def is_in_any(roots: list[str]) -> bool:
    """Whether the current folder is."""
    try:
        here = os.getcwd()
    except FileNotFoundError:
        return False
    return any(is_within(here, root) for root in roots)


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
    except (PermissionError, NotADirectoryError) as error:
        raise FumehoodError(
            f"the state folder cannot be read: {folder}: {error.strerror}",
            "Check --state-dir. From inside a session, records cannot be read at all.",
        ) from None
