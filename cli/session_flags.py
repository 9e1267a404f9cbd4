"""The flags that `run` and `attach` share, beside the rules."""

import argparse
import re

from fumehood.base.text import has_raw_bytes
from fumehood.base.units import spell_size
from fumehood.cli.invocation import Parser, size
from fumehood.observer.log import DEFAULT_CAP, SMALLEST_CAP
from fumehood.protocol.plan import BACKEND_CHOICES, WORD

_MAX_LABEL_VALUE = 1024


def _word(text: str) -> str:
    if not re.fullmatch(WORD, text):
        raise argparse.ArgumentTypeError(
            f"'{text}' is not 1 to 64 letters, digits, dots, dashes or underscores"
        )
    return text


def _name(text: str) -> str:
    if text == "last":
        raise argparse.ArgumentTypeError("'last' already means the latest session")
    return _word(text)


def _label(text: str) -> tuple[str, str]:
    key, has_value, value = text.partition("=")
    if not has_value or has_raw_bytes(value) or len(value) > _MAX_LABEL_VALUE:
        raise argparse.ArgumentTypeError(
            f"a label is KEY=VALUE, with up to {_MAX_LABEL_VALUE} characters of UTF-8"
        )
    return _word(key), value


def _log_cap(text: str) -> int:
    cap = size(text)
    if cap < SMALLEST_CAP:
        raise argparse.ArgumentTypeError(f"it must be at least {spell_size(SMALLEST_CAP)}")
    return cap


def add_session_flags(parser: Parser) -> None:
    option = parser.add_argument
    option("--name", type=_name, help="a name to use in place of the id")
    option("--profile", type=_word, default="default", help="a label for metrics and the reaper")
    option(
        "--label",
        type=_label,
        action="append",
        default=[],
        metavar="K=V",
        help="a label to keep in the record",
    )
    option(
        "--backend",
        choices=BACKEND_CHOICES,
        default="auto",
        help="what enforces the rules; auto prefers bpf-lsm",
    )
    option(
        "--max-log",
        type=_log_cap,
        default=DEFAULT_CAP,
        metavar="SIZE",
        help="the largest size of the log; default: 1G",
    )
