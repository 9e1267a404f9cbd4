"""The kinds of value that a rule can have: how each is read, stored, shown and added up over sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from fumehood.base.units import parse_duration, parse_size

T = TypeVar("T")
MAX_COUNT = 2**31 - 1
MAX_PORTS = 64  # in one list
MEMORY_RANGE, CPU_RANGE = (16 << 20, 1 << 50), (0.01, 8192)


class Credential(NamedTuple):
    """A key that stays outside the session."""

    variable: str  # holds the key for the caller, and a placeholder in the session
    upstream: str  # the only URL that gets it
    base_url_variable: str  # leads the session to the gateway
    header: str = "Authorization"
    prefix: str = "Bearer "

    def __str__(self) -> str:
        return f"{self.variable} for {self.upstream}"

    @classmethod
    def from_toml(cls, table: Mapping[str, str]) -> "Credential":
        """Headers other than Authorization take the bare key, unless the table gives a prefix."""
        is_bare = table.get("header", "authorization").lower() != "authorization"
        return cls(**{"prefix": "", **table} if is_bare else table)


class Kind(Generic[T]):
    default: T  # of a rule that no source sets

    def combine(self, values: Sequence[T]) -> T:
        """Of the sources that set the rule, in their order. There is at least one."""
        raise NotImplementedError

    def from_flag(self, text: str) -> object:
        """The value, or one entry of a list. Raises ValueError, with a message for the user."""
        return text

    def from_toml(self, value: Any) -> T:
        """The schema has passed `value`."""
        return self.from_json(value)

    def to_json(self, value: T) -> object:
        return value

    def from_json(self, stored: object) -> T:
        """Raises TypeError for any other shape."""
        raise NotImplementedError

    def texts(self, value: T) -> Iterable[str]:
        """One for each entry, and none if the rule is not set."""
        return () if value == self.default else (str(value),)


class Entries(Kind[tuple[str, ...]]):
    """A list of strings, to which each source adds."""

    default = ()

    def __init__(self, *, is_resolved: bool = True) -> None:
        # combine.py works out what each entry means on the host, and notes its source.
        self.is_resolved = is_resolved

    def combine(self, values: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(entry for entries in values for entry in entries))

    def from_toml(self, value: str | list[str]) -> tuple[str, ...]:
        return (value,) if isinstance(value, str) else tuple(value)

    def from_json(self, stored: object) -> tuple[str, ...]:
        if isinstance(stored, list | tuple) and all(isinstance(each, str) for each in stored):
            return tuple(stored)
        raise TypeError

    def texts(self, value: tuple[str, ...]) -> Iterable[str]:
        return value


class Ports(Entries):
    """TCP ports, each as text. With `in_pairs`, HOSTPORT:PORT too."""

    def __init__(self, *, in_pairs: bool) -> None:
        super().__init__()
        self._in_pairs = in_pairs

    def from_flag(self, text: str) -> str:
        parts = text.split(":", self._in_pairs)
        if not all(re.fullmatch("[0-9]{1,5}", each) and 0 < int(each) < 1 << 16 for each in parts):
            pairs = ", or HOSTPORT:PORT; the address is always loopback" * self._in_pairs
            raise ValueError(f"'{text[:100]}' is no TCP port from 1 to 65535{pairs}")
        return ":".join(dict.fromkeys(str(int(each)) for each in parts))

    def from_toml(self, value: str | int | list[Any]) -> tuple[str, ...]:
        return tuple(self.from_flag(str(each)) for each in (value if isinstance(value, list) else [value]))

    def from_json(self, stored: object) -> tuple[str, ...]:
        try:
            return tuple(map(self.from_flag, super().from_json(stored)))
        except ValueError:
            raise TypeError from None


class Switch(Kind[bool]):
    """Any source can flip it, and none can flip it back."""

    def __init__(self, *, default: bool) -> None:
        self.default = default

    def combine(self, values: Sequence[bool]) -> bool:
        return not self.default

    def from_json(self, stored: object) -> bool:
        if isinstance(stored, bool):
            return stored
        raise TypeError

    def texts(self, value: bool) -> Iterable[str]:
        return () if value == self.default else (str(value).lower(),)


class Limit(Kind[Any]):
    """A number, or None. The smallest holds, so that no source lifts another's."""

    default = None

    def combine(self, values: Sequence[float]) -> float:
        return min(values)

    def from_json(self, stored: object) -> float | None:
        if stored is None or isinstance(stored, int | float):
            return stored
        raise TypeError


class Count(Limit):
    def from_flag(self, text: str) -> int:
        if not (text.isdecimal() and 0 < int(text) <= MAX_COUNT):
            raise ValueError(f"'{text}' is not a whole number from 1 to {MAX_COUNT}")
        return int(text)


class Duration(Limit):
    """In seconds."""

    def from_flag(self, text: str) -> float:
        if not (seconds := parse_duration(text)):
            raise ValueError("it must be more than zero")
        return seconds

    def from_toml(self, value: str | float) -> float:
        return parse_duration(value) if isinstance(value, str) else float(value)


