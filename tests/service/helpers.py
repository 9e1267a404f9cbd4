"""What the service's tests share."""

import json
import os
import sys
from pathlib import Path

from tests.host.private_mounts import PrivateMounts

OTHER = 61002  # a second member
_RAW_CLIENT = Path(__file__).with_name("raw_client.py")


def raw(lab, *, uid=None, prefix=(), **order):
    script = lab.file("bin/raw_client.py", _RAW_CLIENT.read_text())
    words = (*prefix, *lab.as_member(uid), sys.executable, "-IB", script)
    return lab.call(*words, json.dumps({"backend": lab.backend, **order}))


def others_secret(lab, folder):
    """A file that anyone could read or write, were it not in another user's closed folder."""
    closed = Path(folder) / f"closed-{os.urandom(4).hex()}"
    (closed / "open").mkdir(parents=True)
    (closed / "open").chmod(0o777)
    (file := closed / "open/file").write_text("secret\n")
    file.chmod(0o666)
    os.chown(closed, OTHER, OTHER)
    closed.chmod(0o700)
    return file


class HostPolicy(PrivateMounts):
    """A host with this policy, on which the lab's user has the lab's home. Only the test sees either."""

    def __init__(self, lab, files):
        etc = lab.top / "etc"
        (etc / "upper/fumehood/policy.d").mkdir(parents=True)
        (etc / "work").mkdir()
        for name, text in files.items():
            (etc / "upper/fumehood" / name).write_text(text)
        accounts = (line.split(":") for line in Path("/etc/passwd").read_text().splitlines())
        lines = ([*each[:5], str(lab.home) if each[0] == lab.user else each[5], each[6]] for each in accounts)
        (etc / "upper/passwd").write_text("".join(":".join(each) + "\n" for each in lines))
        # On a tmpfs, since an overlay cannot be the upper layer of another.
        layers = f"lowerdir=/etc,upperdir={etc}/t/upper,workdir={etc}/t/work"
        super().__init__(
            f"mkdir {etc}/t; mount -t tmpfs none {etc}/t; cp -a {etc}/upper {etc}/work {etc}/t; "
            f"mount -t overlay -o {layers} none /etc"
        )
        self.enter.append(f"--wdns={lab.root}")
