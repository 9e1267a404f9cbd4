"""The files whose content stays out of bundles and reports, since those get passed on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from fumehood.observer.receipt.file_states import Transition
from fumehood.policy.model import Policy
from fumehood.policy.rules import Rules

if TYPE_CHECKING:
    from fumehood.observer.receipt.model import Receipt


_NAMES = (
    r"\.env(?:[._-].*)?(?<!\.example)(?<!\.sample)(?<!\.template)|.+\.env|\.envrc|\.dev\.vars"
    r"|.+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(?:\.backup)?)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[^.]*"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|dockercfg)|kubeconfig|auth\.json"
    r"|\.(?:my|mylogin)\.cnf|\.(?:s3cfg|boto|terraformrc)|_netrc|client[_-]secrets?[^/]*\.json|.*access[_-]?keys\.csv"
    r"|\.(?:[a-z_]+_history|zhistory|histfile|databrickscfg|passwd-s3fs|claude\.json(?:\..+)?)|fish_history"
    r"|(?:\.anthropic_oauth|oauth_creds|mcp-auth)\.json|auth\.(?:toml|ini)|rclone\.conf|\.pg_service\.conf"
    r"|(?:.*[._-])?(?:secrets?|credentials?|tokens?|passwords?|service[_-]?account[^.]*)"
    r"(?:\.(?:json|ya?ml|toml|ini|txt|csv|xml|properties|tfrc\.json))?"
)
_SECRET_NAME = rf"(?is)(?:{_NAMES})(?:~|\.(?:bak|orig|old|tmp))?"
_SECRET_FOLDERS = frozenset(
    (".ssh", ".aws", ".gnupg", ".kube", ".azure", ".oci", ".mozilla", "mcp-tokens", ".secrets", "secrets")
)
_SECRET_PLACES = (
    "/.docker/config.json",
    "/gh/hosts.yml",
    "/.m2/settings.xml",
    "/.gradle/gradle.properties",
    "/.copilot/config.json",
)
_PRIVATE_KEY = rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"


def secret_shaped_in(folder: str, names: Iterable[str]) -> Iterator[str]:
    """The paths of those among a folder's names."""
    prefix, matches = folder.rstrip("/") + "/", re.compile(_SECRET_NAME).fullmatch
    are_all = not _SECRET_FOLDERS.isdisjoint(folder.split("/"))
    for name in names:
        if are_all or matches(name[-255:]) or (prefix + name).endswith(_SECRET_PLACES):
            yield prefix + name


def is_secret_shaped(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return any(secret_shaped_in(folder, [name]))


def holds_private_key(content: bytes) -> bool:
    return b"PRIVATE KEY" in content and re.search(_PRIVATE_KEY, content) is not None


def secret_digests(receipt: Receipt, transitions: Iterable[Transition]) -> set[str]:
    """By digest, so that a copy or a new name gives nothing away."""
    rules = None
    with suppress(ValueError):
        rules = Rules(Policy.from_json(receipt["policy"]))
    old_names = {change["path"]: change["old_path"] for change in receipt["changed"] if "old_path" in change}
    digests: set[str] = set()
    for transition in transitions:
        digests |= {state.sha256 for state in transition.states if state.sha256 and state.secret}
        names = (transition.path, old_names.get(transition.path, transition.path))
        if any(is_secret_shaped(name) or (rules and not rules.allows("read", name)) for name in names):
            digests |= {state.sha256 for state in transition.states if state.sha256 and state.size}
    return digests
