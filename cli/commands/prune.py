"""fumehood prune"""

import sys
from contextlib import suppress

from fumehood.base.errors import FumehoodError, explain
from fumehood.base.status import NO, YES
from fumehood.base.text import counted
from fumehood.base.units import spell_size
from fumehood.cli.invocation import Invocation, Parser, duration, print_json, size
from fumehood.service.cleanup.removal import Remover
from fumehood.session.cleanup.pruner import Limits, choose
from fumehood.session.snapshots import sweep_stores
from fumehood.state import archives
from fumehood.state.folder import StateFolder


def _in_words(seconds: float) -> str:
    """A bare 30 is seconds, which may not be what was meant."""
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, length = next((each for each in units if seconds and not seconds % each[1]), ("second", 1))
    return f"{seconds / length:,.10g} {unit}{'s' * (seconds != length)}"


def _sweep(state: StateFolder, removed: set[str]) -> set[str]:
    sizes = sweep_stores(state, removed)
    for uid, left in sizes.items():
        with suppress(OSError):
            state.counters.note_store(uid, left, is_total=True)
    return set(map(state.store, sizes))


def main(parser: Parser, invocation: Invocation) -> int:
    parser.add_argument(
        "--older-than",
        type=duration,
        metavar="D",
        help="those that ended longer ago: 30d, 12h; 30 is seconds",
    )
    parser.add_argument("--max-size", type=size, metavar="N", help="the oldest, until all fit in 500M or 2G")
    parser.add_argument(
        "--min-age", type=duration, metavar="D", help="--max-size spares records younger than this"
    )
    parser.add_argument(
        "--user-share",
        type=size,
        metavar="N",
        help="--max-size spares users with no more than this, and takes from the largest first",
    )
    parser.add_argument("--unarchived", action="store_true", help="also those that no archive has yet")
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would be deleted, and delete nothing"
    )
    parser.add_json()
    options = invocation.parse(parser)
    if options.older_than is None and options.max_size is None:
        raise FumehoodError("nothing says which records to delete", "Give --older-than, --max-size or both.")
    is_held_back = options.min_age is not None or options.user_share is not None
    if is_held_back and options.max_size is None:
        parser.error("--min-age and --user-share only hold --max-size back, and it is not given")
    invocation.require_root()
    state = invocation.state(options)
    known = archives.read(state)
    archived = known.sessions if known.lists and not options.unarchived else None
    limits = Limits(options.older_than, options.max_size, options.min_age, options.user_share, archived)
    chosen, left, unclaimed, unarchived = choose(state, limits)
    remover = Remover(state, invocation.caller.user)
    pruned, failed = [], []
    for record in chosen:
        try:
            if not options.dry_run:
                remover.remove(record.session, f"prune --{record.reason}")
            pruned.append(record)
        except OSError as error:
            sys.stderr.write(explain(error).lines())
            failed.append(record.session)
            left += record.size
    swept = set(unclaimed) if options.dry_run else _sweep(state, {each.session for each in pruned})
    loose = sum(unclaimed.get(folder, 0) for folder in swept)
    left += sum(unclaimed.values()) - loose
    if options.json:
        records = [{"session": each.session, "bytes": each.size} for each in pruned]
        print_json(
            {
                "dry_run": options.dry_run,
                "pruned": records,
                "failed": failed,
                "unarchived": unarchived,
                "bytes_unclaimed": loose,
                "bytes_left": left,
            }
        )
    else:
        verb, freed = "would prune" if options.dry_run else "pruned", sum(each.size for each in pruned)
        print("".join(f"{verb} {each.session} ({spell_size(each.size)})\n" for each in pruned), end="")
        if loose:
            print(f"{verb} snapshot contents that no record needs ({spell_size(loose)})")
        age = "" if options.older_than is None else f" (age limit: {_in_words(options.older_than)})"
        sizes = f"{spell_size(freed + loose)}; {spell_size(left)} left"
        print(f"{verb} {counted(len(pruned), 'record')}, {sizes}{age}")
    if unarchived:
        note = f"spared {counted(len(unarchived), 'record')} that no archive has yet"
        print(
            f"fumehood: {note}: run `fumehood archive DEST`, and `rm` any that it cannot read",
            file=sys.stderr,
        )
    elif options.max_size is not None and left > options.max_size and not failed:
        spared = ", or that --min-age or --user-share spares," * is_held_back
        note = f"sessions that are live or not yet reaped{spared} take more than --max-size"
        print(f"fumehood: {note}", file=sys.stderr)
    return NO if failed else YES
