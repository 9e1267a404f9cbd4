"""The service's group, and what is said to those outside it."""

import grp
from contextlib import suppress

from fumehood.base.errors import FumehoodError

DEFAULT_GROUP = "fumehood"


def not_a_member(user: str, group: str) -> FumehoodError:
    fix = f"Have an administrator run `usermod -aG {group} {user}`, and then log in again."
    with suppress(KeyError):
        if user in grp.getgrnam(group).gr_mem:
            fix = f"You have been added since you logged in: log in again, or run `newgrp {group}`."
    return FumehoodError(f"the Fumehood service is for the group {group}, which this process is not in", fix)
