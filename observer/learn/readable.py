"""What a run read in the home folder, as the few paths that --hide-home would have to spare."""

from collections import Counter
from collections.abc import Callable, Iterable

from fumehood.base.paths import ancestors, is_within, parent
from fumehood.observer.learn.folders import SIBLINGS, covering_folders, outermost
from fumehood.observer.receipt.model import Receipt
from fumehood.policy.model import Policy
from fumehood.policy.rules import HIDE_HOME, Rules


def needed_reads(receipt: Receipt, policy: Policy) -> set[str] | None:
    """None if the record cannot tell. Raises FumehoodError if the run's rules leave no home to hide."""
    if not policy.hide_home and receipt["reads_recorded"] != "all":
        return None
    rules = Rules(policy._replace(hide_home=True, homes=policy.homes or (policy.home,)))
    paths = {each["target"] for each in receipt["denied"] if each["rule"] == HIDE_HOME}
    paths.update(each["path"] for each in receipt["read"] or ())
    paths.update(run["exe"] for run in receipt["ran"])
    return {path for path in paths if rules.decide("read", path).name == HIDE_HOME}


def covering_reads(paths: Iterable[str], home: str, is_too_wide: Callable[[str], bool]) -> list[str]:
    """A tool's dot folder is taken whole. Of the user's own files, only a crowded folder is."""
    paths = set(paths)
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
