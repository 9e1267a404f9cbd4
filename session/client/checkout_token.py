"""A CI job's checkout may leave its token in git's settings. Git cannot work if those are hidden."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.files import read_text
from fumehood.base.gaps import Gap
from fumehood.policy.model import Policy

_CREDENTIAL = r"(?im)^\s*(?:extraheader\s*=|\S+\s*=.*(?:://[^\s/:@]*:[^\s/]+@|git-credentials-))"


def checkout_tokens(policy: Policy) -> Iterator[Gap]:
    for config in (
        f"{folder}/config" for folder in (*(f"{root}/.git" for root in policy.roots), *policy.git_folders)
    ):
        with suppress(OSError):
            if os.path.isfile(config) and re.search(_CREDENTIAL, read_text(config)):
                text = f"{config} holds or names a token, which the session can read"
                yield Gap("checkout-token", f"{text}; have the checkout keep no credentials")
