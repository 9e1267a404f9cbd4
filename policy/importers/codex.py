"""Codex's config.toml as a policy."""

import os
import re

from fumehood.policy.importers.codex_filesystem import Filesystem
from fumehood.policy.importers.codex_network import Network
from fumehood.policy.importers.draft import Draft, Folders, Imported
from fumehood.policy.importers.paths import ROOTS, Place
from fumehood.policy.importers.settings_table import Table

FILE_NAME = re.compile(r"(.+[._])?config\.toml")
KEYS = frozenset(
    {"sandbox_mode", "sandbox_workspace_write", "default_permissions", "permissions", "approval_policy"}
    | {"shell_environment_policy", "profiles", "projects", "model", "model_provider", "mcp_servers"}
    | {"features"}
)
_BUILT_IN = {
    "read-only": ":read-only",
    "workspace-write": ":workspace",
    "danger-full-access": ":danger-full-access",
}
_RESTRICTING_KEY = re.compile(
    r"(profiles\.[^.]+\.)?(approval|allow|sandbox|permission|default_permission|shell_env|hooks|rules|web_search|tools|apps"
    r"|experimental_network|features\.network)"
)


def convert(config: Table, file: str, folders: Folders) -> Imported:
    draft = Draft("codex", folders)
    files, network = Filesystem(draft), Network(draft)
    profile = _config_profile(config)
    layers = [config, profile] if profile else [config]
    chosen = profile if profile and "sandbox_mode" in profile else config
    mode, key = chosen.choice("sandbox_mode", _BUILT_IN), chosen.key_of("sandbox_mode")
    if chosen is not config:
        _not_in_force(config, ["sandbox_mode"], draft)
    if name := config.text("default_permissions"):
        _permissions(config, name, files, network, draft)
        if mode:
            _beside_permissions(mode, key, files, network, draft)
    else:
        if not mode:
            key = "sandbox_mode (not set)"
            draft.wider(
                "Taken as workspace-write. Codex is read-only in a project that it does not know.", key
            )
        name = _BUILT_IN[mode or "workspace-write"]
        _built_in(name, key, files, network, draft)
        if name == ":workspace":
            _workspace_write(config.table("sandbox_workspace_write"), file, files, network, draft)
        if mode:
            _not_in_force(config, ["permissions"], draft)
    if name != ":workspace" or "default_permissions" in config:
        _not_in_force(config, ["sandbox_workspace_write"], draft)
    for layer in layers:
        network.read_feature(layer.table("features"))
    network.convert()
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


def _config_profile(config: Table) -> Table | None:
    """Before 0.134, the table that `profile` names was laid over the rest."""
    name = config.text("profile")
    if name is None:
        return None
    if name not in config.table("profiles"):
        config.refuse("profile", "names no table under [profiles]")
    return config.table("profiles").table(name)


def _not_in_force(table: Table, names: list[str], draft: Draft) -> None:
    for name in names:
        if table.take(name) is not None:
            draft.left_out("These are not in force in the chosen mode or profile.", table.key_of(name))


def _permissions(config: Table, name: str, files: Filesystem, network: Network, draft: Draft) -> None:
    lineage: dict[str, Table] = {}
    if name in _BUILT_IN.values():
        _built_in(name, "default_permissions", files, network, draft)
    else:
        lineage = _lineage(config, name)
        _named([*reversed(lineage.values())], files, network)
    profiles = config.table("permissions")
    _not_in_force(profiles, [each for each in profiles if each not in lineage], draft)


def _beside_permissions(mode: str, key: str, files: Filesystem, network: Network, draft: Draft) -> None:
    """Codex's manual says that the mode wins, but 0.177 obeys default_permissions where a file has both."""
    if mode == "read-only":
        files.make_read_only(key)
        network.switch(False, key)
        draft.narrower("Codex 0.177 ignores this beside default_permissions. The policy holds both.", key)
    else:
        draft.wider(
            "Codex 0.177 ignores this beside default_permissions, and so does the policy. A Codex that "
            "prefers the mode, as its manual says, may refuse more.",
            key,
        )


def _built_in(name: str, key: str, files: Filesystem, network: Network, draft: Draft) -> None:
    if name == ":danger-full-access":
        draft.narrower("A session writes only to the roots and to what the policy allows.", key)
        files.inherit_everything(key)
    else:
        files.inherit(name, key)
        network.switch(False, key)


def _workspace_write(options: Table, file: str, files: Filesystem, network: Network, draft: Draft) -> None:
    for path in options.texts("writable_roots"):
        folder = Place.parse(path, os.path.dirname(file)).literal()
        files.add_writable_folder(folder, f"{options.key_of('writable_roots')} {path}")
    network.switch(bool(options.flag("network_access")), options.key_of("network_access"))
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


def _named(lineage: list[Table], files: Filesystem, network: Network) -> None:
    """`lineage` has the eldest first."""
    network.switch(False, lineage[-1].table("network").key_of("enabled"))
    if parent := lineage[0].text("extends"):
        files.inherit(parent, lineage[0].key_of("extends"))
    for profile in lineage:
        profile.take("description")
        roots = profile.table("workspace_roots")
        for path in roots:
            files.set_root(Place.parse(path, ROOTS).literal(), bool(roots.flag(path)), roots.key_of(path))
        files.read(profile.table("filesystem"))
        network.read_profile(profile.table("network"))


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
