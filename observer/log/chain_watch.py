"""Follows the hash chain while a log is read for another purpose. Placing a fault is left to `verify`."""

import json
from contextlib import suppress

from fumehood.base.gaps import Gap
from fumehood.base.hashing import sha256
from fumehood.observer.log.chain_block import SEAL_START, seal_of

ALTERED, UNVERIFIABLE = "altered", "unverifiable"


class ChainWatch:
    def __init__(self) -> None:
        self._hash = sha256()
        self._sealed_line = self._last_line = 0
        self._broken: tuple[int, int] | None = None

    def add(self, number: int, line: str) -> None:
        """Any line but a blank one."""
        self._last_line = number
        if line.startswith(SEAL_START) and (seal := seal_of(number, line.removesuffix("\n") + "\n")):
            if seal.hash != self._hash.hexdigest():
                self._broken = self._broken or (self._sealed_line + 1, number)
            self._hash, self._sealed_line = sha256(seal.hash.encode()), number
            return
        # A log is written in ASCII, and `jq -c` changes nothing but that.
        if not line.isascii():
            with suppress(ValueError, RecursionError):
                line = json.dumps(json.loads(line), separators=(",", ":")) + "\n"
        self._hash.update(line.encode())

    def gap(self, *, is_finished: bool) -> Gap | None:
        """Ask after the last line. Only a finished log must end in a seal."""
        if not self._sealed_line:
            return Gap(UNVERIFIABLE, "the log is not verifiable: it has no seals, or was formatted anew")
        is_unsealed = is_finished and self._last_line > self._sealed_line
        if lines := self._broken or (is_unsealed and (self._sealed_line + 1, self._last_line)):
            text = f"the log was altered: lines {lines[0]} to {lines[1]} are not what was sealed"
            return Gap(ALTERED, f"{text}; see `fumehood verify RECORD`")
        return None
