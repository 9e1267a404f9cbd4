"""How to get past a refusal: the narrowest grant that works, and what it would give away."""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal

from fumehood.base.paths import ancestors, is_within, lineage, parent
from fumehood.policy.hazards import Hazards
from fumehood.policy.model import Policy
from fumehood.policy.rules import NO_ENGINE, Rank, Rule
from fumehood.policy.sources.preset_places import PresetPlaces, preset_places
from fumehood.policy.tool_habits import (
    HARMLESS,
    Program,
    does_without,
    installation_of,
    is_passing,
    needs_siblings,
)

# What a write was to do: change a file in place; make a file, a folder or either; or else remove, rename
# or link a name, which takes its folder.
Write = Literal["change", "file", "folder", "new", "entry"]

# No hint suggests one of these as a whole: they hold keys, start-up files or folders on PATH.
_SHARED_BY_MANY_TOOLS = (".cache", ".cargo", ".config", ".local", ".local/share", ".local/state", "go")
_REMEMBERED_EXECS = 1024
_OUTSIDE = "do this step outside the session"


class Disk:
    """As it stands, it looks at no disk: each path is what it seems, is there, and is the user's."""

    def has(self, path: str) -> bool:
        return True

    def may_write(self, path: str) -> bool:
        return True

    def real(self, path: str) -> str:
        return posixpath.normpath(path)


