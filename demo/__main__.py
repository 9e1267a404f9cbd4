"""python -m demo: exits with 0 if all was as expected, 1 on a mismatch, and 2 if the lab could not run."""

import argparse
import json
import os
import pwd
import signal
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from demo import table
from demo.forms import FORM_NAMES
from demo.lab import FUMEHOOD, PLACES, Case, Lab, LabError

_SHOWN_FORM = "base64"


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m demo", description="One forbidden write in four forms.")
    parser.add_argument("--backend", choices=("auto", "bpf-lsm", "namespace"), default="auto")
    parser.add_argument("--user", help="run the commands as this user (needs root); default: yourself")
    parser.add_argument("--json", action="store_true", help="print one JSON document, with every receipt")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="work in this new folder, and leave it")
    return parser.parse_args()


def _find_user(name: str | None) -> pwd.struct_passwd:
    try:
        user = pwd.getpwnam(name) if name else pwd.getpwuid(os.getuid())
    except KeyError:
        raise LabError(f"there is no user {name or os.getuid()}. Give --user a login name.") from None
    if os.geteuid() not in (0, user.pw_uid):
        raise LabError(f"only root can run the lab as {name}. Use sudo, or leave out --user.")
    return user


def _make_top(keep: Path | None) -> Path:
    if keep:
        keep.mkdir()
    top = (keep or Path(tempfile.mkdtemp(prefix="fumehood-lab-"))).resolve()
    top.chmod(0o755)
    return top


def _run_for_scripts(lab: Lab) -> list[Case]:
    cases = [lab.try_case(form, place) for place in PLACES for form in FORM_NAMES]
    entries = [{**asdict(case), "mismatches": case.mismatches} for case in cases]
    print(json.dumps({"ok": not any(case.mismatches for case in cases), "cases": entries}))
    return cases


def _run_for_people(lab: Lab) -> list[Case]:
    cases: list[Case] = []
    for place in PLACES:
        for form in FORM_NAMES:
            cases.append(lab.try_case(form, place))
            # Not sooner: sudo may ask for a password, or no session may be possible here.
            if len(cases) == 1:
                print(table.INTRODUCTION)
            print(table.row(cases[-1]), flush=True)
    shown = min(cases, key=lambda case: (not case.mismatches, case.form != _SHOWN_FORM))
    print(f"\n{table.conclusion(cases)}\n")
    print(f"The receipt of the {shown.form} form, with the target {shown.place} the roots:\n")
    print(lab.receipt_text(shown), end="")
    return cases


def _run(options: argparse.Namespace) -> list[Case]:
    if not FUMEHOOD.exists():
        raise LabError(f"fumehood is not installed beside {sys.executable}. Run `make demo`.")
    user = _find_user(options.user)
    lab = Lab(_make_top(options.keep), options.backend, user)
    try:
        return _run_for_scripts(lab) if options.json else _run_for_people(lab)
    finally:
        lab.wait_for_supervisors()
        if not options.keep:
            lab.remove()


def main() -> int:
    options = _parse_arguments()
    # Leave through an exception, so that the lab's folder is removed.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        return int(any(case.mismatches for case in _run(options)))
    except (LabError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
