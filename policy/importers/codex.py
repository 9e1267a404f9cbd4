"""Codex's config.toml as a policy."""

import os
import re

from fumehood.policy.importers.codex_filesystem import Filesystem
from fumehood.policy.importers.draft import NO_DENIED_HOSTS, Draft, Imported
from fumehood.policy.importers.hosts import limit_network
from fumehood.policy.importers.paths import ROOTS, Place
from fumehood.policy.importers.settings_table import Table

FILE_NAME = re.compile(r"(.+[._])?config\.toml")
KEYS = frozenset(
    {"sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions", "approval_policy"}
    | {"shell_environment_policy", "profiles", "projects", "model", "model_provider", "mcp_servers"}
)
_BUILT_IN = {
    "read-only": ":read-only",
    "workspace-write": ":workspace",
    "danger-full-access": ":danger-full-access",
}
_RESTRICTING_KEY = re.compile(
    r"approval|allow|sandbox|permission|default_permission|shell_env|hooks|rules|web_search|tools|apps"
    r"|experimental_network|features\.network"
)


def convert(config: Table, file: str, home: str) -> Imported:
    draft = Draft("codex", home)
    files = Filesystem(draft)
    chosen = _choosing_table(config)
    mode = chosen.choice("sandbox_mode", _BUILT_IN)
    if mode:
        _built_in(_BUILT_IN[mode], chosen.key_of("sandbox_mode"), config, file, files, draft)
        names = ["default_permissions", "permissions", *(() if chosen is config else ["sandbox_mode"])]
        _not_in_force(config, names, draft)
    elif name := config.text("default_permissions"):
        lineage: dict[str, Table] = {}
        if name in _BUILT_IN.values():
            _built_in(name, "default_permissions", None, file, files, draft)
        else:
            lineage = _lineage(config, name)
            _named([*reversed(lineage.values())], files, draft)
        profiles = config.table("permissions")
        _not_in_force(profiles, [each for each in profiles if each not in lineage], draft)
    else:
        key = "sandbox_mode (not set)"
        draft.wider("Taken as workspace-write. Codex is read-only in a project that it does not know.", key)
        _built_in(":workspace", key, config, file, files, draft)
    if mode not in (None, "workspace-write") or (not mode and "default_permissions" in config):
        _not_in_force(config, ["sandbox_workspace_write"], draft)
    files.convert()
    if config.take("approval_policy") == "never":
        draft.left_out("This policy never asks either.", "approval_policy")
    elif "approval_policy" in config:
        draft.wider("This policy does not stop what Codex would ask about.", "approval_policy")
    _environment(config.table("shell_environment_policy"), draft)
    for key in config.take_rest():
        draft.unknown([key], may_restrict=bool(_RESTRICTING_KEY.match(key)))
    draft.wider("Codex also obeys other config files, and .rules files. Only this file was read.")
    return draft.finish(f"{file}, as Codex's configuration")


def _choosing_table(config: Table) -> Table:
    """Before 0.134, the table that `profile` names could set the mode."""
    name = config.text("profile")
    if name is None:
        return config
    if name not in config.table("profiles"):
        config.refuse("profile", "names no table under [profiles]")
    profile = config.table("profiles").table(name)
    return profile if "sandbox_mode" in profile else config


def _not_in_force(table: Table, names: list[str], draft: Draft) -> None:
    for name in names:
        if table.take(name) is not None:
            draft.left_out("These are not in force in the chosen mode or profile.", table.key_of(name))


def _built_in(name: str, key: str, config: Table | None, file: str, files: Filesystem, draft: Draft) -> None:
    """`config` is given where its `sandbox_workspace_write` counts."""
    if name == ":danger-full-access":
        draft.narrower("A session writes only to the roots and to what the policy allows.", key)
        files.inherit_everything(key)
        return
    files.inherit(name, key)
    if name == ":read-only" or config is None:
        limit_network(f"{key}, which turns the network off", {}, {}, draft)
        return
    options = config.table("sandbox_workspace_write")
    for path in options.texts("writable_roots"):
        folder = Place.parse(path, os.path.dirname(file)).literal()
        files.add_writable_folder(folder, f"{options.key_of('writable_roots')} {path}")
    if not options.flag("network_access"):
        limit_network(f"{options.key_of('network_access')}, which is off", {}, {}, draft)
    for option in ("exclude_slash_tmp", "exclude_tmpdir_env_var"):
        if options.flag(option):
            draft.wider("The session can write to a temporary folder of its own.", options.key_of(option))


def _lineage(config: Table, name: str) -> dict[str, Table]:
    """The chosen profile, then those that it extends."""
    profiles = config.table("permissions")
    lineage: dict[str, Table] = {}
    naming, key = config, "default_permissions"
    while name not in (":read-only", ":workspace"):
        if name not in profiles:
            naming.refuse(key, "names no profile under [permissions], nor :read-only or :workspace")
        if name in lineage:
            naming.refuse(key, "leads round in a circle")
        naming = lineage[name] = profiles.table(name)
        key = "extends"
        if (parent := naming.text(key)) is None:
            break
        name = parent
    return lineage


def _named(lineage: list[Table], files: Filesystem, draft: Draft) -> None:
    """`lineage` has the eldest first."""
    if parent := lineage[0].text("extends"):
        files.inherit(parent, lineage[0].key_of("extends"))
    for profile in lineage:
        profile.take("description")
        roots = profile.table("workspace_roots")
        for path in roots:
            files.set_root(Place.parse(path, ROOTS).literal(), bool(roots.flag(path)))
        files.read(profile.table("filesystem"))
    _network([profile.table("network") for profile in lineage], draft)


def _network(tables: list[Table], draft: Draft) -> None:
    is_enabled, key = False, tables[-1].key_of("enabled")
    sockets, domains = {}, {}
    for network in tables:
        if (enabled := network.flag("enabled")) is not None:
            is_enabled, key = enabled, network.key_of("enabled")
        listed = network.table("unix_sockets")
        for path in listed:
            sockets[path] = listed.choice(path, ("allow", "deny", "none")), listed.key_of(path)
        named = network.table("domains")
        for pattern in named:
            domains[pattern] = named.choice(pattern, ("allow", "deny", "none")), named.key_of(pattern)
        draft.unknown(network.take_rest(), may_restrict=True)
    allowed, denied = (
        {pattern: at for pattern, (access, at) in domains.items() if access == wanted}
        for wanted in ("allow", "deny")
    )
    if not is_enabled:
        limit_network(f"{key}, which is off", {}, {}, draft)
        for _, at in domains.values():
            draft.left_out("These are not in force while the network is off.", at)
    elif allowed:
        limit_network(key, allowed, denied, draft)
    elif denied:
        draft.wider(NO_DENIED_HOSTS, *denied.values())
    for path, (access, key) in sockets.items():
        if access == "deny":
            draft.socket("deny_sockets", path, key)
        elif access == "allow" and is_enabled:
            draft.socket("allow_sockets", path, key)
        else:
            draft.left_out("Codex does not open these sockets either.", key)


def _environment(policy: Table, draft: Draft) -> None:
    if policy.choice("inherit", ("all", "core", "none")) in ("core", "none"):
        draft.filter_environment(policy.key_of("inherit"))
    if policy.flag("ignore_default_excludes") is False:
        draft.scrub_env = True
        draft.narrower(
            "env.scrub drops more names than Codex does.", policy.key_of("ignore_default_excludes")
        )
    for name in ("exclude", "include_only", "filters"):
        if policy.take(name):
            draft.filter_environment(policy.key_of(name))
    draft.unknown(policy.table("set").take_rest(), may_restrict=False)