class Memory(Limit):
    """In bytes."""

    def from_flag(self, text: str) -> int:
        if not MEMORY_RANGE[0] <= (size := parse_size(text)) <= MEMORY_RANGE[1]:
            raise ValueError(f"'{text}' is not from 16M to 1024T; a bare number counts bytes")
        return size

    def from_toml(self, value: str | int) -> int:
        return self.from_flag(str(value))


class Cpus(Limit):
    def from_flag(self, text: str) -> float:
        if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text) and CPU_RANGE[0] <= float(text) <= CPU_RANGE[1]):
            raise ValueError(f"'{text[:100]}' is not a number of CPUs from 0.01 to 8192, such as 2 or 0.5")
        return float(text)

    def from_toml(self, value: str | float) -> float:
        return self.from_flag(str(value))


class Text(Kind[str | None]):
    """One string. The last source to give one has its way."""

    default = None

    def combine(self, values: Sequence[str | None]) -> str | None:
        return values[-1]

    def from_flag(self, text: str) -> str:
        if not text:
            raise ValueError("it is empty")
        return text

    def from_json(self, stored: object) -> str | None:
        if stored is None or isinstance(stored, str):
            return stored
        raise TypeError


class Level(Text):
    """One of some words, of which each asks for more than the one before. The highest holds."""

    def __init__(self, *words: str) -> None:
        self.words = words

    def combine(self, values: Sequence[str | None]) -> str | None:
        return max(filter(None, values), key=self.words.index)

    def from_flag(self, text: str) -> str:
        if text not in self.words:
            raise ValueError(f"'{text}' is none of {', '.join(self.words)}")
        return text

    def from_json(self, stored: object) -> str | None:
        if stored not in (None, *self.words):
            raise TypeError
        return super().from_json(stored)


class AddressRange(Text):
    """Of IPv4 addresses that a program can connect to, as 198.18.0.0/15."""

    def from_flag(self, text: str) -> str:
        from ipaddress import IPv4Network

        try:
            network = IPv4Network(text)
        except ValueError:
            network = IPv4Network("0.0.0.0/0")
        if not 8 <= network.prefixlen <= 24 or network.is_multicast or network[0].packed[0] in (0, 127, 255):
            raise ValueError(f"'{text[:100]}' is no range of ordinary IPv4 addresses, from a /8 to a /24")
        return str(network)

    def from_json(self, stored: object) -> str | None:
        try:
            return None if (text := super().from_json(stored)) is None else self.from_flag(text)
        except ValueError:
            raise TypeError from None


class Pairs(Kind[Mapping[str, str]]):
    """Names with values. Of those that share a name, the last holds."""

    default = MappingProxyType({})

    def combine(self, values: Sequence[Mapping[str, str]]) -> Mapping[str, str]:
        return {name: text for pairs in values for name, text in pairs.items()}

    def to_json(self, value: Mapping[str, str]) -> object:
        return dict(value)

    def from_json(self, stored: object) -> Mapping[str, str]:
        if isinstance(stored, dict) and all(isinstance(each, str) for each in stored.values()):
            return dict(stored)
        raise TypeError

    def texts(self, value: Mapping[str, str]) -> Iterable[str]:
        return (f"{name}={text}" for name, text in value.items())


class Credentials(Kind[tuple[Credential, ...]]):
    """Of those that share a variable, the last holds."""

    default = ()

    def combine(self, values: Sequence[tuple[Credential, ...]]) -> tuple[Credential, ...]:
        return tuple({each.variable: each for credentials in values for each in credentials}.values())

    def from_toml(self, value: list[Mapping[str, str]]) -> tuple[Credential, ...]:
        return tuple(map(Credential.from_toml, value))

    def to_json(self, value: tuple[Credential, ...]) -> object:
        return [each._asdict() for each in value]

    def from_json(self, stored: Any) -> tuple[Credential, ...]:
        try:
            return tuple(Credential(*(str(each[name]) for name in Credential._fields)) for each in stored)
        except KeyError:
            raise TypeError from None

    def texts(self, value: tuple[Credential, ...]) -> Iterable[str]:
        return map(str, value)


# sources/schema.py says what a policy file may give for each.
PATHS = Entries()
GLOBS = Entries()
EXISTING_GLOBS = Entries()  # those that are not there at the start are dropped
SOCKETS = Entries()
PROGRAMS = Entries()
COMMANDS = Entries()
HOSTS = Entries()
PORTS = Ports(in_pairs=False)
PORT_PAIRS = Ports(in_pairs=True)
NAMES = Entries(is_resolved=False)
VARIABLES = Entries(is_resolved=False)
OFF = Switch(default=False)
ON = Switch(default=True)
COUNT = Count()
DURATION = Duration()
MEMORY = Memory()
CPUS = Cpus()
TEXT = Text()
ADDRESS_RANGE = AddressRange()
READ_LEVEL = Level("none", "secrets", "roots", "all")
PAIRS = Pairs()
CREDENTIALS = Credentials()
