"""What the witnesses saw, against an effect log's events. Nothing of Fumehood's is used to read either."""

import os
from collections import Counter, defaultdict


def _is_same(seen, event):
    """execsnoop quotes 128 bytes of an argument, so the workload has no longer one."""
    recorded = event["argv"]
    if recorded[1:] == list(seen.arguments):
        return os.path.realpath(seen.program) == event["exe"]
    # The kernel puts a script's interpreter first.
    return recorded[1:] == [seen.program, *seen.arguments]


def match_execs(execs, events):
    """Returns the witnessed exec for each id, and those that the log lacks."""
    waiting = defaultdict(list)
    for event in events:
        if event["kind"] == "exec":
            waiting[event["pid"]].append(event)
    matched, missed = {}, []
    for seen in execs:
        if event := next((each for each in waiting[seen.pid] if _is_same(seen, each)), None):
            waiting[seen.pid].remove(event)
            matched[event["id"]] = seen
        else:
            missed.append(seen)
    return matched, missed


def is_open(event):
    return event["kind"] == "open" or (event["kind"] == "create" and event["type"] == "file")


def recorded_opens(events, names):
    """(program's name, path) -> times. `names` maps an exec's id to its name."""
    return Counter((names.get(event["by"]), event["path"]) for event in events if is_open(event))
