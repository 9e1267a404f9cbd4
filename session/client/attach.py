"""Finds the cgroup that `attach` was asked for, and fits the rules to processes that run already."""

import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_text
from fumehood.base.gaps import Gap
from fumehood.base.paths import are_nested, is_within
from fumehood.base.text import named
from fumehood.enforce.host import cgroup_mount
from fumehood.linux.cgroups import CgroupTree, container_in
from fumehood.linux.mount_table import MountTable
from fumehood.linux.procfs import status_of
from fumehood.policy.followed import NEED_A_START, NEVER_HELD
from fumehood.policy.model import COMMAND_LINE, RuleSource
from fumehood.policy.rules import Rank, Rules
from fumehood.session.client.request import GivenRules

_ENGINE_SECONDS = 30
_SHORT_ID = 12


def cgroup_at(path: str) -> str:
    folder, top = os.path.realpath(path), cgroup_mount(MountTable.read()).point
    if not (is_within(folder, top) and os.path.isdir(folder)):
        meant = f"{top}/{path.lstrip('/')}"
        raise FumehoodError(
            f"{path} is not the folder of a cgroup, which would lie in {top}",
            f"Did you mean {meant}?" if os.path.isdir(meant) else "`systemd-cgls` lists them.",
        )
    return folder


def _ids_of(name: str) -> Iterator[str]:
    for client in filter(None, map(shutil.which, ("docker", "podman"))):
        line = [client, "container", "inspect", "--format", "{{.Id}}", "--", name]
        with suppress(OSError, subprocess.SubprocessError):
            yield subprocess.check_output(
                line, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_ENGINE_SECONDS, text=True
            ).strip()


def cgroup_of_container(reference: str) -> str:
    """By its id, the start of that, or the name that root's `docker` or `podman` knows it by."""
    running: dict[str, str] = {}
    for folder, _ in CgroupTree(cgroup_mount(MountTable.read()).point).walk():
        if (container := container_in(folder)) and CgroupTree(folder).is_populated():
            running.setdefault(container, folder)
    # A short word such as `db` may be a name, and also the start of another container's id.
    is_an_id = re.fullmatch(f"[0-9a-f]{{{_SHORT_ID},}}", reference)
    wanted = reference if is_an_id else next(_ids_of(reference), reference)
    found = [folder for container, folder in running.items() if container.startswith(wanted)]
    if len(found) > 1:
        raise FumehoodError(f"{len(found)} containers begin with {reference}", "Give more of the id.")
    if not found:
        raise FumehoodError(
            f"no running container matches '{reference}' in this host's cgroups of v2",
            "Give a name or an id that `docker ps` or `podman ps` lists. Or name its cgroup with --cgroup.",
        )
    return found[0]


def _refuse_rules_of_roots(sources: Sequence[RuleSource]) -> None:
    for source in sources:
        if spelling := next((each for each in source.entries() if each.startswith((":roots", ":git"))), None):
            where = "" if source.source == COMMAND_LINE else f" of {source.source}"
            raise FumehoodError(
                f"the rule for {spelling}{where} speaks of the workspace, and none is named",
                "Give --root the workspace's path on the host.",
            )


def for_attaching(given: GivenRules) -> GivenRules:
    """A rule that cannot hold is refused. That of a preset is left out, and named."""
    sources, gaps = [], list(given.gaps)
    if not any(source.roots for source in given.sources):
        _refuse_rules_of_roots(given.sources)
        gaps.append(Gap("no-workspace", "no --root was given, so opens of a project's .env are not recorded"))
    for source in given.sources:
        unheld = [field for field in (*NEVER_HELD, *NEED_A_START) if getattr(source, field)]
        flags = ", ".join(source.rows[field].flag or source.rows[field].key for field in unheld)
        if unheld and not source.preset:
            where = "" if source.source == COMMAND_LINE else f"{source.source}: "
            raise FumehoodError(
                f"{where}{flags} cannot hold for processes that run already",
                "Leave that out, or start the command with `fumehood run`.",
            )
        if unheld:
            gaps.append(Gap("no-effect", f"of {source.source}, {flags} cannot hold for what runs already"))
        sources.append(source._replace(**{field: source.defaults[field] for field in unheld}))
    return given._replace(sources=sources, gaps=gaps)


def _homes(pids: Sequence[int]) -> set[str]:
    """Of each process: its user's, and its $HOME."""
    homes = set()
    for pid in pids:
        with suppress(OSError, KeyError):
            variables = read_text(f"/proc/{pid}/environ").split("\0")
            homes |= {each.removeprefix("HOME=") for each in variables if each.startswith("HOME=/")}
            homes.add(pwd.getpwuid(int(status_of(pid)["Uid"][0])).pw_dir)
    return set(map(os.path.realpath, filter(os.path.isdir, homes)))


def _guards_home(rules: Rules, presets: set[str]) -> bool:
    denies = (rule for rule in rules.all if rule.rank == Rank.DENY and rule.source in presets)
    return rules.policy.hide_home or any(is_within(rule.path, rules.policy.home) for rule in denies)


def _out_of_sight(rules: Rules, pid: int, presets: set[str]) -> Iterator[str]:
    """The rules for paths of the host that a container has no mount of."""
    host, inside = MountTable.read(), MountTable.read(pid).mounts
    for rule in rules.all:
        if rule.rank == Rank.DENY and rule.action == "write" and rule.source not in presets:
            places = [host.locate(rule.path), *((each.device, each.root) for each in host.beneath(rule.path))]
            if not any(
                mount.device == device and are_nested(mount.root, path)
                for mount in inside
                for device, path in places
            ):
                yield rule.name


def fitted(rules: Rules, gaps: list[Gap], sources: Sequence[RuleSource]) -> tuple[Rules, list[Gap]]:
    folder = rules.policy.attached or ""
    pids = sorted(CgroupTree(folder).processes())
    homes, presets = _homes(pids), {each.source for each in sources if each.preset}
    if container_in(folder):
        if rules.policy.only_exec:
            raise FumehoodError(
                "--only-exec lists files of the host, so it would refuse each of a container's own programs",
                "Name the programs to refuse with --deny-exec.",
            )
        gaps = [each for each in gaps if each.code != "unknown-program"]
        for pid in pids[:1]:
            with suppress(OSError):
                for name in _out_of_sight(rules, pid, presets):
                    why = "paths are the host's, and the container has no mount of that one"
                    gaps.append(Gap("no-effect", f"--{name} has no effect: {why}"))
    if _guards_home(rules, presets) and (container_in(folder) or homes - {rules.policy.home}):
        others = "the container's own" if container_in(folder) else named(sorted(homes - {rules.policy.home}))
        text = f"the rules for the home folder guard the host's {rules.policy.home}, and not {others}"
        gaps.append(Gap("no-effect", text))
    return Rules(rules.policy._replace(attached_homes=tuple(sorted(homes)))), gaps
