"""What `run` and `Session.exec` share: a command's arguments before it, and its result after it."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from fumehood.api.options import CommandOptions, StrPath
from fumehood.api.receipt import Change, Denial, Run
from fumehood.api.records import as_object
from fumehood.api.results import ExecResult, TimeoutExpired
from fumehood.observer.log.reader import known_event
from fumehood.session.agent.feedback import of_denials, of_secrets

if TYPE_CHECKING:
    from fumehood.observer.events import Deny, Event
    from fumehood.observer.receipt.model import Receipt

Args = StrPath | Sequence[StrPath]
_Result = TypeVar("_Result", bound=ExecResult)


def argv_of(args: Args, options: CommandOptions) -> list[str]:
    words = [*map(os.fsdecode, [args] if isinstance(args, str | bytes | os.PathLike) else args)]
    if not words or any("\0" in word for word in words):
        raise ValueError("a command needs a program, and no null byte")
    if options.get("executable") and not options.get("shell"):
        raise ValueError("executable can only name the shell, for shell=True")
    shell = os.fspath(options.get("executable") or "/bin/sh")
    return [shell, "-c", *words] if options.get("shell") else words


def folder_of(cwd: StrPath | None, start: str | None = None) -> str:
    folder = os.path.join(start or os.getcwd(), os.fspath(cwd or "")).rstrip("/") or "/"
    # The init would start the command elsewhere, and say nothing.
    if not stat.S_ISDIR(os.stat(folder).st_mode):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
    return folder


def environment_of(*given: Mapping[str, str] | None) -> dict[str, str]:
    chosen = next((each for each in given if each is not None), os.environ)
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in chosen.items()}
    if any("=" in name or "\0" in name + value for name, value in variables.items()):
        raise ValueError("a variable's name has an = in it, or it has a null byte")
    return variables


def events_since(log: int, offset: int) -> Iterator[Event]:
    with open(log, "rb", closefd=False) as file:
        file.seek(offset)
        yield from filter(None, (known_event(line.decode(errors="replace")) for line in file))


def own_events(events: Iterable[Event], pid: int | None) -> Iterator[Event]:
    """Those of the process and its descendants. Before its first exec it is nobody, and so is its denial."""
    own: set[int | None] = set()
    nobodys: list[Deny] = []
    for event in events:
        if event["kind"] == "exec":
            if event["parent"] in own or (not own and pid in (None, event["pid"])):
                own.add(event["id"])
                yield event
        elif event["kind"] == "deny" and not event["by"]:
            nobodys.append(event)
        elif event["kind"] == "change":
            continue  # the whole session's, if that has ended meanwhile
        elif event["kind"] == "lost" or event.get("id" if event["kind"] == "exit" else "by") in own:
            yield event
    yield from () if own else nobodys


def _feedback(receipt: Receipt) -> str:
    settings = receipt["policy"].get("feedback")
    is_coarse = isinstance(settings, dict) and bool(settings.get("coarse"))
    denials: list[Deny] = [
        {
            "kind": "deny",
            "time": "",
            "by": 0,
            "denied": each["kind"],
            "target": each["target"],
            "rule": each["rule"],
            "hint": each["hint"],
            "count": each["count"],
            "enforced": each["enforced"],
        }
        for each in receipt["denied"]
    ]
    programs = {run["id"]: run["exe"] for run in receipt["ran"]}
    opened = [
        (each["path"], programs.get(actor, "a program"))
        for each in receipt["read"] or ()
        for actor in each.get("unexpected_by", [])[:1]
    ]
    return "\n".join(
        filter(None, (of_denials(denials, coarse=is_coarse), of_secrets(opened, coarse=is_coarse)))
    )


def effects_in(receipt: Receipt) -> dict[str, Any]:
    """The fields of a result that come from the record."""
    return {
        "changed": [as_object(Change, each) for each in receipt["changed"]],
        "denied": [as_object(Denial, each) for each in receipt["denied"]],
        "ran": [as_object(Run, each) for each in receipt["ran"]],
        "complete": receipt["complete"],
        "feedback": _feedback(receipt),
    }


def checked(result: _Result, options: CommandOptions, session_timeout: float | None = None) -> _Result:
    if result.timed_out:
        raise TimeoutExpired(result, options.get("timeout") or session_timeout or 0)
    if options.get("check"):
        result.check_returncode()
    return result
