"""The table of rules. Each row is a typed field of both a RuleSource and a Policy.

A row yields the rule's flag, its policy key and schema, its stored form, how sources add up, and its
display. row.py says what each column means, and kinds.py what each kind of value does.
"""

from collections.abc import Mapping

from fumehood.base.text import counted
from fumehood.base.units import spell_size
from fumehood.policy import kinds
from fumehood.policy.kinds import Credential
from fumehood.policy.row import Frozen, row

STAND_INS = "198.18.0.0/15"  # set aside for benchmarks, so no real host has one
SECTIONS = {
    "files": "What a session may write and read.",
    "sockets": "Which Unix sockets a session may connect to.",
    "exec": "What a session may run. A program is a path, a folder, or a name on PATH.",
    "network": (
        "Which hosts a session may reach. A host is a name, *.name or an address, with or without a port."
    ),
    "docker": "A container engine, by way of a gateway that judges each call.",
    "env": "The command's environment.",
    "limits": "Where several sources give a limit, the smallest holds.",
    "record": "Which opens for reading are recorded.",
    "feedback": "What the agent is told of its denials.",
}


def _network_line(rules: "CommonRules") -> str:
    if rules.ask_hosts:
        return "ask   ask-hosts: any other host"
    return f"deny  {rules.network_rule}" if rules.limits_network else "allow default: any IP address"


def _private_line(rules: "CommonRules") -> str | None:
    return "deny  private-net: the host's loopback; the session has its own" if rules.private_net else None


def _docker_line(rules: "CommonRules") -> str | None:
    buildkit = ", BuildKit included" * rules.allow_buildkit
    return rules.docker_socket and f"docker {rules.docker_socket}, through the gateway{buildkit}"


def _scrub_line(rules: "CommonRules") -> str | None:
    kept = f", but {', '.join(rules.keep_env)}" if rules.keep_env else ""
    return f"drop secret-shaped variables{kept}" if rules.scrub_env else None


