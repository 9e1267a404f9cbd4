"""Whether a session's processes are still under its programs."""

import os
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.probes.attachment import is_covered
from fumehood.probes.pins import Pins
from fumehood.session.state import Manifest
from fumehood.session.teardown import cgroup_in


def is_enforced(manifest: Manifest | None, last_word: bool) -> bool:
    """Root asks the kernel. For the others, the last word of one who could ask stands."""
    if not (manifest and manifest.pins):
        return last_word
    if not (cgroup := cgroup_in(manifest)):
        return True
    if os.geteuid() == 0:
        with suppress(OSError, FumehoodError):
            last_word = is_covered(Pins(manifest.pins), cgroup.agent)
    # Looked at second, since a session that ends in good order is emptied before its programs go.
    return last_word or not cgroup.is_populated()
