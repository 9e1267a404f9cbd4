"""Rules as they were asked for, and the policy in force that they come to."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fumehood.policy import kinds
from fumehood.policy.kinds import Credential as Credential
from fumehood.policy.row import Frozen
from fumehood.policy.table import CommonRules, SourceRules

MAX_RULES = 4096
ASK_SECONDS = 300.0
DOCKER_PORTS = (2375, 2376)
DNS_PORT = 53
GRANT = "granted by "  # begins the source of a rule that was added to a live session
PRESET = "preset "  # begins the source of a preset's rules
COMMAND_LINE = "the command line"
_GENERAL = ("audit", "presets", "saved")  # stored beside the sections, and not under "defaults"


class RuleSource(SourceRules):
    """The rules of one source, as they were spelt there. table.py lists them."""

    source: str = COMMAND_LINE  # "preset NAME", or a file's path
    folder: str | None = None  # where relative paths start, if not in the current folder
    file: str | None = None  # the policy file, which no session may change
    is_hosts: bool = False  # a file of the host's policy, or a preset that one names

    @property
    def preset(self) -> str | None:
        """Its name, if it is one."""
        return self.source.removeprefix(PRESET) if self.source.startswith(PRESET) else None

    def with_document(self, document: dict[str, object]) -> "RuleSource":
        """With the rules of a valid policy file."""
        fields = {}
        for field, row in self.rows.items():
            table = document.get(row.section) if row.section else document
            if isinstance(table, dict) and row.name in table:
                fields[field] = row.kind.from_toml(table[row.name])
        return self._replace(**fields)

    def to_json(self) -> dict[str, object]:
        """Each field that is set, under its own name."""
        return {
            field: self.rows[field].kind.to_json(value) if field in self.rows else value
            for field, value in vars(self).items()
            if value != self.defaults[field]
        }

    @classmethod
    def from_json(cls, stored: object) -> "RuleSource":
        """Raises ValueError for any other shape, and for an unknown rule, which must not be dropped."""
        if not isinstance(stored, dict) or not stored.keys() <= cls.defaults.keys():
            raise ValueError("the rules are damaged, or come from a later version")
        return cls()._replace(**_checked(cls, stored))


class Policy(CommonRules):
    """The rules that table.py lists, from all sources, and what the default policy means on the host.

    Every path is absolute and resolved. `deny_write` and `deny_read` hold patterns: see globs.py.
    """

    audit: bool = False
    presets: tuple[str, ...] = ()
    saved: tuple[str, ...] = ()  # the files of saved settings that applied
    locked_by: str | None = None  # the host's file that says `locked`
    sources: Mapping[str, str] = kinds.PAIRS.default  # by a rule's name, unless it came from the command line

    # For files that are several programs, each as FILE/NAME: see program_names.py.
    only_exec_names: tuple[str, ...] = ()
    deny_exec_names: tuple[str, ...] = ()

    deny_in_containers: tuple[str, ...] = ()  # the names by which deny_exec knows a container's own programs
    attached: str | None = None  # the folder of the cgroup that the session is attached to
    attached_homes: tuple[str, ...] = ()  # of the users whose processes were found there
    git_folders: tuple[str, ...] = ()
    shared_memory: tuple[str, ...] = ()
    service_sockets: tuple[str, ...] = ()
    engine_sockets: tuple[str, ...] = ()
    kernel_folders: tuple[str, ...] = ()
    installation: tuple[str, ...] = ()
    policy_files: tuple[str, ...] = ()
    saved_places: tuple[str, ...] = ()  # where a later run looks for the user's saved policy and trust
    records: tuple[str, ...] = ()
    temporary_folders: tuple[str, ...] = ()  # /tmp and the runtime folder, which private_tmp replaces
    homes: tuple[str, ...] = ()  # which hide_home hides: that of $HOME, and the account's own
    socket_links: tuple[str, ...] = ()  # symlinks on the way to allowed sockets, which private_tmp keeps
    scratch: str | None = None
    home: str = "/"
    cwd: str = "/"

    @property
    def holds_execs(self) -> bool:
        """Only then does an exec wait for the supervisor."""
        held = self.max_execs or self.deny_commands or self.ask_commands or self.has_exec_names
        return bool(held) and not self.audit

    @property
    def has_exec_names(self) -> bool:
        return bool(self.only_exec_names or self.deny_exec_names)

    @property
    def has_gateways(self) -> bool:
        return self.limits_network or self.private_net or bool(self.credentials or self.docker_socket)

    @property
    def follows_cgroups(self) -> bool:
        """Beside its own: see followed.py."""
        return bool(self.docker_socket or self.attached)

    @property
    def is_steered(self) -> bool:
        """Whether the gateway answers the session's DNS queries, and dials the names for it."""
        return self.limits_network and not self.audit

    def source_of(self, field: str, entry: str = "") -> str:
        """Of a limit, or of one entry of a list."""
        word = self.rows[field].word
        return self.sources.get(f"{word} {entry}" if entry else word, COMMAND_LINE)

    def settings(self) -> Iterator[tuple[str, str]]:
        """Each value that is set, beside its policy key."""
        for field, row in self.rows.items():
            yield from ((row.key, text) for text in row.kind.texts(getattr(self, field)))
        if self.audit:
            yield "audit", "true"

    def to_json(self) -> dict[str, object]:
        """Users' rules go under their policy keys."""
        fields = dict(vars(self))
        sections: dict[str, dict[str, object]] = {}
        for field, row in self.rows.items():
            sections.setdefault(row.section, {})[row.name] = row.kind.to_json(fields.pop(field))
        # As pairs, since a name may hold bytes that a JSON key cannot.
        sources = [{"rule": rule, "source": source} for rule, source in fields.pop("sources").items()]
        general = {**{key: fields.pop(key) for key in _GENERAL}, "sources": sources}
        return {**sections, **general, "defaults": fields}

    @classmethod
    def from_json(cls, stored: object) -> "Policy":
        """Undoes `to_json`, of this version or an earlier one. Raises ValueError for any other shape."""
        try:
            fields = cls._stored_fields(stored)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"the policy is damaged at {error}") from None
        return cls()._replace(**_checked(cls, fields))

    @classmethod
    def _stored_fields(cls, stored: Any) -> dict[str, object]:
        fields = {**stored["defaults"], **{key: stored[key] for key in stored.keys() & _GENERAL}}
        fields["sources"] = {each["rule"]: each["source"] for each in stored.get("sources", ())}
        for field, row in cls.rows.items():
            if row.name in (given := stored.get(row.section, {})):
                fields[field] = given[row.name]
        return fields


def _checked(owner: type[Frozen], stored: Mapping[str, object]) -> dict[str, object]:
    """The fields of `owner` that are among `stored`."""
    fields = {}
    for field, default in owner.defaults.items():
        if field in stored:
            kind = owner.rows[field].kind if field in owner.rows else _kind_like(default)
            try:
                fields[field] = kind.from_json(stored[field])
                if fields[field] is None and default is not None:
                    raise TypeError
            except TypeError:
                raise ValueError(f"the policy is damaged at '{field}'") from None
    return fields


def _kind_like(default: object) -> kinds.Kind[Any]:
    """For a field that is no rule."""
    if isinstance(default, tuple):
        return kinds.NAMES
    if isinstance(default, Mapping):
        return kinds.PAIRS
    return kinds.OFF if isinstance(default, bool) else kinds.TEXT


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
        # The name is 0.1.0's, whose sessions and clients may still run.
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
