"""Holds a user's policy to a locked host's: its denies, lists, limits and scrub, and its engines."""

import posixpath
from collections.abc import Callable
from fnmatch import fnmatchcase

from fumehood.base.errors import FumehoodError
from fumehood.base.gaps import Gap
from fumehood.base.paths import is_within, parent
from fumehood.policy import kinds
from fumehood.policy.credentials import parse_upstream
from fumehood.policy.hosts import HostRules, parse_host
from fumehood.policy.model import PRESET, Policy
from fumehood.policy.table import POLICY_ROWS

DENIES = (
    *("deny_write", "deny_read", "deny_sockets", "deny_exec"),
    *("deny_commands", "ask_commands", "watch_read"),
)
# Wherever a socket of such a name lies, an engine is likely behind it.
ENGINE_NAMES = ("docker.sock", "podman.sock", "containerd.sock", "buildkitd.sock", "crio.sock")


def bind(policy: Policy, host: Policy, files: tuple[str, ...]) -> tuple[Policy, list[Gap]]:
    """`host` is what the host's `files` give by themselves. Binding twice changes nothing more.

    Raises FumehoodError for what the user asked for. What only a preset adds is left out, with a gap.
    """
    binding = _Binding(policy, host, files)
    binding.add_what_the_host_states()
    binding.hold_lists()
    binding.close_engines()
    return binding.policy._replace(locked_by=host.locked_by), binding.gaps


