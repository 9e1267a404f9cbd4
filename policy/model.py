"""Rules as they were asked for, and the policy in force that they come to."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Any, NamedTuple

from fumehood.base.text import Json

MAX_RULES = 4096
ASK_SECONDS = 300.0
GRANT = "granted by "  # begins the source of a rule that was added to a live session
COMMAND_LINE = "the command line"
_EMPTY: Mapping[str, str] = MappingProxyType({})

# Each policy key, with the field that holds it in a Request and in a Policy.
KEYS = {
    "files": {
        "roots": "roots",
        "allow_write": "allow_write",
        "deny_write": "deny_write",
        "deny_read": "deny_read",
        "private_tmp": "private_tmp",
    },
    "sockets": {"allow": "allow_sockets", "deny": "deny_sockets"},
    "exec": {
        "deny": "deny_exec",
        "only": "only_exec",
        "deny_commands": "deny_commands",
        "ask_commands": "ask_commands",
    },
    "network": {"only_hosts": "only_hosts", "enabled": "network_enabled", "credentials": "credentials"},
    "docker": {"socket": "docker_socket", "allow_buildkit": "allow_buildkit"},
    "env": {"scrub": "scrub_env", "keep": "keep_env", "defaults": "env_defaults"},
    "limits": {"timeout": "timeout", "max_execs": "max_execs", "ask_timeout": "ask_timeout"},
    "feedback": {"coarse": "coarse_feedback"},
}


class Credential(NamedTuple):
    """A key that stays outside the session."""

    variable: str  # holds the key for the caller, and a placeholder in the session
    upstream: str  # the only URL that gets it
    base_url_variable: str  # leads the session to the gateway
    header: str = "Authorization"
    prefix: str = "Bearer "

    def __str__(self) -> str:
        return f"{self.variable} for {self.upstream}"


class RuleSource(NamedTuple):
    """The rules of one source, as they were spelt there."""

    source: str = COMMAND_LINE  # "preset NAME", or a file's path
    folder: str | None = None  # where relative paths start, if not in the current folder
    file: str | None = None  # the policy file, which no session may change
    presets: tuple[str, ...] = ()

    roots: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    also_hosts: tuple[str, ...] = ()  # as only_hosts, but only if some source has those
    deny_write_existing: tuple[str, ...] = ()  # as deny_write, for those that are there at the start
    deny_read: tuple[str, ...] = ()
    private_tmp: bool = False
    allow_sockets: tuple[str, ...] = ()
    deny_sockets: tuple[str, ...] = ()
    deny_exec: tuple[str, ...] = ()
    only_exec: tuple[str, ...] = ()
    scrub_env: bool = False
    keep_env: tuple[str, ...] = ()
    env_defaults: Mapping[str, str] = _EMPTY
    timeout: float | None = None
    max_execs: int | None = None
    deny_commands: tuple[str, ...] = ()
    ask_commands: tuple[str, ...] = ()
    ask_timeout: float | None = None
    coarse_feedback: bool = False
    only_hosts: tuple[str, ...] = ()
    network_enabled: bool = True
    credentials: tuple[Credential, ...] = ()
    docker_socket: str | None = None
    allow_buildkit: bool = False

    def to_json(self) -> dict[str, object]:
        """Each field that is set, under its own name."""
        fields = {**self._asdict(), "env_defaults": dict(self.env_defaults)}
        fields["credentials"] = tuple(each._asdict() for each in self.credentials)
        return {name: value for name, value in fields.items() if value != self._field_defaults[name]}

    @classmethod
    def from_json(cls, stored: object) -> "RuleSource":
        """Raises ValueError for any other shape, and for an unknown rule, which must not be dropped."""
        if not isinstance(stored, dict) or not stored.keys() <= set(cls._fields):
            raise ValueError("the rules are damaged, or come from a later version")
        return cls(**{name: _checked(name, value) for name, value in stored.items()})


class Policy(NamedTuple):
    """Every path is absolute and resolved. `deny_write` and `deny_read` hold patterns: see globs.py."""

    roots: tuple[str, ...] = ()
    allow_write: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    deny_read: tuple[str, ...] = ()
    private_tmp: bool = False
    allow_sockets: tuple[str, ...] = ()
    deny_sockets: tuple[str, ...] = ()
    deny_exec: tuple[str, ...] = ()
    only_exec: tuple[str, ...] = ()
    scrub_env: bool = False
    keep_env: tuple[str, ...] = ()
    env_defaults: Mapping[str, str] = _EMPTY
    timeout: float | None = None
    max_execs: int | None = None
    deny_commands: tuple[str, ...] = ()
    ask_commands: tuple[str, ...] = ()
    ask_timeout: float | None = None
    coarse_feedback: bool = False
    only_hosts: tuple[str, ...] = ()
    network_enabled: bool = True
    credentials: tuple[Credential, ...] = ()
    docker_socket: str | None = None
    allow_buildkit: bool = False

    audit: bool = False
    presets: tuple[str, ...] = ()
    sources: Mapping[str, str] = _EMPTY  # by a rule's name, unless it came from the command line

    # What the default policy means on this host.
    git_folders: tuple[str, ...] = ()
    shared_memory: tuple[str, ...] = ()
    service_sockets: tuple[str, ...] = ()
    engine_sockets: tuple[str, ...] = ()
    kernel_folders: tuple[str, ...] = ()
    installation: tuple[str, ...] = ()
    policy_files: tuple[str, ...] = ()
    records: tuple[str, ...] = ()
    temporary_folders: tuple[str, ...] = ()  # /tmp and the runtime folder, which private_tmp replaces
    scratch: str | None = None
    home: str = "/"
    cwd: str = "/"

    @property
    def holds_execs(self) -> bool:
        """Only then does an exec wait for the supervisor."""
        return bool(self.max_execs or self.deny_commands or self.ask_commands) and not self.audit

    @property
    def limits_network(self) -> bool:
        return bool(self.only_hosts) or not self.network_enabled

    @property
    def network_rule(self) -> str:
        """What refuses a host when the network is limited."""
        return "only-host: not on the list" if self.only_hosts else "no-network"

    @property
    def has_gateways(self) -> bool:
        return self.limits_network or bool(self.credentials or self.docker_socket)

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each value that is set, beside its policy key."""
        fields = {f"{section}.{key}": name for section, keys in KEYS.items() for key, name in keys.items()}
        for key, name in (fields | {"audit": "audit"}).items():
            value = getattr(self, name)
            if isinstance(value, Mapping):
                yield from ((key, f"{variable}={text}") for variable, text in value.items())
            elif isinstance(value, tuple):
                yield from ((key, str(item)) for item in value)
            elif value != self._field_defaults[name]:
                yield key, str(value).lower() if isinstance(value, bool) else str(value)

    def to_json(self) -> Json:
        """Users' rules go under their policy keys."""
        fields = {
            name: dict(value) if isinstance(value, Mapping) else value
            for name, value in self._asdict().items()
        }
        fields["credentials"] = [each._asdict() for each in self.credentials]
        sections = {
            section: {key: fields.pop(name) for key, name in keys.items()} for section, keys in KEYS.items()
        }
        # As pairs, since a name may hold bytes that a JSON key cannot.
        sources = [{"rule": rule, "source": source} for rule, source in fields.pop("sources").items()]
        general = {"audit": fields.pop("audit"), "presets": fields.pop("presets"), "sources": sources}
        return {**sections, **general, "defaults": fields}

    @classmethod
    def from_json(cls, stored: Json) -> "Policy":
        """Undoes `to_json`, of this version or an earlier one. Raises ValueError for any other shape."""
        try:
            fields = {
                **stored["defaults"],
                **{key: stored[key] for key in stored.keys() & {"audit", "presets"}},
            }
            fields["sources"] = {each["rule"]: each["source"] for each in stored.get("sources", ())}
            for section, keys in KEYS.items():
                given = stored.get(section, {})
                fields |= {name: given[key] for key, name in keys.items() if key in given}
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the policy is damaged at {error}") from None
        return cls(**{name: _checked(name, fields[name]) for name in cls._fields if name in fields})


