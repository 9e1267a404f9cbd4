from typing import NamedTuple


class Gap(NamedTuple):
    """Something that this host could not fully hold or see."""

    code: str
    text: str
