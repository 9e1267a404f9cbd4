"""Claude Code's `sandbox`. Unlike in its permission rules, one leading slash makes a path absolute."""

import re

from fumehood.policy.importers.claude_permissions import fetched_domains
from fumehood.policy.importers.draft import Draft
from fumehood.policy.importers.hosts import limit_network
from fumehood.policy.importers.paths import ROOTS, Place
from fumehood.policy.importers.settings_table import Table

_HOST = r"[\w*.-]{1,255}(:\d+)?"
# These say when Claude Code uses its sandbox, or how it builds it.
_OWN_OPTIONS = (
    "allowUnsandboxedCommands",
    "autoAllowBashIfSandboxed",
    "failIfUnavailable",
    "ignoreViolations",
    "enableWeakerNestedSandbox",
    "enableWeakerNetworkIsolation",
    "allowAppleEvents",
)


def convert_denies(sandbox: Table, bases: tuple[str, ...], blocks_reads: bool, draft: Draft) -> None:
    filesystem = sandbox.table("filesystem")
    allows = _allows(filesystem, "allowRead", bases, blocks_reads, draft)
    exceptions = [path for path, _ in allows if path]
    for base in bases:
        for path, key in _entries(filesystem, "denyWrite"):
            draft.deny("deny_write", Place.parse(path, base), key)
        for path, key in _entries(filesystem, "denyRead"):
            draft.deny("deny_read", Place.parse(path, base), key, exceptions)
    _credentials(sandbox.table("credentials"), bases, draft)


def convert(sandbox: Table, bases: tuple[str, ...], blocks_reads: bool, draft: Draft) -> None:
    """All but the denies and the domains."""
    if sandbox.flag("enabled") is False:
        draft.narrower("The session is confined all the same.", sandbox.key_of("enabled"))
    if sandbox.texts("excludedCommands"):
        draft.narrower("The session is confined all the same.", sandbox.key_of("excludedCommands"))
    for name in _OWN_OPTIONS:
        if sandbox.take(name) is not None:
            draft.left_out(
                "These steer Claude Code's own sandbox. A session is confined anyway.", sandbox.key_of(name)
            )
    _filesystem(sandbox.table("filesystem"), bases, blocks_reads, draft)
    _network(sandbox.table("network"), draft)
    draft.unknown(sandbox.take_rest(), may_restrict=True)


def convert_domains(sandbox: Table, permissions: Table, draft: Draft) -> bool:
    """False if the domains are not in force."""
    network, is_enabled = sandbox.table("network"), sandbox.flag("enabled")
    if is_enabled is False:
        for key in _domains(network, "allowedDomains") | _domains(network, "deniedDomains"):
            draft.left_out("These are not in force while the sandbox is off.", key)
        return False
    # Without a word on it here, another of its settings files may turn the sandbox on.
    if not (is_enabled or "allowedDomains" in network):
        return False
    allowed = _domains(network, "allowedDomains") | fetched_domains(permissions, "allow")
    denied = _domains(network, "deniedDomains") | fetched_domains(permissions, "deny")
    key = sandbox.key_of("enabled") if is_enabled else network.key_of("allowedDomains")
    limit_network(key, allowed, denied, draft)
    return True


def _domains(network: Table, name: str) -> dict[str, str]:
    """By their keys. A key shows no more than a host, since a URL may hold a token."""
    return {
        f"{network.key_of(name)}[{at}] {each if re.fullmatch(_HOST, each) else '...'}": each
        for at, each in enumerate(network.texts(name))
    }


def _entries(filesystem: Table, name: str) -> list[tuple[str, str]]:
    return [(path, f"{filesystem.key_of(name)} {path}") for path in filesystem.texts(name)]


def _allows(
    filesystem: Table, name: str, bases: tuple[str, ...], blocks_reads: bool, draft: Draft
) -> list[tuple[str | None, str]]:
    """Those in force, with their keys. None stands for a glob."""
    allows = [(Place.parse(path, bases[0]).subtree(), key) for path, key in _entries(filesystem, name)]
    if allows and blocks_reads and ROOTS in bases:
        reason = "While it blocks outside reads, Claude Code ignores these in a project's settings."
        if bases == (ROOTS,):
            draft.left_out(reason, *(key for _, key in allows))
            return []
        draft.wider(f"{reason} The policy takes this file for one of --settings.", filesystem.key_of(name))
    return allows


def _filesystem(filesystem: Table, bases: tuple[str, ...], blocks_reads: bool, draft: Draft) -> None:
    if filesystem.flag("disabled"):
        draft.narrower("The session is confined all the same.", filesystem.key_of("disabled"))
    for path, key in _allows(filesystem, "allowWrite", bases, blocks_reads, draft):
        draft.allow_write(path, key)
    for key in draft.allow_reads(_allows(filesystem, "allowRead", bases, blocks_reads, draft)):
        draft.left_out("These need no rule: a session may read them.", key)


def _credentials(credentials: Table, bases: tuple[str, ...], draft: Draft) -> None:
    for entry in credentials.tables("files"):
        path = entry.text("path") or entry.refuse("path", "is missing")
        for base in bases:
            draft.deny("deny_read", Place.parse(path, base), f"{entry.key} {path}")
        if entry.text("mode") != "deny":
            draft.narrower("A policy cannot mask a file, so it hides it.", f"{entry.key} {path}")
        draft.unknown(entry.take_rest(), may_restrict=False)
    for entry in credentials.tables("envVars"):
        name = entry.text("name") or entry.refuse("name", "is missing")
        draft.filter_environment(f"{entry.key} {name}")
        if entry.text("mode") == "mask":
            draft.narrower("These are not masked. For that, see network.credentials.", f"{entry.key} {name}")
        draft.unknown(entry.take_rest(), may_restrict=False)


def _network(network: Table, draft: Draft) -> None:
    for path in network.texts("allowUnixSockets"):
        key = f"{network.key_of('allowUnixSockets')} {path}"
        if draft.socket("allow_sockets", path, key):
            draft.wider("Claude Code opens single sockets only on macOS. The policy does on Linux.", key)
    if network.flag("allowAllUnixSockets"):
        draft.narrower("Name each socket in sockets.allow.", network.key_of("allowAllUnixSockets"))
    for name in ("allowLocalBinding", "allowMachLookup"):
        if network.take(name) is not None:
            draft.left_out("These are for macOS.", network.key_of(name))
    for name in ("strictAllowlist", "allowManagedDomainsOnly"):
        if draft.lists_hosts and network.take(name) is not None:
            draft.left_out("These need no rule: the policy refuses each unlisted host.", network.key_of(name))
    draft.unknown(network.take_rest(), may_restrict=True)