class CommonRules(Frozen):
    """The rules that a source gives and a policy holds."""

    roots: tuple[str, ...] = row(
        kinds.PATHS,
        "files.roots",
        about="Workspace roots.",
        example=["."],
        flag="--root DIR",
        help="a workspace root; default: the git top level, else the current folder",
    )
    allow_write: tuple[str, ...] = row(
        kinds.PATHS,
        "files.allow_write",
        about="Writable, but no workspace: caches, an agent's own state.",
        example=["~/.cache/pip"],
        flag="--allow-write PATH",
        help="also let the session write there, as in a cache; not snapshotted",
        grants="write",
    )
    deny_write: tuple[str, ...] = row(
        kinds.GLOBS,
        "files.deny_write",
        about="Paths or globs that cannot be changed or made.",
        example=[":roots/.git/hooks"],
        flag="--deny-write GLOB",
        help="refuse writes there, even in a root; :roots/ stands for each root",
    )
    deny_read: tuple[str, ...] = row(
        kinds.GLOBS,
        "files.deny_read",
        about="Paths or globs that cannot be read, nor used otherwise.",
        example=[":roots/**/.env"],
        flag="--deny-read GLOB",
        help="hide these files: refuse both reads and writes",
    )
    hide_home: bool = row(
        kinds.OFF,
        "files.hide_home",
        about="Makes the home folder unreadable, but for the roots and what is allowed.",
        example=True,
        flag="--hide-home",
        help="make the home folder unreadable, but for the roots and what is allowed",
    )
    allow_read: tuple[str, ...] = row(
        kinds.PATHS,
        "files.allow_read",
        about="Stays readable under hide_home. It lifts no deny_read.",
        example=["~/.gitconfig"],
        flag="--allow-read PATH",
        help="keep this readable under --hide-home",
        grants="read",
    )
    private_tmp: bool = row(
        kinds.OFF,
        "files.private_tmp",
        about="Gives the session its own /tmp and runtime folder.",
        example=True,
        flag="--private-tmp",
        help="give the session its own /tmp and runtime folder",
    )

    allow_sockets: tuple[str, ...] = row(
        kinds.SOCKETS,
        "sockets.allow",
        about="Sockets that it may connect to.",
        example=["/run/postgresql"],
        flag="--allow-socket PATH",
        help="allow connects to this Unix socket, or to those in this folder",
        grants="connect",
    )
    deny_sockets: tuple[str, ...] = row(
        kinds.SOCKETS,
        "sockets.deny",
        about="Sockets that it may not connect to.",
        example=[":roots/admin.sock"],
        flag="--deny-socket PATH",
        help="refuse connects to this socket, whatever else allows them",
    )

    deny_exec: tuple[str, ...] = row(
        kinds.PROGRAMS,
        "exec.deny",
        about="Programs that may not run.",
        example=["terraform"],
        flag="--deny-exec PROGRAM",
        help="refuse to run it; give a path, a folder, or a name on PATH",
    )
    only_exec: tuple[str, ...] = row(
        kinds.PROGRAMS,
        "exec.only",
        about="The only programs that may run.",
        example=["/usr/bin"],
        flag="--only-exec PROGRAM",
        help="refuse to run any program that is not listed so",
        grants="exec",
    )
    deny_commands: tuple[str, ...] = row(
        kinds.COMMANDS,
        "exec.deny_commands",
        about="Commands that may not run: a program and its first words.",
        example=["git push"],
        flag="--deny-command WORDS",
        help='refuse a command with these words, such as "git push"; a guard rail',
        shown=("commands", "deny  deny-command {}"),
    )
    ask_commands: tuple[str, ...] = row(
        kinds.COMMANDS,
        "exec.ask_commands",
        about="Commands that wait for a person's approval.",
        example=["npm publish"],
        flag="--ask-command WORDS",
        help="hold such a command until `fumehood asks approve`",
        shown=("commands", "ask   ask-command {}"),
    )

    only_hosts: tuple[str, ...] = row(
        kinds.HOSTS,
        "network.only_hosts",
        about="The only hosts that it may reach.",
        example=["pypi.org", "127.0.0.1:5432"],
        flag="--only-host HOST[:PORT]",
        help="let the session reach this name or address, and no host that is not listed so",
        grants="connect",
        shown=("network", "allow only-host {}"),
    )
    ask_hosts: bool = row(
        kinds.OFF,
        "network.ask",
        about="A connect to a host that is not listed waits for a person's approval.",
        example=True,
        flag="--ask-hosts",
        help="hold a connect to any host that is not listed until `fumehood asks approve`",
    )
    network_enabled: bool = row(
        kinds.ON,
        "network.enabled",
        about="If false, it reaches no host but those listed.",
        example=False,
        flag="--no-network",
        help="refuse all IP traffic, except to the session's own listeners",
        shown=("network", _network_line),
    )
    stand_in_range: str | None = row(
        kinds.ADDRESS_RANGE,
        "network.stand_in_range",
        about=f"The addresses that listed names resolve to in the session. Default: {STAND_INS}.",
        example="100.127.0.0/16",
        flag="--stand-in-range CIDR",
        help=f"the addresses that listed names resolve to in the session; default: {STAND_INS}",
        shown=("network", "names resolve to stand-in-range {}"),
    )
    private_net: bool = row(
        kinds.OFF,
        "network.private",
        about="Gives the session its own loopback and ports.",
        example=True,
        flag="--private-net",
        help="give the session its own loopback and ports; each is published on a free port of the host's",
        shown=("network", _private_line),
    )
    publish: tuple[str, ...] = row(
        kinds.PORT_PAIRS,
        "network.publish",
        about="With private: ports of the session, each on a fixed port of the host's loopback.",
        example=[1455, "13000:3000"],
        flag="--publish [HOSTPORT:]PORT",
        help="with --private-net: publish the session's PORT on this port of the host's loopback",
        shown=("network", "allow publish {}, with private-net"),
    )
    host_ports: tuple[str, ...] = row(
        kinds.PORTS,
        "network.host_ports",
        about="With private: ports of the host's loopback that the session reaches on its own.",
        example=[5432],
        flag="--host-port PORT",
        help="with --private-net: let the session reach this port of the host's loopback",
        shown=("network", "allow host-port {}, with private-net"),
    )
    credentials: tuple[Credential, ...] = row(
        kinds.CREDENTIALS,
        "network.credentials",
        about="Keys that a gateway adds to requests, outside the session.",
        example=[
            {
                "variable": "OPENAI_API_KEY",
                "upstream": "https://api.openai.com/v1",
                "base_url_variable": "OPENAI_BASE_URL",
            }
        ],
        shown=("network", "key   {}, kept outside"),
    )

    docker_socket: str | None = row(
        kinds.TEXT,
        "docker.socket",
        about="The engine's Unix socket.",
        example="/var/run/docker.sock",
        flag="--docker SOCKET",
        help="let the session use this Docker engine, through a gateway that judges each call",
        shown=("network", _docker_line),
    )
    allow_buildkit: bool = row(
        kinds.OFF,
        "docker.allow_buildkit",
        about="Lets BuildKit's tunnels pass, which the gateway cannot read.",
        example=True,
    )

    scrub_env: bool = row(
        kinds.OFF,
        "env.scrub",
        about="Drops variables that look like secrets.",
        example=True,
        flag="--scrub-env",
        help="drop the environment variables that look like secrets",
        shown=("env", _scrub_line),
        told=lambda _: "Secret-shaped environment variables have been removed.",
    )
    keep_env: tuple[str, ...] = row(
        kinds.VARIABLES,
        "env.keep",
        about="Variables that scrub leaves alone.",
        example=["NPM_TOKEN"],
        flag="--keep-env NAME",
        help="keep this variable despite --scrub-env",
    )
    env_defaults: Mapping[str, str] = row(
        kinds.PAIRS,
        "env.defaults",
        about="Variables to set, unless the caller has set them.",
        example={"CI": "1"},
        shown=("env", "{}, unless it is set"),
    )

    timeout: float | None = row(
        kinds.DURATION,
        "limits.timeout",
        about="Ends the session after this long: seconds, or 90s, 5m, 2h, 7d.",
        example="30m",
        flag="--timeout D",
        help="end the session after 90, 90s, 5m, 2h or 7d",
        shown=("limits", "timeout {:.15g} s"),
        told=lambda seconds: f"The session ends {seconds:,.15g} s after its start.",
    )
    max_execs: int | None = row(
        kinds.COUNT,
        "limits.max_execs",
        about="Refuses each exec past this many.",
        example=5000,
        flag="--max-execs N",
        help="refuse each exec after the first N, the command's own too",
        shown=("limits", "max-execs {:.15g}"),
        told=lambda count: f"At most {counted(count, 'program')} may be started in all.",
    )
    max_memory: int | None = row(
        kinds.MEMORY,
        "limits.max_memory",
        about="The memory of all its processes together. Past it, the largest tool is killed.",
        example="4G",
        flag="--max-memory SIZE",
        help="kill the largest tool when the session needs more memory than this, as in 4G",
        shown=("limits", lambda rules: rules.max_memory and f"max-memory {spell_size(rules.max_memory)}"),
        told=lambda size: f"All processes share {spell_size(size)} of memory. Past that, a tool is killed.",
    )
    max_cpus: float | None = row(
        kinds.CPUS,
        "limits.max_cpus",
        about="Slows the session to this many CPUs' worth of time.",
        example=2,
        flag="--max-cpus N",
        help="slow the session to N CPUs' worth of time, as in 2 or 0.5",
        shown=("limits", "max-cpus {:.15g}"),
        told=lambda cpus: f"All processes share the time of {cpus:.15g} CPU{'s' * (cpus != 1)}.",
    )
    max_processes: int | None = row(
        kinds.COUNT,
        "limits.max_processes",
        about="Refuses a new process or thread while this many are alive.",
        example=512,
        flag="--max-processes N",
        help="refuse a new process or thread while N are alive",
        shown=("limits", "max-processes {:.15g}"),
        told=lambda count: f"At most {count:,} processes and threads may be alive at once.",
    )
    ask_timeout: float | None = row(
        kinds.DURATION,
        "limits.ask_timeout",
        about="An ask with no answer after this long is refused.",
        example="5m",
        flag="--ask-timeout D",
        help="refuse an ask that gets no answer in this time; default: 5m",
        shown=("limits", "ask-timeout {:.15g} s"),
    )
    unattended: bool = row(
        kinds.OFF,
        "limits.unattended",
        about="Each ask is refused at once, and the session ends if `run` is cancelled or killed.",
        example=True,
        flag="--unattended",
        help="refuse each ask at once, and end the session if this command is cancelled or killed",
        shown=("limits", "unattended"),
        told=lambda _: "Nobody attends this session, so all that needs a person is refused at once.",
    )

    record_reads: str | None = row(
        kinds.READ_LEVEL,
        "record.reads",
        about="Whose opens are recorded: none, secrets (the default), roots or all. The highest given holds.",
        example="roots",
        flag="--record-reads LEVEL",
        help="record the opens of: none, secrets (the default), roots or all files",
        shown=("record", lambda rules: f"reads: {rules.reads}"),
    )
    watch_read: tuple[str, ...] = row(
        kinds.GLOBS,
        "record.watch_read",
        about="Paths or globs that count as secrets, beside those that the two presets of secrets name.",
        example=[":roots/config/master.key"],
        flag="--watch-read GLOB",
        help="count these files as secrets, so that the receipt tells who opened them",
        shown=("record", "watch-read {}"),
    )

    coarse_feedback: bool = row(
        kinds.OFF,
        "feedback.coarse",
        about="Tells it that it was refused, but no path or rule.",
        example=True,
        flag="--coarse-feedback",
        help="tell the agent that it was refused, without naming the path or rule",
    )

    @property
    def reads(self) -> str:
        return self.record_reads or "secrets"

    @property
    def limits_resources(self) -> bool:
        return bool(self.max_memory or self.max_cpus or self.max_processes)

    @property
    def limits_network(self) -> bool:
        return bool(self.only_hosts) or self.ask_hosts or not self.network_enabled

    @property
    def network_rule(self) -> str:
        """What refuses a host when the network is limited."""
        return "only-host: not on the list" if self.only_hosts or self.ask_hosts else "no-network"

    @property
    def fixed_ports(self) -> dict[int, int]:
        """By a port of the host's, the session's port that is published there."""
        pairs = (entry.split(":") for entry in self.publish if self.private_net)
        return {int(pair[0]): int(pair[-1]) for pair in pairs}

    @property
    def ports_let_in(self) -> list[int]:
        return [int(entry) for entry in self.host_ports if self.private_net]


