from typing import NamedTuple

# The text of `fifos` ends so, except in earlier records, which could not tell.
FIFOS_RECORDED = "; the record names any such write"


class Gap(NamedTuple):
    """Something that this host could not fully hold or see."""

    code: str
    text: str
