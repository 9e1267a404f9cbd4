"""A folder as plain data, to compare before and after."""

import os
import stat


def tree(top, *, modes=True, folders=True):
    found = {}
    for holder, inner, files in os.walk(top):
        for path in (os.path.join(holder, name) for name in inner + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            elif folders:
                content = None
            else:
                continue
            found[os.path.relpath(path, top)] = (content, mode if modes else mode & 0o170100)
    return found
