"""Packages of a later Debian than this machine's, through lists of their own. Nothing is installed."""

import re
import sys
from pathlib import Path

from .errors import GuestError, output_of, require

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def apt_options(suite: str, folder: Path) -> list[str]:
    """Brings the lists in that folder up to date, from this machine's own mirror."""
    known = output_of(require("apt-get", "apt"), "indextargets", "--format", "$(LABEL) $(REPO_URI)").decode()
    if not (mirror := re.search(r"^Debian (\S+)$", known, re.MULTILINE)):
        raise GuestError(
            f"packages of {suite} need a Debian mirror among apt's sources. Run `apt-get update`."
        )
    print(f"guests: reading the packages of {suite}", file=sys.stderr)
    for name in ("lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror[1]} {suite} main\n")
    settings = {
        "Etc::sourcelist": folder / "sources.list",
        "Etc::sourceparts": "-",
        "State::lists": folder / "lists",
        "State::status": "/dev/null",
        "Cache": folder / "cache",
    }
    options = [f"-oDir::{name}={value}" for name, value in settings.items()]
    output_of("apt-get", *options, "-qq", "update")
    return options
