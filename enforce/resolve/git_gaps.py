"""Says at the start what git will not be able to do under the rules, and why."""

from collections.abc import Iterable, Iterator, Mapping

from fumehood.base.gaps import Gap
from fumehood.enforce.resolve import git
from fumehood.enforce.resolve.git_ignores import denied_paths, exclusions
from fumehood.policy.rules import Rules


def _named(paths: list[str]) -> str:
    return paths[0] + f" and {len(paths) - 1:,} more" * bool(paths[1:])


def git_gaps(rules: Rules, matches: Iterable[str], environment: Mapping[str, str]) -> Iterator[Gap]:
    """`matches` are the paths that the globs match now."""
    for top, paths in denied_paths(rules, matches, hidden=True).items():
        if tracked := git.tracked(top, paths):
            text = (
                "its history shows it, and `git add`, `commit -a`, `stash` and `reset --hard` may fail on it"
            )
            yield Gap("hidden-but-tracked", f"git tracks the hidden {_named(tracked)}: {text}")
    if rules.policy.audit:
        return
    for each in exclusions(rules, matches, environment):
        if each.obstacle:
            text = f"`git add .` and `git stash -u` may fail on the hidden {_named(each.paths)}"
            yield Gap("hidden-not-ignored", f"{text}: {each.obstacle}; have git ignore it")
    for top, paths in denied_paths(rules, matches, hidden=False).items():
        if tracked := git.tracked(top, paths):
            text = "a checkout, merge or reset that would change it stops halfway"
            yield Gap("locked-but-tracked", f"git tracks the read-only {_named(tracked)}: {text}")
    for top in dict.fromkeys(filter(None, map(git.top_level, rules.policy.roots))):
        hook = git.missing_lfs_hook(top)
        if hook and rules.decide("write", hook).is_explicit_deny:
            text = "so a push would send no large files: run `git lfs update` outside the session"
            yield Gap("lfs-hooks", f"Git LFS cannot install {hook}, {text}")
