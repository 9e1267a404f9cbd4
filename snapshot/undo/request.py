"""Works out from a record what there is to undo, and what of the session's work no undo can reach."""

import os
from collections.abc import Iterator
from contextlib import suppress

from fumehood.base.paths import is_within, within_any
from fumehood.base.times import seconds_since_epoch
from fumehood.observer.receipt.file_states import OUTSIDE, UNRECORDED, Transition
from fumehood.observer.receipt.model import ChangeEntry, Receipt
from fumehood.policy.model import Policy
from fumehood.snapshot.undo.step import Span, UndoRequest


def _git_folders(receipt: Receipt) -> list[str]:
    with suppress(ValueError):
        return list(Policy.from_json(receipt["policy"]).git_folders)
    return []


def changes_outside(receipt: Receipt, transitions: list[Transition]) -> list[ChangeEntry]:
    """Those that no snapshot covers. Version 0.1.0 took none of git's folders outside the roots."""
    saved = (each for each in _git_folders(receipt) if any(is_within(one.path, each) for one in transitions))
    is_covered = within_any((*receipt["roots"], *saved))
    return [each for each in receipt["changed"] if not is_covered(each["path"])]


def _with_doubts(receipt: Receipt, known: dict[str, Transition]) -> list[Transition]:
    """Events that speak of a file which the snapshot lacks show that it came from elsewhere."""
    doubt = OUTSIDE if receipt["complete"] else UNRECORDED
    is_in_roots = within_any(receipt["roots"])
    for change in receipt["changed"]:
        path, origin = change["path"], change.get("old_path", change["path"])
        had_none = origin not in known or known[origin].before is None
        if (
            change["change"] not in ("created", "deleted")
            and path in known
            and had_none
            and is_in_roots(origin)
        ):
            known[path] = known[path]._replace(doubt=doubt)
    return list(known.values())


def request_for(receipt: Receipt, transitions: list[Transition], wanted: list[str]) -> UndoRequest:
    git_folders = _git_folders(receipt)
    is_covered = within_any((*receipt["roots"], *git_folders))
    known = {each.path: each for each in transitions if is_covered(each.path)}
    times = (receipt["started_at"], receipt["ended_at"] or "")
    gone = (each["path"] for each in changes_outside(receipt, transitions) if each["change"] == "deleted")
    return UndoRequest(
        session=receipt["session"],
        roots=receipt["roots"],
        git_folders=git_folders,
        span=Span(*(int(seconds_since_epoch(time) * 1e9) for time in times)),
        transitions=_with_doubts(receipt, known),
        wanted=wanted,
        renames={change["path"]: change["old_path"] for change in receipt["changed"] if "old_path" in change},
        gone_outside={os.path.basename(path): path for path in gone},
    )


def _has_attributes(path: str) -> bool:
    with suppress(OSError):
        return any(name != "security.selinux" for name in os.listxattr(path, follow_symlinks=False))
    return False


def beyond_undo(receipt: Receipt, request: UndoRequest) -> Iterator[tuple[str, str]]:
    """Each change in a root that the snapshot cannot take back, with the reason."""
    known = {each.path for each in request.transitions}
    is_chosen = within_any(request.wanted or request.roots)
    for change in receipt["changed"]:
        path, attributes = change["path"], change.get("attributes", ())
        if not is_chosen(path):
            continue
        if change["change"] == "deleted" and path not in known and not os.path.lexists(path):
            yield path, "another program put it there after the snapshot was taken, so no copy is kept"
        elif "owner" in attributes or ("extended" in attributes and _has_attributes(path)):
            yield path, "a snapshot does not keep its owner or its extended attributes"
