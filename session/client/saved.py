"""Reads the caller's saved settings: their own policy, and the project files that they trust."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress

from fumehood.base.documents import read_bytes
from fumehood.base.errors import FumehoodError, explain
from fumehood.base.gaps import Gap
from fumehood.base.paths import lineage, parent
from fumehood.policy.model import RuleSource
from fumehood.policy.sources import OTHER_FOLDERS, USER_FILE
from fumehood.policy.sources.policy_file import parse_users_file
from fumehood.policy.sources.trust import TrustStore, short_name
from fumehood.session.client.caller import Caller, home_of, rights_of

_NO_SAVED = "With --no-saved, Fumehood goes without your saved settings."


def _is_there(path: str, uid: int) -> bool:
    """Settings that are out of reach count as none only in a stranger's folder, as with a borrowed HOME."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        # A link that leads nowhere was meant to lead to settings.
        if os.path.islink(parent(path)) and not os.path.exists(parent(path)):
            raise FumehoodError(f"the link {parent(path)} leads nowhere", "Mend it, or remove it.") from None
        return False
    except PermissionError:
        closed = next(filter(os.path.lexists, lineage(os.path.realpath(path))))
        if os.stat(closed).st_uid == uid or closed == os.path.realpath(parent(path)):
            raise FumehoodError(
                f"cannot look for {path}: you may not enter {closed}", "Mend that folder's mode or owner."
            ) from None
        return False
    return True


def _check_owner(path: str, caller: Caller) -> None:
    """In a shared HOME such as /tmp, anyone could have been there first."""
    owners = {0, caller.user.uid}
    with suppress(OSError):
        owners.add(os.stat(home_of(caller.user, caller.environment)).st_uid)
    if os.stat(path).st_uid not in owners:
        raise FumehoodError(
            f"{path} belongs to another user", "Read it, and then make it yours or remove it."
        )


def _users_policy(caller: Caller, folder: str) -> RuleSource | None:
    path = f"{folder}/{USER_FILE}"
    with rights_of(caller):
        if not _is_there(path, caller.user.uid):
            return None
        content = read_bytes(path, "saved policy")
        _check_owner(path, caller)
    # It needs no `file`: its whole folder is closed to every session.
    return parse_users_file(content, RuleSource(source=path, folder=folder))


def _misplaced_denies(source: RuleSource) -> Iterator[Gap]:
    for spelling in (*source.deny_read, *source.deny_write, *source.deny_write_existing):
        if not spelling.startswith(("/", "~", "$", ":", "..")):
            text = f"in {source.source}, {spelling} starts at that file's folder"
            yield Gap("narrow-glob", f"{text}; for each workspace, write :roots/{spelling}")


def project_rules(file: str, content: bytes) -> RuleSource:
    return parse_users_file(content, RuleSource(source=file, folder=parent(file), file=file))


def _left_out(file: str, *, was_trusted: bool, is_there: bool, is_nearest: bool) -> Gap:
    command = "fumehood policy trust" + " --revoke" * (not is_there)
    command = command if is_nearest else f"cd {shlex.quote(parent(file))} && {command}"
    if not is_there:
        text = f"{file} is gone since you trusted it, so its rules do NOT apply; restore it, or run"
    elif was_trusted:
        text = f"{file} has changed since you trusted it, so its rules do NOT apply; to review it, run"
    else:
        text = f"{file} is not trusted, so its rules do not apply; to review it, run"
    return Gap("untrusted-settings", f"{text} `{command}`")


def _projects(caller: Caller, folder: str, files: Sequence[str]) -> Iterator[RuleSource | Gap]:
    store = TrustStore(folder)
    with rights_of(caller):
        has_store = _is_there(store.folder, caller.user.uid)
        trusted = {file: store.content_of(file) if has_store else None for file in files}
        present = list(filter(os.path.lexists, files))
    known = [file for file in files if file in present or trusted[file] is not None]
    here = set(lineage(os.getcwd()))
    nearest = max((file for file in known if parent(file) in here), key=len, default=None)
    for file in known:
        content = None
        # A file that was never trusted is not even opened.
        if trusted[file] is not None:
            with rights_of(caller):
                _check_owner(store.copy_of(file), caller)
                with suppress(FumehoodError):
                    content = read_bytes(file, "policy file")
        if content is not None and content == trusted[file]:
            yield project_rules(file, content)
        else:
            was_trusted = trusted[file] is not None
            yield _left_out(
                file, was_trusted=was_trusted, is_there=file in present, is_nearest=file == nearest
            )


def read_saved(caller: Caller, folder: str, files: Sequence[str]) -> tuple[list[RuleSource], list[Gap]]:
    """`files` are the places where a project's file would count."""
    try:
        own = _users_policy(caller, folder)
        found = [*([own, *_misplaced_denies(own)] if own else ()), *_projects(caller, folder, files)]
    except (FumehoodError, OSError) as failure:
        error = explain(failure)
        raise FumehoodError(
            error.cause, f"{error.fix}{'.' * (error.fix[-1:] not in '.?')} {_NO_SAVED}"
        ) from None
    sources = [each for each in found if isinstance(each, RuleSource)]
    return sources, [each for each in found if isinstance(each, Gap)]


def remember(caller: Caller, folder: str, usual: str) -> None:
    """Notes a folder that XDG_CONFIG_HOME named, so that a session without that variable keeps off it too."""
    with rights_of(caller), suppress(OSError):
        home = parent(parent(usual))
        if os.path.realpath(folder) != os.path.realpath(usual) and os.stat(home).st_uid == caller.user.uid:
            for each in (parent(usual), usual, f"{usual}/{OTHER_FOLDERS}"):
                os.makedirs(each, 0o700, exist_ok=True)
            os.symlink(folder, f"{usual}/{OTHER_FOLDERS}/{short_name(folder)}")
