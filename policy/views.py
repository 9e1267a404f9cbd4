"""With a private /tmp, a path in the session is not that path on the host."""

from fumehood.base.paths import ancestors, is_within, lineage, rebase
from fumehood.policy.model import Policy, Scratch


def _needed(policy: Policy) -> set[str]:
    paths = {
        *policy.roots,
        *policy.allow_write,
        *policy.git_folders,
        *policy.allow_sockets,
        *policy.only_exec,
    }
    return paths | {*policy.installation, policy.home, policy.cwd, policy.scratch or "/"}


def stand_ins(policy: Policy) -> dict[str, str]:
    """Each folder that the session has one of its own for, with where that lies on the host."""
    if not policy.private_tmp or not policy.scratch:
        return {}
    opened = {*policy.roots, *policy.allow_write, *policy.allow_sockets}
    return {
        folder: Scratch(policy.scratch).stand_in(folder)
        for folder in policy.temporary_folders
        if folder not in opened
    }


def shown_through(policy: Policy) -> set[str]:
    """The topmost paths beneath those folders that stay the host's."""
    private = stand_ins(policy)
    beneath = {path for path in _needed(policy) if not private.keys().isdisjoint(ancestors(path))}
    beneath -= private.keys()
    return {path for path in beneath if beneath.isdisjoint(ancestors(path))}


class View:
    def __init__(self, policy: Policy) -> None:
        self._stand_ins = stand_ins(policy)
        self._shown = shown_through(policy) if self._stand_ins else set()

    def host_path(self, path: str) -> str:
        for folder, stand_in in self._stand_ins.items():
            if is_within(path, folder) and self._shown.isdisjoint(lineage(path)):
                return rebase(path, folder, stand_in)
        return path