def _checked(name: str, value: Any) -> Any:
    default = (RuleSource._field_defaults | Policy._field_defaults)[name]
    if name == "credentials":
        with suppress(TypeError, KeyError):
            return tuple(Credential(*(str(each[field]) for field in Credential._fields)) for each in value)
    if isinstance(default, tuple):
        is_valid = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
    elif isinstance(default, Mapping):
        is_valid = isinstance(value, dict) and all(isinstance(each, str) for each in value.values())
    elif default is None:
        is_valid = value is None or isinstance(
            value, str if name in ("scratch", "docker_socket", "folder", "file") else int | float
        )
    else:
        is_valid = isinstance(value, type(default))
    if not is_valid:
        raise ValueError(f"the policy is damaged at '{name}'")
    return tuple(value) if isinstance(value, list) else value


class Scratch(NamedTuple):
    """The layout of the folder that each session has for its lifetime."""

    folder: str

    @property
    def temporary(self) -> str:
        return f"{self.folder}/tmp"

    def stand_in(self, folder: str) -> str:
        """What a session with a private /tmp has in place of that, or of its runtime folder."""
        return f"{self.folder}/private-{'tmp' if folder == '/tmp' else 'run'}"

    @property
    def policy_info(self) -> str:
        return f"{self.folder}/briefing.json"

    @property
    def agent_socket(self) -> str:
        return f"{self.folder}/supervisor/socket"

    @property
    def docker_socket(self) -> str:
        return f"{self.folder}/docker/socket"

    @property
    def decoy_file(self) -> str:
        return f"{self.folder}/decoy-file"

    @property
    def decoy_program(self) -> str:
        return f"{self.folder}/decoy-program"

    @property
    def decoy_socket(self) -> str:
        return f"{self.folder}/decoy-engine/socket"

    @property
    def masks(self) -> str:
        return f"{self.folder}/masks"
