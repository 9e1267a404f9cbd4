"""python -m demo.host_check BACKEND: exits with 0 if it works on this host, and otherwise says why not."""

import json
import subprocess
import sys

from demo.lab import FUMEHOOD


def obstacle(backend: str) -> str | None:
    doctor = subprocess.run([FUMEHOOD, "doctor", "--json"], stdout=subprocess.PIPE, text=True)
    if not doctor.stdout:
        return "`fumehood doctor` gave no answer"
    report = json.loads(doctor.stdout)
    # Without privilege, the doctor stops before it reaches the back ends.
    finding = report["backends"].get(backend) or report["checks"][-1]
    return None if finding["ok"] else str(finding["cause"])


if __name__ == "__main__":
    cause = obstacle(sys.argv[1])
    sys.exit(cause and f"This host cannot run {sys.argv[1]}: {cause}.")
