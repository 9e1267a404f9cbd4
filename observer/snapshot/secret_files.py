"""The files whose content stays out of bundles and reports, since those get passed on."""

import re
from collections.abc import Iterable
from contextlib import suppress

from fumehood.base.text import Json
from fumehood.enforce.policy.model import Policy
from fumehood.enforce.policy.rules import Rules
from fumehood.observer.snapshot.states import Transition

_NAMES = (
    r"\.env(?:[._-].*)?(?<!\.example)(?<!\.sample)(?<!\.template)|.+\.env|\.envrc|\.dev\.vars"
    r"|.+\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(?:\.backup)?)"
    r"|id_(?:rsa|dsa|ecdsa|ed25519)[^.]*"
    r"|\.(?:netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|dockercfg)|kubeconfig|auth\.json"
    r"|(?:.*[._-])?(?:secrets?|credentials?|tokens?|passwords?|service[_-]?account[^.]*)"
    r"(?:\.(?:json|ya?ml|toml|ini|txt))?"
)
_SECRET_NAME = rf"(?is)(?:{_NAMES})(?:~|\.(?:bak|orig|old|tmp))?"
_SECRET_FOLDERS = frozenset((".ssh", ".aws", ".gnupg", ".secrets", "secrets"))
_PRIVATE_KEY = rb"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"


def is_secret_shaped(path: str) -> bool:
    *folders, name = path.split("/")
    return not _SECRET_FOLDERS.isdisjoint(folders) or re.fullmatch(_SECRET_NAME, name[-255:]) is not None


def holds_private_key(content: bytes) -> bool:
    return b"PRIVATE KEY" in content and re.search(_PRIVATE_KEY, content) is not None


def secret_digests(receipt: Json, transitions: Iterable[Transition]) -> set[str]:
    """By digest, so that a copy or a new name gives nothing away."""
    rules = None
    with suppress(ValueError):
        rules = Rules(Policy.from_json(receipt["policy"]))
    old_names = {change["path"]: change["old_path"] for change in receipt["changed"] if "old_path" in change}
    digests: set[str] = set()
    for transition in transitions:
        names = (transition.path, old_names.get(transition.path, transition.path))
        if any(is_secret_shaped(name) or (rules and not rules.allows("read", name)) for name in names):
            digests |= {state.sha256 for state in transition[1:] if state and state.sha256 and state.size}
    return digests
