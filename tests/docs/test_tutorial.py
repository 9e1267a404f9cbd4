"""An ordinary user types the tutorial's commands into one shell, and sees what the page shows."""

import re
from pathlib import Path

import pytest

from tests.client.accounts import Accounts
from tests.docs.manual import DOCS, blocks
from tests.lab import SYSTEM_PATH
from tests.machine import FUMEHOOD, GUEST, PATIENCE

# Under emulation it takes minutes.
pytestmark = [pytest.mark.user("nobody"), *([pytest.mark.long] if GUEST else [])]

PAGE = DOCS / "start/first-session.md"
SEPARATOR = "--- next step ---\n"
# What the page says will differ, and times.
VARYING = (
    (r"\b[0-9a-f]{12}\b", "ID"),
    (r"\bpid \d+", "pid PID"),
    (r"after [\d.]+ s \[(namespace|bpf-lsm)\]", "after TIME [BACK END]"),
    (r"(?m)^\d\d:\d\d:\d\d\.\d+", "TIME"),
    (r"(?m)^  seal +[0-9a-f]{64}$", "SEAL"),
    (r"(?m)^  used +[\d.]+ s of CPU time.*$", "USED"),
    ("Read-only file system", "Permission denied"),
)


def steps():
    """Each command with its output. A block of `sh` prints nothing."""
    for language, text in blocks(PAGE):
        assert language in ("sh", "console")
        if language == "sh":
            yield text, ""
        else:
            yield from re.findall(r"^\$ (.*\n)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)


def levelled(text):
    for pattern, stand_in in VARYING:
        text = re.sub(pattern, stand_in, text)
    return text


def is_shown_as(printed, shown):
    """A line of `...` stands for any lines."""
    parts = re.split(r"(?m)^\.\.\.\n", levelled(shown))
    return re.fullmatch(r"(?:.*\n)+".join(map(re.escape, parts)), levelled(printed))


def test_each_command_prints_what_the_page_shows(lab):
    commands, outputs = zip(*steps(), strict=True)
    # The page names no back end, so this is the one way to try each.
    choice = f"""fumehood() {{
        if [ "$1" = run ]; then shift; set -- run --backend {lab.backend} "$@"; fi
        command fumehood "$@"
    }}"""
    script = f"{choice}\nexec 2>&1; cd\n" + f"printf %s '{SEPARATOR}'\n".join(commands)
    path = {"PATH": f"{Path(FUMEHOOD).parent}:{SYSTEM_PATH}"}
    with Accounts(lab) as accounts:
        run = accounts.call("bash", "-c", script, env=path, timeout=3 * PATIENCE)

    results = run.stdout.replace(str(lab.home), "/home/dev").split(SEPARATOR)
    for command, shown, printed in zip(commands, outputs, results, strict=True):
        assert is_shown_as(printed, shown), f"$ {command}{printed}"
    assert list(lab.home.iterdir()) == []
