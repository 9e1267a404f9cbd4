"""The files whose content stays out of bundles and reports, since those get passed on."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from fumehood.base.paths import within_any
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


@cache
def _secret_name() -> re.Pattern[str]:
    return re.compile(_SECRET_NAME)


@lru_cache(maxsize=64)
def _holds_secrets(folder: str) -> bool:
    return not _SECRET_FOLDERS.isdisjoint(folder.split("/"))


def secret_shaped_in(folder: str, names: Iterable[str]) -> Iterator[str]:
    """The paths of those among a folder's names."""
    return filter(is_secret_shaped, map((folder.rstrip("/") + "/").__add__, names))


def is_secret_shaped(path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return (
        _holds_secrets(folder) or bool(_secret_name().fullmatch(name[-255:])) or path.endswith(_SECRET_PLACES)
    )


def holds_private_key(content: bytes) -> bool:
    return b"PRIVATE KEY" in content and re.search(_PRIVATE_KEY, content) is not None


def _hidden_by(receipt: Receipt) -> Callable[[str], bool]:
    try:
        rules = Rules(Policy.from_json(receipt["policy"]))
    except ValueError:
        return lambda _: False
    may_be_hidden = within_any(rule.path for rule in rules.all if rule.action == "read" and not rule.allows)
    return lambda path: may_be_hidden(path) and not rules.allows("read", path)


def secret_digests(receipt: Receipt, transitions: Iterable[Transition]) -> set[str]:
    """By digest, so that a copy or a new name gives nothing away."""
    is_hidden = _hidden_by(receipt)
    old_names = {change["path"]: change["old_path"] for change in receipt["changed"] if "old_path" in change}
    digests: set[str] = set()
    for path, before, after, _ in transitions:
        old = old_names.get(path)
        is_secret = (
            is_secret_shaped(path) or is_hidden(path) or (old and (is_secret_shaped(old) or is_hidden(old)))
        )
        for state in (before, after):
            if state and state.sha256 and (state.secret or (is_secret and state.size)):
                digests.add(state.sha256)
    return digests
