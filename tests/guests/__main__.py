"""The command line: python -m tests.guests run NAME [--timeout S] [--cpus N] -- CMD..."""

import argparse
import signal
import sys

from . import GUESTS, GuestError, run
from .qemu import DEFAULT_CPUS, DEFAULT_TIMEOUT

HARNESS_FAILED = 125  # as env(1) and timeout(1) have it


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tests.guests",
        usage="%(prog)s run NAME [--timeout S] [--cpus N] -- CMD...",
        description=f"Run CMD as root in a guest. Exit with its status, or {HARNESS_FAILED} if it gave none.",
    )
    parser.add_argument("action", choices=["run"])
    parser.add_argument("name", choices=GUESTS)
    parser.add_argument("--timeout", type=float, default=DEFAULT_TIMEOUT, help="default: %(default)s seconds")
    parser.add_argument("--cpus", type=int, default=DEFAULT_CPUS, help="default: %(default)s")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options = parser.parse_args(arguments[:split])
    if not (options.timeout > 0 and options.cpus > 0):
        parser.error("--timeout and --cpus must be above 0")

    # Leave through an exception, so that the scratch folder is removed.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        return run(options.name, arguments[split + 1 :], timeout=options.timeout, cpus=options.cpus)
    except (GuestError, OSError) as error:
        print(f"guests: {error}", file=sys.stderr)
        return HARNESS_FAILED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
