"""Packages of a later Debian or another processor, through lists of their own. Nothing is installed."""

import re
import subprocess
import sys
from pathlib import Path

from .errors import GuestError, output_of, require

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _sources(suite: str) -> str:
    known = output_of(require("apt-get", "apt"), "indextargets", "--format", "$(LABEL) $(REPO_URI)").decode()
    if not (mirror := re.search(r"^Debian (\S+)$", known, re.MULTILINE)):
        raise GuestError(
            f"packages of {suite} need a Debian mirror among apt's sources. Run `apt-get update`."
        )
    return f"deb [signed-by={_KEYRING}] {mirror[1]} {suite} main\n"


def apt_options(suite: str | None, folder: Path, architecture: str = "amd64") -> list[str]:
    """Brings the lists in that folder up to date, from this machine's own mirror. None: its own suites."""
    print(f"guests: reading the packages of {suite or 'this system'} for {architecture}", file=sys.stderr)
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    settings = {"State::lists": folder / "lists", "State::status": "/dev/null", "Cache": folder / "cache"}
    if suite:
        (folder / "sources.list").write_text(_sources(suite))
        settings |= {"Etc::sourcelist": folder / "sources.list", "Etc::sourceparts": "-"}
    options = [f"-oDir::{name}={value}" for name, value in settings.items()]
    options += [f"-oAPT::{name}={architecture}" for name in ("Architecture", "Architectures")]
    # A third party's source that cannot be reached need not stop this.
    subprocess.run(["apt-get", *options, "-qq", "update"], stdout=sys.stderr, check=False)
    return options
