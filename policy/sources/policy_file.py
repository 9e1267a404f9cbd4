"""Reads a user's policy file, or the host's."""

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

from fumehood.base.documents import decode_document, descriptor_named, parse_toml, read_bytes
from fumehood.base.errors import FumehoodError
from fumehood.policy.model import RuleSource
from fumehood.policy.sources.host_files import HOST_FOLDER, is_host_file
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
            raise FumehoodError(
                f"the {_WHAT} {path} is not open, or is a terminal", "Name a file, or use <(command)."
            )
        descriptor = descriptors[descriptor]
    if descriptor is None and path != os.devnull:
        file = _absolute(path)
        origin = RuleSource(source=file, folder=os.path.dirname(file), file=file)
    else:
        origin = RuleSource(source=path)
    with rights():
        content = read_bytes(origin.source, _WHAT, descriptor)
    return parse_users_file(content, origin)


def parse_users_file(content: bytes, origin: RuleSource) -> RuleSource:
    source = _parse(content, origin)
    if source.locked and not is_host_file(origin.source):
        raise FumehoodError(
            f"{origin.source}: only the host's policy can be locked",
            f"Remove `locked`, or have root put the file in {HOST_FOLDER}/policy.d.",
        )
    return source._replace(locked=False)


def read_host_file(path: str) -> RuleSource:
    origin = RuleSource(source=path, folder=os.path.dirname(path), file=path, is_hosts=True)
    return _parse(read_bytes(path, "host's policy"), origin)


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
