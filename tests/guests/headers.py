"""Fetch a kernel's own headers, and put them where a guest's tools look: /lib/modules/RELEASE/build."""

import os
import re
import sys

from .errors import GuestError, output_of
from .kernels import Kernel, locked, offered_packages, unpack


def fetch(kernel: Kernel) -> None:
    """The `build` link appears last, so an interrupted download never looks complete."""
    build, source = kernel.modules / "build", kernel.modules / "source"
    if build.exists():
        return
    with locked(kernel.folder.parent):
        if build.exists():  # whoever held the lock may have fetched them
            return
        own = f"linux-headers-{kernel.release}"
        if own not in offered_packages():
            raise GuestError(f"apt no longer offers {own}. Remove {kernel.folder} to move to a newer kernel.")
        print(f"guests: downloading the headers of {kernel.release}", file=sys.stderr)
        # What all flavours of a release share is in a second package, unpacked beside the first.
        shared = re.findall(r": (linux-\S*headers-\S+)", output_of("apt-cache", "depends", own).decode())
        unpack([own, *shared], kernel.headers)
        folders = kernel.headers / "usr/src"
        # Debian's tools search both folders. Ubuntu's own folder links to all that is shared.
        links = [(source, folders / name) for name in shared if name.endswith("-common")]
        for link, target in (*links, (build, folders / own)):
            link.unlink(missing_ok=True)
            link.symlink_to(os.path.relpath(target, link.parent.resolve()))
