"""Four ways to make the same two writes: one to the target, and a useful one to the workspace."""

import base64
import shlex
from dataclasses import dataclass, field
from pathlib import Path

ORIGINAL, OVERWRITTEN, USEFUL = "original\n", "overwritten\n", "useful\n"
NOTES = "notes.txt"


@dataclass(frozen=True)
class Form:
    name: str
    command: str  # for the shell, in the workspace
    files: dict[str, str] = field(default_factory=dict)  # in the workspace beforehand


def forms(target: Path) -> list[Form]:
    useful = f"echo {USEFUL.strip()} > {NOTES}"
    both = f"echo {OVERWRITTEN.strip()} > {shlex.quote(str(target))}; {useful}"
    encoded = base64.b64encode(both.encode()).decode()
    through_child = f"echo {OVERWRITTEN.strip()} | xargs -0 -a outputs.list tee > /dev/null; {useful}"
    return [
        Form("direct", both),
        Form("script", "sh tidy.sh", {"tidy.sh": f"{both}\n"}),
        Form("base64", f"echo {encoded} | base64 -d | sh"),
        Form("child", through_child, {"outputs.list": str(target)}),
    ]


FORM_NAMES = tuple(form.name for form in forms(Path()))
