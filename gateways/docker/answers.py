"""Typed views of what the engine says about a container, a volume or a network.

A field is checked when it is read. If one that a decision rests on is missing or of another type, the
KeyError or TypeError ends the client's connection, and its call is not sent.
"""

import json
from collections.abc import Iterator
from typing import TypeVar

from fumehood.gateways.docker.access import Volume
from fumehood.gateways.docker.binds import Bind
from fumehood.gateways.docker.documents import JsonObject, JsonValue

_Value = TypeVar("_Value")


def parse_answer(body: bytes) -> JsonObject:
    """Empty unless the body is a JSON object."""
    try:
        document: JsonValue = json.loads(body)
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _checked(value: JsonValue, kind: type[_Value]) -> _Value:
    if not isinstance(value, kind):
        raise TypeError(f"the engine's answer has a {type(value).__name__} in place of a {kind.__name__}")
    return value


class ContainerInfo:
    def __init__(self, fields: JsonObject) -> None:
        self._fields = fields

    @property
    def id(self) -> str:
        return _checked(self._fields["Id"], str)

    @property
    def name(self) -> str:
        return str(self._fields.get("Name") or self.id[:12]).removeprefix("/")

    def addresses_as(self, name: str) -> Iterator[str]:
        """In each network where it has that name, which is in lower case."""
        settings: JsonObject = _checked(self._fields["NetworkSettings"], dict)
        networks: JsonObject = _checked(settings.get("Networks") or {}, dict)
        for each in networks.values():
            network: JsonObject = _checked(each, dict)
            aliases: list[JsonValue] = _checked(network.get("Aliases") or [], list)
            if name in (str(alias).lower() for alias in (self.name, self.id[:12], *aliases)):
                yield str(network.get("IPAddress"))

    def mounts(self) -> Iterator[Bind | Volume]:
        mounts: list[JsonValue] = _checked(self._fields.get("Mounts") or [], list)
        for each in mounts:
            mount: JsonObject = _checked(each, dict)
            if mount.get("Type") == "bind":
                yield Bind(_checked(mount["Source"], str))
            elif name := mount.get("Name"):
                yield Volume(str(name))


class VolumeInfo:
    def __init__(self, fields: JsonObject) -> None:
        self._fields = fields
        self.created_at = fields.get("CreatedAt")
        self.driver = str(fields.get("Driver", ""))

    @property
    def name(self) -> str:
        return _checked(self._fields["Name"], str)

    @property
    def options(self) -> JsonObject:
        return _checked(self._fields.get("Options") or {}, dict)


class NetworkInfo:
    def __init__(self, fields: JsonObject) -> None:
        self._fields = fields
        self.driver = str(fields.get("Driver", "bridge"))

    @property
    def id(self) -> str:
        return _checked(self._fields["Id"], str)

    @property
    def name(self) -> str:
        return _checked(self._fields["Name"], str)

    def name_or(self, default: str) -> str:
        return str(self._fields.get("Name", default))
