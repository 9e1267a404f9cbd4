"""What a policy does to the command's environment."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from fumehood.policy.model import Policy

# In any letter case. SSH_AUTH_SOCK and GIT_AUTHOR_NAME are no secrets; nor is the name of a git setting.
SECRET_WORDS = r"key|token|secret|passw(?:or)?d|credential|creds|auth(?!or(?!iz)|_sock)|bearer|dsn|webhook"
_SECRET_NAME = rf"(?i){SECRET_WORDS}|passphrase|cookie|jwt|_(?:pass|pwd|pat)$"
# Git stops if one of these is missing.
_GIT_SETTING, _GIT_VALUE = "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"
_URL_PASSWORD = r"://[^\s/:@]*+:[^\s/]+@"


def _secret_shaped(environment: Mapping[str, str]) -> list[str]:
    """The variables with such a name, or with a password in a URL."""
    return sorted(
        name
        for name, value in environment.items()
        if (re.search(_SECRET_NAME, name) and not name.startswith(_GIT_SETTING))
        or ("@" in value and re.search(_URL_PASSWORD, value))
    )


def variable_names(environment: Mapping[str, str]) -> dict[str, list[str]]:
    """All that `changes` needs to know of a caller's environment."""
    return {"present": list(environment), "secrets": _secret_shaped(environment)}


def dropped(policy: Policy, secrets: Collection[str]) -> list[str]:
    names = secrets if policy.scrub_env else ()
    return [name for name in names if not any(fnmatchcase(name, kept) for kept in policy.keep_env)]


def changes(policy: Policy, present: Collection[str], secrets: Collection[str]) -> dict[str, str | None]:
    """For a caller who has the variables `present`. None drops one."""
    added = {name: value for name, value in policy.env_defaults.items() if name not in present}
    return {
        **{name: "" if name.startswith(_GIT_VALUE) else None for name in dropped(policy, secrets)},
        **added,
    }
