"""The shape of a policy file. Importing it costs pydantic's start-up."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from pydantic.json_schema import GenerateJsonSchema

from fumehood.base.errors import FumehoodError
from fumehood.base.text import Json
from fumehood.base.units import DURATION_PATTERN, parse_duration
from fumehood.policy.commands import normal_form
from fumehood.policy.credentials import check_credential
from fumehood.policy.hosts import parse_host
from fumehood.policy.model import MAX_RULES
from fumehood.policy.sources.document import to_credential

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


_ENTRY = {"type": "string", "minLength": 1, "maxLength": MAX_ENTRY_LENGTH}
_ONE_OR_MORE = WithJsonSchema({"anyOf": [{"type": "array", "items": _ENTRY, "maxItems": MAX_RULES}, _ENTRY]})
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


class Credential(_Table):
    """A key that stays outside the session."""

    variable: Entry = Field(description="The caller's variable that holds the key.")
    upstream: Entry = Field(description="The URL that gets it.")
    base_url_variable: Entry = Field(description="The variable in which programs look for that URL.")
    header: Entry = _key("The header that carries it. Default: Authorization.", "x-api-key")
    prefix: str = _key("What goes before it. Default: 'Bearer ' in Authorization, else nothing.", "token ")


def _check_credential(table: Credential) -> None:
    check_credential(to_credential(table.model_dump(exclude_unset=True)))


def _check_distinct(tables: list[Credential]) -> None:
    names = [name for each in tables for name in (each.variable, each.base_url_variable)]
    if len(set(names)) < len(names):
        raise FumehoodError("two credentials share a variable", "Give each its own two variables.")


Credentials = Annotated[
    list[Annotated[Credential, _checked_by(_check_credential)]], _checked_by(_check_distinct)
]
_CREDENTIAL = {
    "variable": "OPENAI_API_KEY",
    "upstream": "https://api.openai.com/v1",
    "base_url_variable": "OPENAI_BASE_URL",
}


class Network(_Table):
    """Which hosts a session may reach. A host is a name, *.name or an address, with or without a port."""

    only_hosts: Hosts = _key("The only hosts that it may reach.", ["pypi.org", "127.0.0.1:5432"])
    also_hosts: Hosts = _key("Added to only_hosts, if any source has those.", ["*.example.org:443"])
    enabled: bool = _key("If false, it reaches no host but those listed.", False)
    credentials: Credentials = _key(
        "Keys that a gateway adds to requests, outside the session.", [_CREDENTIAL]
    )


class Docker(_Table):
    """A container engine, by way of a gateway that judges each call."""

    socket: Entry = _key("The engine's Unix socket.", "/var/run/docker.sock")
    allow_buildkit: bool = _key("Lets BuildKit's tunnels pass, which the gateway cannot read.", True)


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
    network: Network = Field(default_factory=Network)
    docker: Docker = Field(default_factory=Docker)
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
