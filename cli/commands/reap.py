"""fumehood reap"""

from fumehood.base.status import NO, YES
from fumehood.base.text import printable
from fumehood.cli.invocation import Invocation, Parser, duration, print_json
from fumehood.service.cleanup import reaper


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "--older-than",
        type=duration,
        default=reaper.DEFAULT_AGE_SECONDS,
        metavar="D",
        help="how long a session must have been without any process; default: 10m",
    )
    parser.add_argument("--profile", help="only sessions of this profile")
    parser.add_argument("--dry-run", action="store_true", help="say what would be done, and do nothing")
    parser.add_json()
    options = invocation.parse(parser)
    state = invocation.state(options)
    if options.dry_run:
        verdicts = list(
            reaper.reap(state, older_than=options.older_than, profile=options.profile, dry_run=True)
        )
    else:
        with invocation.root_link(state) as root:
            done = root.ask({"kind": "reap", "older_than": options.older_than, "profile": options.profile})
            # A member has no `prune` to free what a killed start left in their store.
            if root.child is None:
                root.sweep_stores(state, set())
        verdicts = [reaper.Verdict(*each) for each in done["verdicts"]]
    if options.json:
        outcomes = {
            outcome: [
                {"session": each.session, "reason": each.reason}
                for each in verdicts
                if each.outcome == outcome
            ]
            for outcome in ("reaped", "spared", "failed")
        }
        print_json({"dry_run": options.dry_run, **outcomes})
    else:
        would = {"reaped": "would reap", "spared": "would spare"} if options.dry_run else {}
        lines = [
            f"{would.get(each.outcome, each.outcome)} {each.session or 'to tidy up'}: {each.reason}"
            for each in verdicts
        ]
        print("\n".join(map(printable, lines)) or "nothing to reap")
    return NO if any(verdict.outcome == "failed" for verdict in verdicts) else YES
