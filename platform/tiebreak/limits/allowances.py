"""The limits that `RATE_LIMITS` names."""

import math

from django.conf import settings

from tiebreak.limits.counters import Counters

counters = Counters()


def seconds_to_wait(limit: str, *who: str, spend: bool = True) -> int:
    """0 if `who` is within the limit, and then the request counts towards it unless `spend` is false."""
    rate = settings.RATE_LIMITS[limit]
    return math.ceil(counters.wait("\n".join((limit, *who)), rate, spend=spend)) if rate else 0
