"""Sizes and lengths of time as users spell them. K, M, G and T are powers of 1,024."""

import re

_PREFIXES = ("", "K", "M", "G", "T")
DURATION_PATTERN = r"^\s*([0-9]{1,9}(?:\.[0-9]+)?)([smhdSMHD]?)\s*$"
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """Raises ValueError."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", text.strip().upper())
    if not match:
        raise ValueError(f"'{text}' is not a size such as 500000, 800K, 500M or 2G")
    return int(float(match[1]) * 1024 ** _PREFIXES.index(match[2] or ""))


def spell_size(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, len(_PREFIXES) - 1)
    # In whole numbers, since a damaged record's size may fit no float.
    whole, tenths = divmod((size * 20 // 1024**power + 1) // 2, 10)
    return f"{whole:,}.{tenths} {_PREFIXES[power]}iB" if power else f"{size} B"


def parse_duration(text: str) -> float:
    """In seconds. Raises ValueError."""
    match = re.match(DURATION_PATTERN, text)
    if not match:
        raise ValueError(f"'{text}' is not a duration such as 90, 90s, 5m, 2h or 7d")
    return float(match[1]) * _SECONDS[match[2].lower()]
