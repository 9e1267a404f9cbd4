"""Reading records, which works on any system."""

import copy
import dataclasses
import os
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, TypeVar, cast

from fumehood.api.options import StrPath
from fumehood.api.receipt import Receipt
from fumehood.base.errors import explain
from fumehood.cli.commands.ls import up_to_date
from fumehood.cli.record import open_path, path_of
from fumehood.observer.receipt.fold import fold_receipt
from fumehood.observer.receipt.markdown import markdown
from fumehood.observer.receipt.text import render
from fumehood.state.folder import StateFolder

if typing.TYPE_CHECKING:
    from fumehood.observer.receipt import model

_T = TypeVar("_T")


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(error) from error


@cache
def _converter(hint: Any) -> Callable[[Any], Any]:
    arguments = typing.get_args(hint)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        fields = [(each.name, _converter(cast(Any, each.type))) for each in dataclasses.fields(hint)]
        return lambda stored: hint(*(convert(stored.get(name)) for name, convert in fields))
    if isinstance(hint, types.UnionType):
        inner = _converter(arguments[0])
        return lambda stored: None if stored is None else inner(stored)
    if typing.get_origin(hint) is list:
        item = _converter(arguments[0])
        return lambda stored: [*map(item, stored)]
    return lambda stored: stored


def as_object(kind: type[_T], stored: Mapping[str, object]) -> _T:
    """A field that the JSON leaves out becomes None."""
    return cast(_T, _converter(cast(Any, kind))(stored))


def state_folder(state_dir: StrPath | None) -> StateFolder:
    return StateFolder.chosen(None if state_dir is None else os.fspath(state_dir), os.environ)


class Record:
    """A session's record, as it stood when it was opened."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        with explained(), open_path(path) as record:
            self._receipt: model.Receipt = fold_receipt(record.log, is_supervised=record.is_supervised)

    @cached_property
    def receipt(self) -> Receipt:
        return as_object(Receipt, self._receipt)

    def json(self) -> dict[str, Any]:
        """The receipt as `fumehood show --json` has it."""
        return copy.deepcopy(dict(self._receipt))

    def text(self) -> str:
        """The receipt as `fumehood show` prints it."""
        return render(self._receipt, brief=False)

    def markdown(self) -> str:
        """The receipt as `--summary` writes it."""
        return markdown(self._receipt, self._receipt["exit_code"], None)

    def events(self) -> Iterator[dict[str, Any]]:
        with explained(), open_path(self.path) as record:
            yield from map(dict, record.log.known_events())


def open_record(record: StrPath, *, state_dir: StrPath | None = None) -> Record:
    """By a session's id or name, or the path of a bundle or an effect log."""

    def log_of(session: str) -> str:
        state = state_folder(state_dir)
        return state.log(state.find(session, os.getuid(), any_readable=True).session)

    is_a_file = not isinstance(record, str) or record.endswith((".zip", ".jsonl", ".gz"))
    return Record(path_of(os.path.abspath(record) if is_a_file else str(record), log_of))


@dataclass(frozen=True)
class SessionInfo:
    """An entry of `fumehood ls --json`."""

    session: str
    name: str | None
    profile: str
    labels: dict[str, str]
    command: list[str]
    user: str
    backend: str
    roots: list[str]
    state: str
    started_at: str
    ended_at: str | None
    exit_code: int | None
    execs: int
    changes: int
    denials: int
    asks_waiting: int


def list_sessions(*, state_dir: StrPath | None = None) -> list[SessionInfo]:
    """Those that the caller may read, the latest first."""
    state = state_folder(state_dir)
    with explained():
        return [as_object(SessionInfo, up_to_date(state, each)._asdict()) for each in state.summaries()]
