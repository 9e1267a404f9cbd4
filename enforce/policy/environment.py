"""What a policy does to the command's environment."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from fumehood.enforce.policy.model import Policy

# In any letter case. SSH_AUTH_SOCK and GIT_AUTHOR_NAME are no secrets; nor is the name of a git setting.
SECRET_WORDS = r"key|token|secret|passw(?:or)?d|credential|creds|auth(?!or(?!iz)|_sock)|bearer|dsn|webhook"
_GIT_SETTING = "GIT_CONFIG_KEY_"
_URL_PASSWORD = r"://[^\s/:@]*+:[^\s/]+@"


def _secret_shaped(environment: Mapping[str, str]) -> list[str]:
    """The variables with such a name, or with a password in a URL."""
    return sorted(
        name
        for name, value in environment.items()
        if (re.search(SECRET_WORDS, name, re.IGNORECASE) and not name.startswith(_GIT_SETTING))
        or ("@" in value and re.search(_URL_PASSWORD, value))
    )


def variable_names(environment: Mapping[str, str]) -> dict[str, list[str]]:
    """All that `changes` needs to know of a caller's environment."""
    return {"present": list(environment), "secrets": _secret_shaped(environment)}


def changes(policy: Policy, present: Collection[str], secrets: Collection[str]) -> dict[str, str | None]:
    """For a caller who has the variables `present`. None drops one."""
    dropped = (name for name in secrets if not any(fnmatchcase(name, kept) for kept in policy.keep_env))
    added = {name: value for name, value in policy.env_defaults.items() if name not in present}
    return {**dict.fromkeys(dropped if policy.scrub_env else ()), **added}
