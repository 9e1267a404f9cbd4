"""Claude Code's `sandbox`. Unlike in its permission rules, one leading slash makes a path absolute."""

from fumehood.policy.importers.claude_permissions import fetched_domains
from fumehood.policy.importers.draft import NO_EXCEPTIONS, Deny, Draft
from fumehood.policy.importers.hosts import limit_network
from fumehood.policy.importers.paths import Place
from fumehood.policy.importers.settings_table import Table

_DENIES: dict[str, Deny] = {"denyWrite": "deny_write", "denyRead": "deny_read"}


def convert(sandbox: Table, bases: tuple[str, ...], draft: Draft) -> None:
    if sandbox.flag("enabled") is False:
        draft.narrower("The session is confined all the same.", sandbox.key_of("enabled"))
    if sandbox.texts("excludedCommands"):
        draft.narrower("The session is confined all the same.", sandbox.key_of("excludedCommands"))
    _filesystem(sandbox.table("filesystem"), bases, draft)
    _credentials(sandbox.table("credentials"), bases, draft)
    _network(sandbox.table("network"), draft)
    draft.unknown(sandbox.take_rest(), may_restrict=True)


def convert_domains(sandbox: Table, permissions: Table, draft: Draft) -> None:
    network, is_enabled = sandbox.table("network"), sandbox.flag("enabled")
    # Without a word on it here, another of its settings files may turn the sandbox on.
    if is_enabled is False or not (is_enabled or "allowedDomains" in network):
        return
    allowed, denied = (
        {each: f"{network.key_of(name)}[{at}]" for at, each in enumerate(network.texts(name))}
        | fetched_domains(permissions, rules)
        for name, rules in (("allowedDomains", "allow"), ("deniedDomains", "deny"))
    )
    key = sandbox.key_of("enabled") if is_enabled else network.key_of("allowedDomains")
    limit_network(key, allowed, denied, draft)


def _filesystem(filesystem: Table, bases: tuple[str, ...], draft: Draft) -> None:
    def entries(name: str) -> list[tuple[str, str]]:
        return [(path, f"{filesystem.key_of(name)} {path}") for path in filesystem.texts(name)]

    if filesystem.flag("disabled"):
        draft.narrower("The session is confined all the same.", filesystem.key_of("disabled"))
    for path, key in entries("allowWrite"):
        draft.allow_write(Place.parse(path, bases[0]).subtree(), key)
    for name, field in _DENIES.items():
        for path, key in entries(name):
            for base in bases:
                draft.deny(field, Place.parse(path, base), key)
    for _, key in entries("allowRead"):
        draft.narrower(NO_EXCEPTIONS, key)


def _credentials(credentials: Table, bases: tuple[str, ...], draft: Draft) -> None:
    for entry in credentials.tables("files"):
        path = entry.text("path") or entry.refuse("path", "is missing")
        for base in bases:
            draft.deny("deny_read", Place.parse(path, base), f"{entry.key} {path}")
        if entry.text("mode") != "deny":
            draft.narrower("A policy cannot mask a file, so it hides it.", f"{entry.key} {path}")
    for entry in credentials.tables("envVars"):
        name = entry.text("name") or entry.refuse("name", "is missing")
        draft.filter_environment(f"{entry.key} {name}")


def _network(network: Table, draft: Draft) -> None:
    for path in network.texts("allowUnixSockets"):
        key = f"{network.key_of('allowUnixSockets')} {path}"
        draft.socket("allow_sockets", path, key)
        draft.wider("Claude Code opens single sockets only on macOS. The policy does on Linux.", key)
    if network.flag("allowAllUnixSockets"):
        draft.narrower("Name each socket in sockets.allow.", network.key_of("allowAllUnixSockets"))
    draft.unknown(network.take_rest(), may_restrict=True)
