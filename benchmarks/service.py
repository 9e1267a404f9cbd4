"""A service of the bench's own, and commands as its member."""

import pwd
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.workbench import ORDINARY_USER, BenchmarkError, Workbench

# After a start the service gets its next spare ready, which must not slow whatever is timed next.
SECONDS_FOR_A_SPARE = 0.3


@contextmanager
def with_member(bench: Workbench) -> Iterator[Workbench]:
    """The member has a state folder of their own, since the service's key would sign root's sessions too."""
    user, folder = pwd.getpwnam(ORDINARY_USER), bench.folder_named("service")
    environment = {**(bench.environment or {}), "FUMEHOOD_SOCKET": str(folder / "socket")}
    member = replace(bench, folder=folder, environment=environment, user=user)
    line = member.fumehood("serve", "--socket", folder / "socket", "--group", str(user.pw_gid))
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as service:
        try:
            if "serving" not in (greeting := service.stderr.readline() if service.stderr else ""):
                raise BenchmarkError(f"the service did not start: {greeting}")
            yield replace(bench, member=member)
        finally:
            service.terminate()
