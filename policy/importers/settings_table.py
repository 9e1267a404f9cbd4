"""A table of an agent's settings that remembers which keys were read, so that none is dropped in silence."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NoReturn, TypeVar

from fumehood.base.errors import FumehoodError

T = TypeVar("T")
_MAX_SHOWN = 200


class Table:
    """Errors name keys and never values, which may be secrets."""

    def __init__(self, values: Mapping[str, object], file: str, key: str = "") -> None:
        self.key = key
        self._values = {name: value for name, value in values.items() if value is not None}
        self._file = file
        self._read: set[str] = set()
        self._opened: dict[str, Table] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def key_of(self, name: str) -> str:
        name = name if len(name) <= _MAX_SHOWN else f"{name[:_MAX_SHOWN]}..."
        spelt = name if re.fullmatch(r"[\w$-]+", name) else json.dumps(name, ensure_ascii=False)
        return f"{self.key}.{spelt}" if self.key else spelt

    def refuse(self, name: str, fault: str) -> NoReturn:
        raise FumehoodError(f"{self._file}: {self.key_of(name)} {fault}", "Mend that key, and import again.")

    def take(self, name: str) -> object:
        self._read.add(name)
        return self._values.get(name)

    def holds_table(self, name: str) -> bool:
        return isinstance(self._values.get(name), dict)

    def table(self, name: str) -> "Table":
        if not isinstance(values := self._values.get(name, {}), dict):
            self.refuse(name, "must be a table of keys")
        if name not in self._opened:
            self._opened[name] = Table(values, self._file, self.key_of(name))
        return self._opened[name]

    def tables(self, name: str) -> list["Table"]:
        items = self._list(name, dict, "tables")
        return [Table(item, self._file, f"{self.key_of(name)}[{at}]") for at, item in enumerate(items)]

    def texts(self, name: str) -> list[str]:
        return [text for text in map(str.strip, self._list(name, str, "strings")) if text]

    def text(self, name: str) -> str | None:
        value = self.take(name)
        if value is not None and not isinstance(value, str):
            self.refuse(name, "must be a string")
        return value

    def flag(self, name: str) -> bool | None:
        value = self.take(name)
        if value is not None and not isinstance(value, bool):
            self.refuse(name, "must be true or false, without quotes")
        return value

    def choice(self, name: str, choices: Collection[str]) -> str | None:
        value = self.text(name)
        if value is not None and value not in choices:
            self.refuse(name, f"must be one of: {', '.join(choices)}")
        return value

    def take_rest(self) -> Iterator[str]:
        """The keys that nothing has read. Of an unread table, only its own keys are named."""
        for name, value in self._values.items():
            if name in self._opened:
                yield from self._opened[name].take_rest()
            elif name not in self._read:
                self._read.add(name)
                inner = Table(value if isinstance(value, dict) else {}, self._file, self.key_of(name))
                yield from [*map(inner.key_of, inner)] or [inner.key]

    def _list(self, name: str, kind: type[T], plural: str) -> list[T]:
        value = self.take(name)
        items = [] if value is None else value if isinstance(value, list) else [value]
        fitting = [item for item in items if isinstance(item, kind)]
        if len(fitting) < len(items):
            self.refuse(name, f"must be a list of {plural}")
        return fitting
