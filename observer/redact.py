"""Takes secret-shaped values out of arguments before they reach the disk."""

import re

from fumehood.enforce.policy.environment import SECRET_WORDS

REDACTED = "[redacted]"

_HAS_WORD = rf"(?=[\w.-]*?(?:{SECRET_WORDS}))"
_NAME = rf"(?<![\w.-]){_HAS_WORD}"
_VALUE = r"""(?:"[^"]*+"|'[^']*+'|[^\s"'&;|)]++)"""
_TOKEN_PREFIXES = r"sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|npm_|pypi-|AKIA|eyJ"

_SUSPECT = re.compile(rf"{SECRET_WORDS}|://|{_TOKEN_PREFIXES}", re.IGNORECASE)
# The rest are compiled on first use, which most starts never reach.
_SECRET_FLAG = rf"(?i)-{_HAS_WORD}[\w.-]++"
_WHOLE_ASSIGNMENT = rf"(?i){_NAME}([\w.-]++=)\S*+(?: [^=;&|]*+)?"
# In each, the first group is kept and the rest of the match goes.
_PATTERNS = (
    r"(://[^\s/:@]*+:)[^\s/]+(?=@)",
    rf"(?i){_NAME}([\w.-]++=){_VALUE}",
    rf"""(?i){_NAME}([\w.-]++"?: ?(?:(?:bearer|basic|token) )?)(?<=[ "]){_VALUE}""",
    rf"""(?i){_NAME}([\w.-]++":)"[^"]*+\"""",
    rf"(?i){_NAME}(--[\w.-]++ ++)(?!-){_VALUE}",
    rf"(?<![\w.-])()(?:{_TOKEN_PREFIXES})(?=[\w.-]*?\d)[\w.-]{{16,}}",
)


def redact(argv: list[str]) -> list[str]:
    if not _SUSPECT.search("\0".join(argv)):
        return argv
    redacted = []
    for before, argument in zip(["", *argv], argv, strict=False):
        if re.fullmatch(_SECRET_FLAG, before) and not argument.startswith("-"):
            argument = REDACTED
        elif before != "-c" and (assignment := re.fullmatch(_WHOLE_ASSIGNMENT, argument)):
            argument = assignment[1] + REDACTED
        else:
            for pattern in _PATTERNS:
                argument = re.sub(pattern, rf"\1{REDACTED}", argument)
        redacted.append(argument)
    return redacted