class SourceRules(CommonRules):
    """With the rules that only a source has, since they turn into others."""

    presets: tuple[str, ...] = row(
        kinds.NAMES,
        "presets",
        about="Presets to add.",
        example=["dev"],
        flag="--preset NAME",
        help="%(preset_names)s; a command of that name gets its own",
    )
    locked: bool = row(
        kinds.OFF,
        "locked",
        about="In the host's policy only: nothing of a user's lifts or widens what it states.",
        example=True,
    )
    deny_write_existing: tuple[str, ...] = row(
        kinds.EXISTING_GLOBS,
        "files.deny_write_existing",
        about="As deny_write, for those that are there when the session starts.",
        example=[":roots/.envrc"],
        adds_to="deny_write",
    )
    also_hosts: tuple[str, ...] = row(
        kinds.HOSTS,
        "network.also_hosts",
        about="Added to only_hosts, if any source has those, or has ask.",
        example=["*.example.org:443"],
        adds_to="only_hosts",
    )


# Each by the name of its field.
ROWS = SourceRules.rows
POLICY_ROWS = CommonRules.rows
GRANTABLE = {field: (each.word, each.grants) for field, each in ROWS.items() if each.grants}


def keys_of(section: str) -> dict[str, str]:
    """The keys of a policy file's section, each with its field. Those at the top are of section ""."""
    return {each.name: field for field, each in ROWS.items() if each.section == section}


def with_additions(field: str) -> list[str]:
    return [field, *(other for other, each in ROWS.items() if each.adds_to == field)]
