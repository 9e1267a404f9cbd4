"""A throwaway installation of the current code or of the first release, to replace, alter or remove."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

RELEASE = "b8c4c06"
# `fumehood` is a namespace package, which has no folder of its own in an editable installation.
CURRENT = Path(importlib.util.find_spec("fumehood.cli").origin).parents[1]
LIBRARIES = Path(sysconfig.get_path("purelib"))

_COMMAND = """#!{python} -IS
import sys
sys.path.append({site!r})
{prelude}
from fumehood.cli.main import main
sys.exit(main())
"""


def release():
    dev_dir = Path(os.environ.get("FUMEHOOD_DEV_DIR") or "/opt/fumehood-dev")
    folder = dev_dir / "releases" / RELEASE / "fumehood"
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing: `make test` builds it, in a clone with the whole git history")
    return folder


def copy_package(source, site):
    for marker in source.glob("*/__init__.py"):
        shutil.copytree(marker.parent, site / "fumehood" / marker.parent.name)


class Installation:
    """Libraries are reached through links in its own folder, so that they go with it."""

    def __init__(self, folder, source, prelude="", libraries=LIBRARIES):
        self.site, self.command = folder / "site", folder / "fumehood"
        self.site.mkdir(parents=True)
        for library in libraries.iterdir():
            if not library.name.startswith("fumehood"):
                (self.site / library.name).symlink_to(library)
        copy_package(source, self.site)
        python = os.path.realpath(sys.executable)
        self.command.write_text(_COMMAND.format(python=python, site=str(self.site), prelude=prelude))
        self.command.chmod(0o755)

    def run_line(self, lab, command, *flags):
        return [str(self.command), *lab.run_line(command, *flags)[1:]]

    def upgrade(self):
        """As pip does: the old files go, and the current ones come to the same path."""
        shutil.rmtree(self.site / "fumehood")
        copy_package(CURRENT, self.site)

    def remove(self):
        shutil.rmtree(self.site)
