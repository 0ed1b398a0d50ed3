"""Counting requests against the rate limits that `RATE_LIMITS` names. No database or disk is involved.

With Redis, the `limits` library counts for all hosts together. It has no store that processes can share without a
server, so each host also counts in shared memory. That is the only count without Redis, and while Redis is down.
"""

import hashlib
import logging
import math
import mmap
import re
import secrets
import struct
import time
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from django.conf import settings

if TYPE_CHECKING:
    from limits.strategies import RateLimiter

logger = logging.getLogger(__name__)

UNITS = {"s": 1, "m": 60, "h": 3600}
_RATE = re.compile(r"([1-9][0-9]{0,8})/([1-9][0-9]{0,3})?([smh])")
# A key's fingerprint, and its time.
SLOT = struct.Struct("Qd")
SLOTS_PER_BUCKET = 4
# How long a request waits for Redis, and how long a process then does without it.
REDIS_TIMEOUT_SECONDS, REDIS_PAUSE_SECONDS = 0.25, 30


@dataclass(frozen=True)
class Rate:
    """At most `count` requests in `seconds`. They may all come at once."""

    count: int
    seconds: int


def parse_rate(text: str) -> Rate | None:
    """Parse a rate such as `200/10m`. Return None for `off`."""
    text = text.strip().lower()
    if text == "off":
        return None
    if not (found := _RATE.fullmatch(text)):
        raise ValueError("give a count and a period in s, m or h, such as 600/m or 200/10m, or else off")
    return Rate(int(found[1]), int(found[2] or 1) * UNITS[found[3]])


class Counters:
    """Counts in memory that is shared with every process forked after it is made.

    Each key holds one number: the time at which its allowance is full again (the generic cell rate algorithm). There is
    no lock, so a killed or frozen process stalls nobody; the price is that simultaneous requests may count as one.
    """

    def __init__(self, buckets: int = 2**15) -> None:
        self.buckets = buckets
        self.memory = mmap.mmap(-1, buckets * SLOTS_PER_BUCKET * SLOT.size)
        # So that nobody can choose keys that push another out.
        self.salt = secrets.token_bytes(16)

    def wait(self, key: str, rate: Rate, *, spend: bool) -> float:
        """Return the seconds until `key` has room, or 0 if it has now. With `spend`, the request then counts."""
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
        """Return the key's offset and time. A new key takes the slot of the one whose allowance is fullest."""
        first = fingerprint % self.buckets * SLOTS_PER_BUCKET * SLOT.size
        others = []
        for place in range(first, first + SLOTS_PER_BUCKET * SLOT.size, SLOT.size):
            holder, full_at = SLOT.unpack_from(self.memory, place)
            if holder == fingerprint:
                return place, full_at
            others.append((full_at, place))
        return min(others)[1], 0


class RedisCounters:
    """Counts in Redis, in fixed windows. While Redis fails, it refuses nobody."""

    def __init__(self, url: str) -> None:
        self.url = url.replace("redis+socket:", "redis+unix:", 1)
        self.paused_until = 0.0

    def wait(self, key: str, rate: Rate, *, spend: bool) -> float:
        if time.monotonic() < self.paused_until:
            return 0
        # Deferred, so that only an installation with Redis pays for the import.
        from limits import RateLimitItemPerSecond

        # Hashed, because the key may hold a token or a link's secret.
        digest = hashlib.sha256(key.encode(errors="replace")).hexdigest()
        limit = RateLimitItemPerSecond(rate.count, rate.seconds)
        try:
            if (self._limiter.hit if spend else self._limiter.test)(limit, digest):
                return 0
            return max(self._limiter.get_window_stats(limit, digest).reset_time - time.time(), 1)
        except Exception as error:  # Also an option in the URL that only Celery understands.
            self.paused_until = time.monotonic() + REDIS_PAUSE_SECONDS
            logger.warning("Rate limits count on this host alone for now, because Redis failed: %s", error)
            return 0

    @cached_property
    def _limiter(self) -> "RateLimiter":
        from limits.storage import RedisStorage
        from limits.strategies import FixedWindowRateLimiter

        timeouts: dict[str, Any] = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), REDIS_TIMEOUT_SECONDS)
        return FixedWindowRateLimiter(RedisStorage(self.url, key_prefix="tiebreak", **timeouts))


counters = Counters()
_redis_counters = cache(RedisCounters)


def seconds_to_wait(limit: str, *who: str, spend: bool = True) -> int:
    """Return how long `who` must wait under the named limit. At 0, the request counts unless `spend` is false."""
    if (rate := settings.RATE_LIMITS[limit]) is None:
        return 0
    key = "\n".join((limit, *who))
    on_all_hosts = _redis_counters(settings.REDIS_URL).wait(key, rate, spend=spend) if settings.REDIS_URL else 0
    return math.ceil(on_all_hosts or counters.wait(key, rate, spend=spend))
