"""The shape of a policy file, made from the table of rules. Importing it costs pydantic's start-up."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    create_model,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from fumehood.base.errors import FumehoodError
from fumehood.base.units import DURATION_PATTERN, parse_duration
from fumehood.policy import kinds
from fumehood.policy.commands import normal_form
from fumehood.policy.credentials import check_credential
from fumehood.policy.hosts import parse_host
from fumehood.policy.model import MAX_RULES
from fumehood.policy.table import ROWS, SECTIONS, keys_of, with_additions

MAX_ENTRY_LENGTH = 4096
_MAX_SECONDS = 10**14


def _text(value: str) -> str:
    if "\0" in value:
        raise ValueError("holds a NUL character")
    return value


def _entry(value: str) -> str:
    if not value.strip():
        raise ValueError("has an empty entry")
    if len(value) > MAX_ENTRY_LENGTH:
        raise ValueError(f"has an entry of more than {MAX_ENTRY_LENGTH:,} characters")
    return _text(value)


def _variable(name: str) -> str:
    if "=" in name:
        raise ValueError("has '=' in a variable's name")
    return _entry(name)


def _checked_by(check: Callable[[Any], object]) -> AfterValidator:
    def checked(value: object) -> object:
        try:
            check(value)
        except FumehoodError as error:
            raise ValueError("has a rule that cannot be used") from error
        return value

    return AfterValidator(checked)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _seconds(value: object) -> object:
    try:
        return parse_duration(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("is not a duration") from None


def _parsed_as(kind: kinds.Kind[Any], what: str) -> BeforeValidator:
    def parsed(value: object) -> object:
        try:
            kind.from_toml(value)
        except (ValueError, TypeError):
            raise ValueError(f"takes {what}") from None
        return value

    return BeforeValidator(parsed)


def _ports(kind: kinds.Ports, what: str, pattern: str) -> object:
    port = [{"type": "integer", "minimum": 1, "maximum": 65535}, {"type": "string", "pattern": pattern}]
    shape = {"anyOf": [{"type": "array", "items": {"anyOf": port}, "maxItems": kinds.MAX_PORTS}, *port]}
    return Annotated[object, _parsed_as(kind, what), WithJsonSchema(shape)]


_ENTRY = {"type": "string", "minLength": 1, "maxLength": MAX_ENTRY_LENGTH}
_ONE_OR_MORE = WithJsonSchema({"anyOf": [{"type": "array", "items": _ENTRY, "maxItems": MAX_RULES}, _ENTRY]})
_SIZE = {"type": "string", "pattern": r"^\s*[0-9]+(\.[0-9]+)? ?([KMGTkmgt][Ii]?)?[Bb]?\s*$"}
_SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": _MAX_SECONDS}

Variable = Annotated[str, AfterValidator(_variable)]
Entries = Annotated[list[Annotated[str, AfterValidator(_entry)]], BeforeValidator(_listed), _ONE_OR_MORE]
Commands = Annotated[list[Annotated[str, _checked_by(normal_form)]], BeforeValidator(_listed), _ONE_OR_MORE]
Hosts = Annotated[list[Annotated[str, _checked_by(parse_host)]], BeforeValidator(_listed), _ONE_OR_MORE]
Entry = Annotated[str, AfterValidator(_entry), WithJsonSchema(_ENTRY)]
Variables = Annotated[list[Variable], BeforeValidator(_listed), _ONE_OR_MORE]
Duration = Annotated[
    float,
    Field(gt=0, le=_MAX_SECONDS, allow_inf_nan=False),
    BeforeValidator(_seconds),
    WithJsonSchema({"anyOf": [_SECONDS, {"type": "string", "pattern": DURATION_PATTERN}]}),
]


def _key(description: str, example: object) -> Any:
    """A key that may be left out. TOML has no null, so None is no part of its type."""
    return Field(None, description=description, examples=[example])


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Credential(_Table):
    """A key that stays outside the session."""

    variable: Entry = Field(description="The caller's variable that holds the key.")
    upstream: Entry = Field(description="The URL that gets it.")
    base_url_variable: Entry = Field(description="The variable in which programs look for that URL.")
    header: Entry = _key("The header that carries it. Default: Authorization.", "x-api-key")
    prefix: str = _key("What goes before it. Default: 'Bearer ' in Authorization, else nothing.", "token ")


def _check_credential(table: Credential) -> None:
    check_credential(kinds.Credential.from_toml(table.model_dump(exclude_unset=True)))


def _check_distinct(tables: list[Credential]) -> None:
    names = [name for each in tables for name in (each.variable, each.base_url_variable)]
    if len(set(names)) < len(names):
        raise FumehoodError("two credentials share a variable", "Give each its own two variables.")


Credentials = Annotated[
    list[Annotated[Credential, _checked_by(_check_credential)]], _checked_by(_check_distinct)
]

# What a file may give for each kind of value.
_TYPES: dict[object, object] = {
    **dict.fromkeys((kinds.PATHS, kinds.GLOBS, kinds.EXISTING_GLOBS), Entries),
    **dict.fromkeys((kinds.SOCKETS, kinds.PROGRAMS, kinds.NAMES), Entries),
    kinds.COMMANDS: Commands,
    kinds.HOSTS: Hosts,
    kinds.PORTS: _ports(kinds.PORTS, "ports from 1 to 65535", "^[0-9]{1,5}$"),
    kinds.PORT_PAIRS: _ports(kinds.PORT_PAIRS, "ports, or HOSTPORT:PORT", "^[0-9]{1,5}(:[0-9]{1,5})?$"),
    kinds.ADDRESS_RANGE: Annotated[str, _parsed_as(kinds.ADDRESS_RANGE, "an IPv4 range, from a /8 to a /24")],
    kinds.VARIABLES: Variables,
    kinds.OFF: bool,
    kinds.ON: bool,
    kinds.COUNT: Annotated[int, Field(gt=0, le=kinds.MAX_COUNT)],
    kinds.DURATION: Duration,
    kinds.MEMORY: Annotated[
        object,
        _parsed_as(kinds.MEMORY, 'a size from 16M to 1024T, such as "4G"'),
        WithJsonSchema({"anyOf": [{"type": "integer", "minimum": kinds.MEMORY_RANGE[0]}, _SIZE]}),
    ],
    kinds.CPUS: Annotated[
        object,
        _parsed_as(kinds.CPUS, "a number of CPUs from 0.01 to 8192"),
        WithJsonSchema({"type": "number", "minimum": kinds.CPU_RANGE[0], "maximum": kinds.CPU_RANGE[1]}),
    ],
    kinds.TEXT: Entry,
    kinds.READ_LEVEL: Literal[kinds.READ_LEVEL.words],
    kinds.PAIRS: dict[Variable, Annotated[str, AfterValidator(_text)]],
    kinds.CREDENTIALS: Credentials,
}


def _model(name: str, about: str, section: str, **inner: type[_Table]) -> type[_Table]:
    """Of a section's keys, each followed by those that add to it, and then of the sections within it."""
    fields: dict[str, Any] = {}
    for field in keys_of(section).values():
        for row in (ROWS[each] for each in with_additions(field)):
            fields[row.name] = (_TYPES[row.kind], _key(row.about, row.example))
    fields |= {key: (model, Field(default_factory=model)) for key, model in inner.items()}
    return create_model(name, __base__=_Table, __doc__=about, **fields)


PolicyFile = _model(
    "PolicyFile",
    "Rules for a Fumehood session. They add to the default policy and to those of other sources.",
    "",
    **{section: _model(section.title(), about, section) for section, about in SECTIONS.items()},
)


class _ForToml(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, object]:
    schema = PolicyFile.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "Fumehood policy"}
