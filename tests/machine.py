"""What the machine under test can do. In a guest that is known beforehand, so nothing can drop out unseen."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

FUMEHOOD = str(Path(sys.executable).with_name("fumehood"))
GUEST = os.environ.get("FUMEHOOD_GUEST")
IS_ARM64 = os.uname().machine == "aarch64"
LOADER = "/lib/ld-linux-aarch64.so.1" if IS_ARM64 else "/lib64/ld-linux-x86-64.so.2"
# Set by `make test`: whatever is meant for this machine must run, and a skip is a failure.
STRICT = bool(os.environ.get("FUMEHOOD_TEST_STRICT"))
# Only a bound on how long a test may wait for something that should come at once.
PATIENCE = 300 if GUEST else 60

_GUEST_BACKENDS = {
    "6.1": ("bpf-lsm", "namespace"),
    "6.12-systemd": ("bpf-lsm",),
    "6.12-no-bpf": ("namespace",),
    "6.18": ("bpf-lsm", "namespace"),
    "7.x": ("bpf-lsm", "namespace"),
    "ubuntu-like": ("namespace",),
    "6.1-arm64": ("namespace",),
    "6.12-arm64": ("bpf-lsm", "namespace"),
    "6.12-arm64-systemd": ("bpf-lsm", "namespace"),
}


@cache
def backends():
    """The back ends that the suite runs against here."""
    if GUEST:
        return _GUEST_BACKENDS[GUEST]
    if sys.platform != "linux" or os.geteuid() != 0:
        return ()
    report = json.loads(subprocess.run([FUMEHOOD, "doctor", "--json"], capture_output=True).stdout)
    # By whether it loads, not by whether its trial passed: a broken back end must fail its tests.
    return tuple(
        name
        for name, backend in report["backends"].items()
        if any(check["name"] == "trial" for check in backend["checks"])
    )
