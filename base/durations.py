"""Lengths of time as users spell them."""

import re

DURATION_PATTERN = r"^\s*([0-9]{1,9}(?:\.[0-9]+)?)([smhdSMHD]?)\s*$"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError."""
    match = re.match(DURATION_PATTERN, text)
    if not match:
        raise ValueError(f"'{text}' is not a duration such as 90, 90s, 5m, 2h or 7d")
    return float(match[1]) * _SECONDS[match[2].lower()]
