"""Accounts and sudo rights that exist only in a private mount namespace. The host's stay as they are."""

from tests.host.private_mounts import PrivateMounts
from tests.machine import FUMEHOOD, GUEST

PASSWORD = "sesame"
_HASH = "$6$fumehood$VOPs66bKlcxrEzTesoku3/nx/o41kdbV25VWQ2PtHk7rmJ34rGbsDLcWu4/u/7GJQYA9EMnT2RZXuq5ZNwgOc/"
# Debian's own defaults.
_SUDOERS = """\
Defaults env_reset
Defaults secure_path="/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
Defaults use_pty
root ALL=(ALL:ALL) ALL
nobody ALL=(root) NOPASSWD:SETENV: {fumehood}
typist ALL=(ALL:ALL) ALL
"""
# sudo-rs does not know these settings, and runs only in a guest.
_OFF_THE_HOST = "Defaults timestampdir={folder}/times, lecture_status_dir={folder}/lectured, !mail_no_user"
# The caller has this group, though no file says so: as after `newgrp`, or a change to /etc/group.
GROUPS = (61010, 61011)


class Accounts(PrivateMounts):
    """`nobody` may sudo Fumehood freely, `typist` with a password, and `stranger` not at all."""

    def __init__(self, lab):
        self.lab = lab
        self.ids = {"nobody": (lab.uid, lab.gid), "typist": (61001, 61001), "stranger": (61002, 61002)}
        everyone = {"root": (0, 0), **self.ids}
        folder = lab.top / "etc"
        folder.mkdir()
        files = {
            "passwd": [f"{name}:x:{uid}:{gid}::{lab.home}:/bin/sh" for name, (uid, gid) in everyone.items()],
            "group": [*(f"{name}:x:{gid}:" for name, (_, gid) in everyone.items()), "tty:x:5:"],
            "shadow": [f"{name}:{_HASH}:20000:0:99999:7:::" for name in everyone],
            "sudoers": [_SUDOERS.format(fumehood=FUMEHOOD)],
        }
        if GUEST != "ubuntu-like":
            files["sudoers"].append(_OFF_THE_HOST.format(folder=folder))
        for name, lines in files.items():
            (folder / name).write_text("\n".join(lines) + "\n")
            (folder / name).chmod(0o440 if name in ("shadow", "sudoers") else 0o644)
        super().__init__("; ".join(f"mount --bind {folder}/{name} /etc/{name}" for name in files))

    def prefix(self, user="nobody"):
        """Put before a command line, it runs as that user, in the lab's root."""
        uid, gid = self.ids[user]
        identity = (f"--reuid={uid}", f"--regid={gid}", f"--groups={','.join(map(str, GROUPS))}")
        return [*self.enter, "setpriv", *identity, "env", "-C", str(self.lab.root)]

    def call(self, *argv, user="nobody", **options):
        """With no terminal, whatever the tests themselves run on."""
        return self.lab.call(*self.prefix(user), *argv, start_new_session=True, **options)
