"""What root's `events --cursor` and `archive` leave for the metrics. Each has one small file."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.files import read_json, replace_json

FOLLOWER, ARCHIVE = "follower", "archive"


class Progress(NamedTuple):
    """The time is stored and not the lag, so the lag grows when its writer hangs or dies."""

    caught_up_at: float  # all that had happened by then has been delivered
    missed: int = 0  # records that were deleted, or damaged, before they were read


def name_for(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_")[-100:]


def store(folder: str, kind: str, name: str, progress: Progress) -> None:
    """Only root can, and a full disk must not stop the delivery."""
    with suppress(OSError):
        replace_json(f"{folder}/{name}.{kind}", progress._asdict())


def load(folder: str, kind: str) -> dict[str, Progress]:
    found = {}
    for file in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if file.endswith(f".{kind}"):
            with suppress(OSError, ValueError, TypeError, KeyError, OverflowError):
                fields = read_json(f"{folder}/{file}")
                progress = Progress(float(fields["caught_up_at"]), int(fields["missed"]))
                found[name_for(file.removesuffix(f".{kind}"))] = progress
    return found
