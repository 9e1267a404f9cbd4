"""What depends on the processor. probes/bpf/registers.h has the probes' share."""

import os
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.linux.call_numbers import NUMBERS


class Processor(NamedTuple):
    column: int  # in NUMBERS
    audit_arch: int  # as a seccomp filter sees it
    unassigned: tuple[range, ...]  # numbers that a later kernel may give to new calls


_MACHINE = os.uname().machine
_PROCESSORS = {
    "x86_64": Processor(0, 0xC000003E, (range(337, 424),)),
    "aarch64": Processor(1, 0xC00000B7, (range(244, 260), range(295, 424))),
}


def processor() -> Processor:
    if _MACHINE not in _PROCESSORS:
        raise FumehoodError(
            f"sessions run on Linux for x86-64 and arm64, and this is {os.uname().sysname} for {_MACHINE}",
            "Run the session on such a host, or in a VM. Records open anywhere.",
        )
    return _PROCESSORS[_MACHINE]


def call_number(name: str) -> int:
    number = NUMBERS[name][processor().column]
    assert number is not None, name
    return number
