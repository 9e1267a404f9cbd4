"""Does what a hint says, as a user would, knowing nothing but its words."""

import re
import shlex

OUTSIDE = "do this step outside the session"
_WORD = r"(?:'[^']*'|[^\s;,'])+"


def follow(lab, hint):
    """Makes what the hint says to make, and returns the flags that it names."""
    named = re.search(rf"allow it with((?: --private-tmp| --[a-z-]+ {_WORD})+)", hint)
    flags = shlex.split(named[1]) if named else []
    if hint.startswith("create the folder first"):
        lab.folder(flags[-1])
    elif hint.startswith("create the file first"):
        lab.file(flags[-1], "")
    elif wanted := re.match(rf"make the folder ({_WORD}) outside", hint):
        lab.folder(shlex.split(wanted[1])[0])
    return flags


def hints_of(run):
    return list(dict.fromkeys(each["hint"] for each in run.receipt["denied"]))


def as_user(lab, script, **options):
    """Outside any session."""
    done = lab.call("sh", "-ec", script, **lab.as_user(), **options)
    assert done.status == 0, done.stderr
    return done.stdout


def run_each(lab, scripts, *flags, **options):
    """In one session. The run, and the names of the scripts that succeeded."""
    lines = (f"sh -ec {shlex.quote(each)} >&2 && echo {shlex.quote(name)}" for name, each in scripts.items())
    run = lab.run("\n".join(lines), *flags, **options)
    return run, set(run.stdout.splitlines())