class _Binding:
    def __init__(self, policy: Policy, host: Policy, files: tuple[str, ...]) -> None:
        self.policy, self._host, self._files = policy, host, files
        self.gaps: list[Gap] = []

    def _refusal(self, what: str, why: str) -> FumehoodError:
        return FumehoodError(
            f"{what} is refused: the host's policy is locked by {self._host.locked_by}, and {why}",
            "Go without it, or ask this host's administrator.",
        )

    def add_what_the_host_states(self) -> None:
        policy, host = self.policy, self._host
        if policy.audit:
            raise self._refusal("--audit", "an audit would lift its rules")
        stated: dict[str, object] = {}
        for field, row in POLICY_ROWS.items():
            is_binding = field in DENIES or isinstance(row.kind, kinds.Limit | kinds.Switch | kinds.Level)
            if is_binding and field != "allow_buildkit" and getattr(host, field) != row.kind.default:
                values = (getattr(each, field) for each in (policy, host))
                stated[field] = row.kind.combine([each for each in values if each != row.kind.default])
        if host.watch_read and stated.get("record_reads", policy.record_reads) == "none":
            raise self._refusal("--record-reads none", "it watches reads")
        own = {each.variable: each for each in host.credentials}
        for credential in policy.credentials:
            if own.get(credential.variable, credential) != credential:
                raise self._refusal(f"the credential {credential}", "it has its own for that variable")
        stated["credentials"] = kinds.CREDENTIALS.combine([policy.credentials, host.credentials])
        stated["deny_exec_names"] = tuple(dict.fromkeys((*policy.deny_exec_names, *host.deny_exec_names)))
        self.policy = policy._replace(**stated, sources={**host.sources, **policy.sources})
        opened = {*policy.roots, *policy.allow_write, *policy.allow_sockets}
        if host.private_tmp and "/tmp" in opened - {*host.allow_write, *host.allow_sockets}:
            raise self._refusal("allowing /tmp", "it makes /tmp private")

    def _leave_out(self, rule: str) -> None:
        text = f"{rule} is left out: the host's policy is locked by {self._host.locked_by}"
        self.gaps.append(Gap("locked-out", text))

    def _hold(self, field: str, is_listed: Callable[[str], bool], why: str) -> None:
        kept, word = [], POLICY_ROWS[field].word
        for entry in getattr(self.policy, field):
            source = self.policy.source_of(field, entry)
            if is_listed(entry):
                kept.append(entry)
            elif source.startswith(PRESET) or source in self._files:
                self._leave_out(f"{word} {entry}")
            else:
                raise self._refusal(f"{word} {entry}", why)
        self.policy = self.policy._replace(**{field: tuple(kept)})

    def hold_lists(self) -> None:
        host = self._host
        if host.only_exec:
            self._hold("only_exec", self._is_listed_program, "it does not list that program")
            # An empty list would allow all.
            programs = dict.fromkeys((*self.policy.only_exec, *host.only_exec))
            self.policy = self.policy._replace(only_exec=tuple(programs), only_exec_names=self._exec_names())
        if host.scrub_env:
            self._hold("keep_env", self._is_kept_variable, "it scrubs that variable")
        if self.policy.private_net and (host.limits_network or host.private_net):
            self._hold("host_ports", self._is_listed_port, "it does not let that port in")
        if host.limits_network:
            if self.policy.ask_hosts and not host.ask_hosts:
                self._leave_out("ask-hosts")
                self.policy = self.policy._replace(ask_hosts=False)
            self._hold("only_hosts", self._is_listed_host, "it does not list that host")
            hosts = dict.fromkeys((*self.policy.only_hosts, *host.only_hosts))
            self.policy = self.policy._replace(only_hosts=tuple(hosts))
            for credential in set(self.policy.credentials).difference(host.credentials):
                _, name, port, _ = parse_upstream(credential.upstream)
                if not HostRules(host).rule_for(name, port):
                    raise self._refusal(f"the credential {credential}", "it does not list that host")

    def _exec_names(self) -> tuple[str, ...]:
        """The host's alone: all else that a user may list, it lists already under every name."""
        listed = self._host.only_exec_names
        for entry in self.policy.only_exec_names:
            file, _, name = entry.rpartition("/")
            if entry not in listed and file in map(parent, listed):
                raise self._refusal(f"only-exec {name}", f"it does not list {file} under that name")
        return listed

    def _is_listed_program(self, path: str) -> bool:
        return any(is_within(path, each) for each in self._host.only_exec)

    def _is_kept_variable(self, name: str) -> bool:
        # One pattern can fit another's text and still match fewer names, as A? does A*.
        is_plain = not any(mark in name for mark in "*?[")
        return any(name == each or (is_plain and fnmatchcase(name, each)) for each in self._host.keep_env)

    def _is_listed_host(self, spelling: str) -> bool:
        return HostRules(self._host).covers(parse_host(spelling))

    def _is_listed_port(self, port: str) -> bool:
        """Where the host makes networks private, its list of hosts says nothing of its loopback."""
        host = self._host
        return port in host.host_ports or (not host.private_net and self._is_listed_host(f"127.0.0.1:{port}"))

    def _is_closed_engine(self, path: str) -> bool:
        is_engine = posixpath.basename(path) in ENGINE_NAMES or path in self._engines()
        return is_engine and not any(is_within(path, each) for each in self._host.allow_sockets)

    def _engines(self) -> tuple[str, ...]:
        return (*self.policy.engine_sockets, *self._host.engine_sockets)

    def close_engines(self) -> None:
        host, why = self._host, "it does not allow that engine"
        self._hold("allow_sockets", lambda path: not self._is_closed_engine(path), why)
        policy, allowed = self.policy, self.policy.allow_sockets
        gateway = policy.docker_socket
        if gateway not in (None, host.docker_socket) and (
            gateway not in host.allow_sockets or gateway in host.deny_sockets
        ):
            raise self._refusal(f"docker {gateway}", why)
        if policy.allow_buildkit and not host.allow_buildkit:
            raise self._refusal("allow_buildkit", "it does not allow that")
        # A folder may be allowed, but not the engines in it.
        inside = [
            path
            for path in self._engines()
            if self._is_closed_engine(path) and any(is_within(path, folder) for folder in allowed)
        ]
        sources = {f"deny-socket {path}": str(host.locked_by) for path in inside}
        self.policy = policy._replace(
            deny_sockets=tuple(dict.fromkeys((*policy.deny_sockets, *inside))),
            sources={**sources, **policy.sources},
        )
