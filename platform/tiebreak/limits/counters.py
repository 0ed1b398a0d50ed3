"""Allowances, kept in memory that the web server's processes share. No database, disk or broker is involved.

Each key holds one number: the time at which its allowance is full again (the generic cell rate algorithm). There is
no lock, so a killed or frozen process stalls nobody; the price is that simultaneous requests may count as one.
"""

import hashlib
import mmap
import secrets
import struct
import time

from tiebreak.limits.rates import Rate

# A key's fingerprint, and its time.
SLOT = struct.Struct("Qd")
SLOTS_PER_BUCKET = 4


class Counters:
    """Shared with every process that is forked after it is made."""

    def __init__(self, buckets: int = 2**15) -> None:
        self.buckets = buckets
        self.memory = mmap.mmap(-1, buckets * SLOTS_PER_BUCKET * SLOT.size)
        # So that nobody can choose keys that push another out.
        self.salt = secrets.token_bytes(16)

    def wait(self, key: str, rate: Rate, *, spend: bool) -> float:
        """The seconds until `key` has room, or 0 if it has now; `spend` then takes that room."""
        digest = hashlib.blake2b(key.encode(errors="replace"), digest_size=8, key=self.salt).digest()
        fingerprint, now = int.from_bytes(digest), time.monotonic()
        place, full_at = self._find(fingerprint)
        owed = max(full_at - now, 0) + rate.seconds / rate.count
        if owed > rate.seconds:
            return owed - rate.seconds
        if spend:
            # Not `pack_into`, which first writes zeros that another process could read.
            self.memory[place : place + SLOT.size] = SLOT.pack(fingerprint, now + owed)
        return 0

    def _find(self, fingerprint: int) -> tuple[int, float]:
        """A newcomer takes the slot of the key that owes least."""
        first = fingerprint % self.buckets * SLOTS_PER_BUCKET * SLOT.size
        others = []
        for place in range(first, first + SLOTS_PER_BUCKET * SLOT.size, SLOT.size):
            holder, full_at = SLOT.unpack_from(self.memory, place)
            if holder == fingerprint:
                return place, full_at
            others.append((full_at, place))
        return min(others)[1], 0
