"""Reads a user's policy file, or the host's."""

import os
import stat
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

from fumehood.base.documents import decode_document, descriptor_named, parse_toml, read_bytes
from fumehood.base.errors import FumehoodError
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.preset_files import BUILT_IN

_WHAT = "policy file"


def read_policy_file(
    path: str,
    descriptors: Mapping[int, int] | None = None,
    rights: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> RuleSource:
    if not path:
        raise FumehoodError("the policy file's name is empty", "Check the variable that should hold it.")
    descriptor = descriptor_named(path)
    if descriptor is not None and descriptors is not None:
        if descriptor not in descriptors:
            raise FumehoodError(f"the {_WHAT} {path} is not open", "Name a file, or use <(command).")
        descriptor = descriptors[descriptor]
    if descriptor is None and path != os.devnull:
        file = _absolute(path)
        origin = RuleSource(source=file, folder=os.path.dirname(file), file=file)
    else:
        origin = RuleSource(source=path)
    with rights():
        content = read_bytes(origin.source, _WHAT, descriptor)
    return _parse(content, origin)


def read_host_policy(path: str) -> RuleSource | None:
    """None only if there is certainly no such file: a policy out of reach must not count as none."""
    folder = os.path.dirname(path)
    try:
        if not _exists(path) and not (os.path.islink(folder) and not os.path.exists(folder)):
            return None
        for each in (path, folder, os.path.dirname(os.path.realpath(path))):
            _require_roots_alone(each)
    except OSError as error:
        raise FumehoodError(
            f"cannot read the host's policy {path}: {error.strerror}",
            "Ask this host's administrator to make it readable by all.",
        ) from None
    return _parse(read_bytes(path, "host's policy"), RuleSource(source=path, folder=folder, file=path))


def _exists(path: str) -> bool:
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _require_roots_alone(path: str) -> None:
    status = os.stat(path)
    if status.st_uid != 0 or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise FumehoodError(
            f"users other than root can change the host's policy, through {path}",
            f"As root, check it and run: chown root {path} && chmod go-w {path}",
        )


def _absolute(path: str) -> str:
    """Keeps `..`, which after a link does not undo the name before it."""
    path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    return path if ".." in path.split(os.sep) else os.path.normpath(path)


def _parse(content: bytes, origin: RuleSource) -> RuleSource:
    from fumehood.policy.sources.validation import validate

    document = parse_toml(decode_document(content, origin.source, _WHAT), origin.source)
    # A copy of a preset is a valid policy file, of which only the rules count.
    if isinstance(document.get(BUILT_IN), dict):
        del document[BUILT_IN]
    validate(document, origin.source)
    return origin.with_document(document)
