"""What a run read in the home folder, as the few paths that --hide-home would have to spare."""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable

from fumehood.base.paths import ancestors, is_within, parent
from fumehood.observer.learn.folders import SIBLINGS, covering_folders, outermost
from fumehood.observer.receipt.model import Receipt
from fumehood.policy.hazards import program_folder
from fumehood.policy.model import Policy
from fumehood.policy.rules import HIDE_HOME, Rules
from fumehood.policy.tool_habits import installation_of, source_of


def _is_program(word: str) -> bool:
    return word.startswith("/") and word == posixpath.normpath(word) and program_folder(word) == parent(word)


def needed_reads(receipt: Receipt, policy: Policy) -> set[str] | None:
    """None if the record cannot tell. Raises FumehoodError if the run's rules leave no home to hide."""
    if not policy.hide_home and receipt["reads_recorded"] != "all":
        return None
    rules = Rules(policy._replace(hide_home=True, homes=policy.homes or (policy.home,)))
    paths = {each["target"] for each in receipt["denied"] if each["rule"] == HIDE_HOME}
    paths.update(each["path"] for each in receipt["read"] or ())
    for run in receipt["ran"]:
        # A symlink by which it was started shows only in the arguments.
        paths.update((run["exe"], *filter(_is_program, run["argv"][:2])))
    # Python looks at the source before it opens the bytecode.
    paths.update([source_of(path) for path in paths])
    return {path for path in paths if rules.decide("read", path).name == HIDE_HOME}


def covering_reads(paths: Iterable[str], home: str, is_too_wide: Callable[[str], bool]) -> list[str]:
    """A toolchain or a tool's dot folder is taken whole. Of other files, only a crowded folder is."""
    paths = {top if (top := installation_of(path)) and not is_too_wide(top) else path for path in paths}
    of_tools = {path for path in paths if is_within(path, home) and path[len(home) :].startswith("/.")}
    own = paths - of_tools
    while True:
        counts = Counter(map(parent, own))
        crowded = {
            folder for folder, count in counts.items() if count >= SIBLINGS and not is_too_wide(folder)
        }
        if not crowded:
            return outermost({*covering_folders(of_tools, home, is_too_wide), *own})
        own = {path for path in own if crowded.isdisjoint(ancestors(path))} | crowded