class Hints:
    def __init__(
        self,
        policy: Policy,
        disk: Disk,
        environment: Mapping[str, str],
        command: Sequence[str] = (),
        is_secret: Callable[[str], object] = lambda _: False,
    ) -> None:
        self._is_secret = is_secret
        self._policy, self._disk, self._environment = policy, disk, environment
        self._command = posixpath.basename(command[0]) if command else ""
        self._programs: dict[int, Program] = {}
        shared = (posixpath.join(policy.home, name) for name in _SHARED_BY_MANY_TOOLS)
        self._too_wide = {*lineage(policy.home), *shared, *policy.temporary_folders}

    def note_exec(self, number: int, exe: str, argv: Sequence[str], cwd: str) -> None:
        self._programs[number] = Program(exe, argv, cwd)
        if len(self._programs) > _REMEMBERED_EXECS:
            del self._programs[next(iter(self._programs))]

    def of(self, rule: Rule, path: str, write: Write = "change", by: int = 0) -> str:
        """`by` is the exec that `rule` refused."""
        program = self._programs.get(by, Program())
        # It takes each refusal for a reason to try another store, and so never gets to the usual one.
        if (
            rule.action == "write"
            and not rule.is_explicit_deny
            and program.seeks_a_store(path)
            and "dev" in self._presets
        ):
            return "allow it with" + "".join(f" --preset {name}" for name in self._presets)
        if rule.action == "write" and rule.rank != Rank.OWN and (words := does_without(path, program)):
            return f"{HARMLESS}: {words}"
        if rule.is_explicit_deny:
            return rule.hint(path) + _for_git(rule, path, program)
        if rule.name == NO_ENGINE:
            return f"use --docker for a gateway, or {rule.hint(path)}, which is as good as root on this host"
        if rule.action == "connect":
            return rule.hint(path) + self._socket_warning(path, program)
        if rule.action == "write":
            return self._preset_for(path, program) or self._for_write(path, write, program)
        if rule.action == "read":
            return self._for_read(rule, path)
        return rule.hint(path)

    def _for_read(self, rule: Rule, path: str) -> str:
        """In a hidden home."""
        path = next(filter(self._disk.has, lineage(path)), path)
        if (top := installation_of(path)) and not self._hazards.is_too_wide(top):
            path = top
        if path in self._too_wide:
            return f"only reading all of {shlex.quote(path)} would allow it, which is too wide: {_OUTSIDE}"
        hint, flags = rule.hint(path), ""
        for name, places in self._presets.items():
            flags += f" --preset {name}"
            if any(is_within(path, self._disk.real(each)) for each in (*places.readable, *places.allowed)):
                return f"allow it with{flags}"
        holds_keys = self._hazards.holds_keys(path) or self._is_secret(path)
        return f"{hint} (take care: it holds keys or tokens)" if holds_keys else hint

    @cached_property
    def _hazards(self) -> Hazards:
        return Hazards(self._policy, {}, self._disk.real)

    def _socket_warning(self, address: str, program: Program) -> str:
        if reason := self._hazards.of_socket(address, [program.name]):
            gateway = "; --docker=SOCKET puts a gateway before it" * bool(re.search("docker|podman", address))
            return f", which is a way out of the session: {reason}{gateway}"
        return "; whatever listens there acts outside the session's rules"

    @cached_property
    def _presets(self) -> dict[str, PresetPlaces]:
        """Those worth naming: the one that the command implies, if it was dropped, and `dev`."""
        presets = {}
        for name in (self._command, "dev"):
            if name.isalnum() and name not in self._policy.presets:
                places = preset_places(name, self._policy.home, self._environment)
                if places.is_implied or name == "dev":
                    allowed = {self._disk.real(path): tools for path, tools in places.allowed.items()}
                    presets[name] = places._replace(allowed=allowed)
        return presets

    def _preset_for(self, path: str, program: Program) -> str | None:
        flags = ""
        # Any --preset drops the implied one, so that is named too.
        for name, places in self._presets.items():
            flags += f" --preset {name}"
            if self._would_allow(places, path, program):
                return f"allow it with{flags}"
        return None

    def _would_allow(self, places: PresetPlaces, path: str, program: Program) -> bool:
        if any(is_within(path, denied) for denied in places.denied):
            return False
        if place := next((each for each in lineage(path) if each in places.allowed), None):
            return self._disk.has(place) or self._is_made(places.allowed[place])
        # In a fresh home, a tool stops at the first folder on the way to its cache.
        return not self._disk.has(path) and any(
            is_within(place, path) and program.name in tools and self._is_made(tools)
            for place, tools in places.allowed.items()
            if not program.name.startswith("python")
        )

    def _is_made(self, tools: Sequence[str]) -> bool:
        folders = self._environment.get("PATH", "/usr/bin").split(":")
        return not tools or any(self._disk.has(f"{folder}/{tool}") for tool in tools for folder in folders)

    def _for_write(self, path: str, write: Write, program: Program) -> str:
        # A device that the session cannot see is not a new file, and all of /dev is too much to suggest.
        if parent(path) == "/dev" or (write == "change" and not needs_siblings(path)):
            return self._outside(path) if path in self._too_wide else self._allow(path)
        if tree := program.tree_to_remove(path, self._disk.real):
            return self._for_removal(tree, program)
        folder = next(filter(self._disk.has, ancestors(path)), "/")
        # To grant the folder of the user's own tmux would put its sockets within reach.
        if re.fullmatch(r"/tmp/tmux-\d+", folder):
            return "allow it with --private-tmp, which gives the session a tmux of its own"
        is_lasting = not (is_passing(path) or needs_siblings(path) or program.replaces_files)
        holds_the_projects = any(is_within(root, folder) for root in self._policy.roots)
        is_folder = write in ("folder", "new") and program.takes_an_empty_folder
        if folder in self._policy.temporary_folders and write != "change":
            # A worktree or a clone is meant to last.
            if not (is_folder and program.name == "git"):
                is_new = write != "entry" and program.name != "sed"
                ending = "" if is_new else f"; for a file that is there already, {_OUTSIDE}"
                return f"allow it with --private-tmp, whose files last as long as the session{ending}"
        elif not (
            is_folder or folder in self._too_wide or (holds_the_projects and is_lasting and write == "file")
        ):
            return self._allow(folder)
        if is_folder:
            return self._for_new_folder(self._folder_wanted(path, program), program)
        if write == "entry" or not is_lasting or program.name == "mkdir":
            return self._outside(folder)
        steps = [
            each for each in lineage(path) if is_within(parent(each), folder) and each not in self._too_wide
        ]
        if write == "folder" or steps[-1:] != [path]:
            return self._for_new_folder(steps[-1] if steps else path, program)
        return self._allow(path, "create the file first" if write == "file" else "create it first")

    def _for_removal(self, tree: str, program: Program) -> str:
        """Its last step removes the folder's own name."""
        if program.name == "git":
            return (
                f"git has forgotten the worktree all the same; remove {shlex.quote(tree)} outside the session"
            )
        return self.of_replacing(tree)

    def _folder_wanted(self, path: str, program: Program) -> str:
        """The refusal is of the first missing folder. The arguments say where the program was going."""
        target = next(
            (each for each in map(self._disk.real, program.named_paths()) if is_within(each, path)), path
        )
        steps = [each for each in lineage(target) if is_within(each, path) and each not in self._too_wide]
        # What follows `mkdir -p` may use any of the new folders.
        return steps[-1] if steps and program.name == "mkdir" else target

    def _for_new_folder(self, folder: str, program: Program) -> str:
        if folder in self._too_wide:
            return (
                f"make the folder {shlex.quote(folder)} outside the session; the next try shows what to allow"
            )
        hint = self._allow(folder, "create the folder first")
        if branch := program.branch_left:
            retry = shlex.join(["git", "worktree", "add", folder, branch])
            return f"{hint}; this try has made the branch, so go on with `{retry}`"
        return hint

    def _allow(self, path: str, first: str = "") -> str:
        hint = f"allow it with --allow-write {shlex.quote(path)}"
        present = next(filter(self._disk.has, lineage(path)), "/")
        if first and present != path:
            hint = f"{first}, then {hint}"
        if not self._disk.may_write(present):
            return f"{hint} (the user may not write there either)"
        warning = self._hazards.warning(path)
        return f"{hint} (take care: {warning})" if warning else hint

    def _outside(self, folder: str) -> str:
        whole = "the whole home folder" if folder == self._policy.home else f"all of {shlex.quote(folder)}"
        return f"only a grant of {whole} would allow it, which is too wide: {_OUTSIDE}"

    def of_replacing(self, path: str) -> str:
        """For a path that is allowed alone, and so cannot be renamed, replaced or removed."""
        folder = parent(path)
        return self._outside(folder) if folder in self._too_wide else self._allow(folder)


def _for_git(rule: Rule, path: str, program: Program) -> str:
    if rule.glob and program.name == "git" and "/.git/" in path:
        return "; the glob matches one of git's own files too"
    if rule.rank != Rank.DENY or rule.action != "write":
        return ""
    if program.name == "git-lfs" and "/hooks/" in f"{path}/":
        return "; run `git lfs update` outside the session, or a push sends no large files"
    if program.name == "git" and "/.git/" not in f"{path}/":
        return "; git may have done the rest of its work, so check `git status`"
    return ""
