"""Says at the start what git will not be able to do under the rules, and why."""

from collections.abc import Iterable, Iterator, Mapping

from fumehood.base.gaps import Gap
from fumehood.base.text import named
from fumehood.enforce.resolve import git
from fumehood.enforce.resolve.git_ignores import denied_paths, exclusions
from fumehood.policy.rules import Rules


def _own_files_denied(top: str, rules: Rules, matches: Iterable[str]) -> Iterator[Gap]:
    """A glob for names such as *token* or *.lock also matches a branch's file, or git's lock."""
    own = (path for path in matches if path.startswith((f"{top}/.git/refs/", f"{top}/.git/logs/")))
    for path in (*sorted(own)[:1], f"{top}/.git/index.lock"):
        if (rule := rules.decide("write", path)).glob and rule.is_explicit_deny:
            yield Gap("covers-git", f"{rule.name} also matches git's own {path}, so git may fail")
            return


def git_gaps(rules: Rules, matches: Iterable[str], environment: Mapping[str, str]) -> Iterator[Gap]:
    """`matches` are the paths that the globs match now."""
    for top, paths in denied_paths(rules, matches, hidden=True).items():
        if tracked := git.tracked(top, paths):
            text = (
                "its history shows it, and `git add`, `commit -a`, `stash` and `reset --hard` may fail on it"
            )
            yield Gap("hidden-but-tracked", f"git tracks the hidden {named(tracked, 1)}: {text}")
    if rules.policy.audit:
        return
    for each in exclusions(rules, matches, environment):
        if each.obstacle:
            text = f"`git add .` and `git stash -u` may fail on the hidden {named(each.paths, 1)}"
            yield Gap("hidden-not-ignored", f"{text}: {each.obstacle}; have git ignore it")
    for top, paths in denied_paths(rules, matches, hidden=False).items():
        if tracked := git.tracked(top, paths):
            text = "a checkout, merge or reset that would change it stops halfway"
            yield Gap("locked-but-tracked", f"git tracks the read-only {named(tracked, 1)}: {text}")
    for top in dict.fromkeys(filter(None, map(git.top_level, rules.policy.roots))):
        yield from _own_files_denied(top, rules, matches)
        hook = git.missing_lfs_hook(top)
        if hook and rules.decide("write", hook).is_explicit_deny:
            text = "so a push would send no large files: run `git lfs update` outside the session"
            yield Gap("lfs-hooks", f"Git LFS cannot install {hook}, {text}")
