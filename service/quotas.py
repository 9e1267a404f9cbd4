"""What one member may take of the host: sessions, pinned memory and disk."""

import os
from contextlib import suppress
from typing import NamedTuple

from fumehood.base.errors import FumehoodError
from fumehood.base.files import read_json
from fumehood.base.units import spell_size
from fumehood.policy.model import Policy
from fumehood.service.record_files import usage_lock
from fumehood.state.folder import StateFolder

# Each byte of a rule can cost root a state of the probes' table.
_MOST_RULE_BYTES = 1 << 20
_BLOCKS_OF_A_RECORD = 16 << 10
_CHARGE_STEP = 256 << 10
_ASK = "or ask this host's administrator to raise `fumehood serve"


class Caps(NamedTuple):
    sessions: int = 128
    pinned_bytes: int = 2 << 30
    disk_bytes: int = 10 << 30


def check_rule_size(policy: Policy) -> None:
    if sum(map(len, policy.entries())) > _MOST_RULE_BYTES:
        raise FumehoodError(
            f"the rules' paths take more than {spell_size(_MOST_RULE_BYTES)} together",
            "Name folders instead of their files.",
        )


class Quota:
    """Of one member, as one of their sessions sees it."""

    def __init__(self, state: StateFolder, uid: int, caps: Caps) -> None:
        self._state, self._uid, self._caps = state, uid, caps
        self._ledger = f"{state.path}/usage/{uid}"
        self._charged = 0

    def check_live(self) -> None:
        """Once the session's manifest is written, so that starts at the same moment see each other."""
        manifests = filter(None, map(self._state.manifest, self._state.uncleared()))
        pinned = [each.pinned_bytes for each in manifests if each.member_uid == self._uid]
        fix = "Stop some (see `fumehood ls`), run `fumehood reap --older-than 0`,"
        if len(pinned) > self._caps.sessions:
            raise FumehoodError(
                f"you have as many live sessions as this host gives a user: {self._caps.sessions:,}",
                f"{fix} {_ASK} --max-sessions`.",
            )
        if sum(pinned) > self._caps.pinned_bytes:
            raise FumehoodError(
                f"your sessions would pin {spell_size(sum(pinned))} of memory, "
                f"and this host gives a user {spell_size(self._caps.pinned_bytes)}",
                f"{fix} {_ASK} --max-pinned`.",
            )

    def check_disk(self) -> None:
        if not self.has_room_for(0):
            raise FumehoodError(
                f"your records fill the {spell_size(self._caps.disk_bytes)} that this host gives a user",
                f"Delete some with `fumehood rm SESSION`, run `fumehood reap`, {_ASK} --max-disk`.",
            )

    def has_room_for(self, record_bytes: int) -> bool:
        """Charges this session's record in steps. The ledger only grows, until it is over and recounted."""
        due = record_bytes + _BLOCKS_OF_A_RECORD - self._charged
        if due <= 0:
            return True
        room = self._caps.disk_bytes - self._state.counters.store_size(self._uid)
        with usage_lock(self._state, self._uid):
            used = self._stated()
            if used is None or (used := used + due) > room:
                used = self._recount()
            self._write_ledger(used + _CHARGE_STEP)
        self._charged += due + _CHARGE_STEP
        return used <= room

    def _write_ledger(self, used: int) -> None:
        """In place, since ext4 writes a file out that is renamed over another. A damaged one is recounted."""
        os.makedirs(os.path.dirname(self._ledger), 0o700, exist_ok=True)
        with open(os.open(self._ledger, os.O_WRONLY | os.O_CREAT, 0o644), "w") as ledger:
            ledger.write(f"{used:<20}")
            ledger.truncate()

    def _stated(self) -> int | None:
        with suppress(OSError, ValueError, TypeError):
            return int(read_json(self._ledger))
        return None

    def _recount(self) -> int:
        state = self._state
        summaries = filter(None, map(state.stored_summary, state.recorded()))
        own = (each.session for each in summaries if each.uid == self._uid)
        return sum(state.counters.record_bytes(session) + _BLOCKS_OF_A_RECORD for session in own)
