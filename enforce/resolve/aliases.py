"""Bind mounts show one object at several paths. A deny must hold at each, and above each."""

from collections.abc import Iterable

from fumehood.base.paths import ancestors, is_within, lineage, rebase
from fumehood.linux.mount_table import Location, MountTable
from fumehood.policy.rules import Rule, Rules


def aliases_of(paths: Iterable[str], mounts: MountTable) -> dict[str, str]:
    """Each place that shows one of the paths or a part of one, with what it shows."""
    found = {}
    for path in paths:
        location = mounts.locate(path)
        for mount in mounts.of_device(location.device):
            if is_within(mount.root, location.path):
                found[mount.point] = rebase(mount.root, location.path, path)
        found |= dict.fromkeys(mounts.paths_to(location), path)
    return found


def rename_guards_by_other_names(rules: Rules, mounts: MountTable) -> dict[str, Rule]:
    """The probes know a file by its path in its filesystem, which changes with the source of a bind mount."""
    rename_guards: dict[str, Rule] = {}
    for rule in {(each.path, bool(each.glob)): each for each in rules.all if each.is_explicit_deny}.values():
        if not rule.path.startswith("/"):
            continue
        beneath = (Location(mount.device, mount.root) for mount in mounts.beneath(rule.path))
        for device, place in (mounts.locate(rule.path), *beneath):
            if len(mounts.of_device(device)) == 1:
                continue
            for folder in lineage(place) if rule.glob else ancestors(place):
                paths = mounts.paths_to(Location(device, folder))
                rename_guards |= {path: rule for path in paths if rules.allows("write", path)}
    return rename_guards
