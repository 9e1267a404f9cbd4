"""The shape of a policy file. Importing it costs pydantic's start-up."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema

from fumehood.base.durations import DURATION_PATTERN, parse_duration
from fumehood.base.errors import FumehoodError
from fumehood.base.text import Json
from fumehood.enforce.policy.commands import normal_form
from fumehood.enforce.policy.model import MAX_RULES

MAX_ENTRY_LENGTH = 4096
_MAX_SECONDS = 10**14
_MAX_EXECS = 2**31 - 1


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


def _command(spelling: str) -> str:
    try:
        normal_form(spelling)
    except FumehoodError as error:
        raise ValueError("has a rule that cannot be used") from error
    return spelling


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _seconds(value: object) -> object:
    try:
        return parse_duration(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("is not a duration") from None


_ENTRY = {"type": "string", "minLength": 1, "maxLength": MAX_ENTRY_LENGTH}
_ONE_OR_MORE = WithJsonSchema({"anyOf": [{"type": "array", "items": _ENTRY, "maxItems": MAX_RULES}, _ENTRY]})
_SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": _MAX_SECONDS}

Variable = Annotated[str, AfterValidator(_variable)]
Entries = Annotated[list[Annotated[str, AfterValidator(_entry)]], BeforeValidator(_listed), _ONE_OR_MORE]
Commands = Annotated[list[Annotated[str, AfterValidator(_command)]], BeforeValidator(_listed), _ONE_OR_MORE]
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


class Files(_Table):
    """What a session may write and read."""

    roots: Entries = _key("Workspace roots.", ["."])
    allow_write: Entries = _key("Writable, but no workspace: caches, an agent's own state.", ["~/.cache/pip"])
    deny_write: Entries = _key("Paths or globs that cannot be changed or made.", [":roots/.git/hooks"])
    deny_write_existing: Entries = _key(
        "As deny_write, for those that are there when the session starts.", [":roots/.envrc"]
    )
    deny_read: Entries = _key("Paths or globs that cannot be read, nor used otherwise.", [":roots/**/.env"])
    private_tmp: bool = _key("Gives the session its own /tmp and runtime folder.", True)


class Sockets(_Table):
    """Which Unix sockets a session may connect to."""

    allow: Entries = _key("Sockets that it may connect to.", ["/run/postgresql"])
    deny: Entries = _key("Sockets that it may not connect to.", [":roots/admin.sock"])


class Exec(_Table):
    """What a session may run. A program is a path, a folder, or a name on PATH."""

    deny: Entries = _key("Programs that may not run.", ["terraform"])
    only: Entries = _key("The only programs that may run.", ["/usr/bin"])
    deny_commands: Commands = _key("Commands that may not run: a program and its first words.", ["git push"])
    ask_commands: Commands = _key("Commands that wait for a person's approval.", ["npm publish"])


class Env(_Table):
    """The command's environment."""

    scrub: bool = _key("Drops variables that look like secrets.", True)
    keep: Variables = _key("Variables that scrub leaves alone.", ["NPM_TOKEN"])
    defaults: dict[Variable, Annotated[str, AfterValidator(_text)]] = _key(
        "Variables to set, unless the caller has set them.", {"CI": "1"}
    )


class Limits(_Table):
    """Where several sources give a limit, the smallest holds."""

    timeout: Duration = _key("Ends the session after this long: seconds, or 90s, 5m, 2h, 7d.", "30m")
    max_execs: Annotated[int, Field(gt=0, le=_MAX_EXECS)] = _key("Refuses each exec past this many.", 5000)
    ask_timeout: Duration = _key("An ask with no answer after this long is refused.", "5m")


class Feedback(_Table):
    """What the agent is told of its denials."""

    coarse: bool = _key("Tells it that it was refused, but no path or rule.", True)


class PolicyFile(_Table):
    """Rules for a Fumehood session. They add to the default policy and to those of other sources."""

    presets: Entries = _key("Presets to add.", ["dev"])
    files: Files = Field(default_factory=Files)
    sockets: Sockets = Field(default_factory=Sockets)
    exec: Exec = Field(default_factory=Exec)
    env: Env = Field(default_factory=Env)
    limits: Limits = Field(default_factory=Limits)
    feedback: Feedback = Field(default_factory=Feedback)


class _ForToml(GenerateJsonSchema):
    def default_schema(self, schema: Any) -> Json:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> Json:
    schema = PolicyFile.model_json_schema(schema_generator=_ForToml)
    return {"$schema": _ForToml.schema_dialect, **schema, "title": "Fumehood policy"}
