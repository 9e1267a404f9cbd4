"""A mount namespace of a test's own, in which the host can be made to look different."""

import os
import subprocess


class PrivateMounts:
    def __init__(self, script):
        # Sessions in there must pin their programs where all others do.
        if not os.path.ismount("/sys/fs/bpf"):
            subprocess.run(["mount", "-t", "bpf", "-o", "mode=700", "bpf", "/sys/fs/bpf"], check=True)
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation=private", "sh", "-ec", f"{script}; echo ready; read _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self.pid = self._holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--mount"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.communicate()
