"""What calls will cost: an estimate before a run, and a cap that holds while many are under way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any, NamedTuple, TypedDict

import orjson
from django.db.models import Avg, QuerySet

from tiebreak.endpoints import pictures
from tiebreak.endpoints.models import Endpoint, Price, Usage
from tiebreak.errors import BadInput

CHARACTERS_PER_TOKEN = 4
# The length of an answer, until the endpoint has given some.
USUAL_TOKENS = 500
RECENT_CALLS = 1000
# A cap needs a bound on each answer. This is it for an endpoint that has none of its own.
LIMIT_UNDER_CAP = 4096
LEAST_LIMIT = 16
# What a chat template may add to a prompt.
TEMPLATE_TOKENS = 64
# Servers count tiles, so the next picture may be dearer for its size than any so far.
PICTURE_MARGIN = 4
RUN_HELP = {
    "max_cost": "Stop before this run could cost more than this many USD.",
    "retry": "Pay again for the calls that were cut, filtered, empty or unreadable. Failed ones always are retried.",
    "dry_run": "Give the estimate, and call nothing.",
}


class EndpointEstimate(TypedDict):
    name: str
    calls: int
    input_tokens: int
    output_tokens: int
    # None without a price.
    cost: float | None


class Estimate(TypedDict):
    calls: int
    cost: float | None
    endpoints: list[EndpointEstimate]
    summary: str


def picture_characters(rows: QuerySet[Any], *columns: str) -> Counter[int]:
    """Return, by each row's id, the characters that would cost as much as its pictures."""
    return Counter({pk: n * CHARACTERS_PER_TOKEN for pk, n in pictures.usual_tokens(rows, *columns).items()})


def estimate_endpoint(endpoint: Endpoint, calls: int, characters: int, earlier: QuerySet[Any]) -> EndpointEstimate:
    """Estimate calls whose prompts have so many `characters` in all. Answers are as long as in the `earlier` calls."""
    recent = earlier.exclude(completion_tokens=None).order_by("-pk")[:RECENT_CALLS]
    answer = recent.aggregate(mean=Avg("completion_tokens"))["mean"] or USUAL_TOKENS
    asked = (characters + calls * len(endpoint.system_prompt)) // CHARACTERS_PER_TOKEN
    usage, price = Usage(asked, round(calls * min(answer, endpoint.max_tokens or answer))), endpoint.price
    cost = price.cost(usage) if price else None
    return EndpointEstimate(
        name=endpoint.name, calls=calls, input_tokens=usage.prompt, output_tokens=usage.completion, cost=cost
    )


def total_estimate(endpoints: list[EndpointEstimate]) -> Estimate:
    calls = sum(one["calls"] for one in endpoints)
    tokens = sum(one["input_tokens"] + one["output_tokens"] for one in endpoints)
    unpriced = [one["name"] for one in endpoints if one["cost"] is None]
    cost = None if unpriced else sum(one["cost"] or 0 for one in endpoints)
    priced = f"The cost is unknown: no price is set for {', '.join(unpriced)}."
    summary = f"Calls to make: {calls:,}, with about {tokens:,} tokens. "
    summary += priced if cost is None else f"That is about {dollars(cost)}."
    return Estimate(calls=calls, cost=cost, endpoints=endpoints, summary=summary if calls else "No call is needed.")


def dollars(amount: float) -> str:
    return f"{'−' if amount < 0 else ''}${abs(amount):,.{4 if 0 < abs(amount) < 0.1 else 2}f}"


def check_cap(max_cost: float | None, endpoints: Iterable[Endpoint]) -> None:
    if max_cost is None:
        return
    if not 0 <= max_cost < float("inf"):
        raise BadInput("The most to spend is an amount in USD, of 0 or more.", field="max_cost")
    if unpriced := [one.name for one in endpoints if one.price is None]:
        raise BadInput(f"A cap on the cost needs prices, and none is set for {', '.join(unpriced)}.", field="max_cost")


class Reservation(NamedTuple):
    """The most that a call can cost, if its answer keeps to `limit` tokens."""

    amount: float
    limit: int | None
    # The limit is below the endpoint's own, because no more money is left.
    is_lowered: bool = False


class Cap:
    """Reserves the most that a call can cost before it starts, so that calls under way cannot together overspend."""

    def __init__(self, max_cost: float, committed: float, prices: Mapping[str, Price | None]) -> None:
        self.max_cost = max_cost
        # What has been spent or reserved. A call whose cost stays unknown keeps its reservation.
        self.committed = committed
        self.prices = {name: price for name, price in prices.items() if price}
        # By endpoint: its longest answer, and the most tokens that its server has added to a prompt.
        self.longest: defaultdict[str, int] = defaultdict(int)
        self.added: defaultdict[str, int] = defaultdict(lambda: TEMPLATE_TOKENS)
        # By endpoint, once it has been sent a picture: how many times `pictures.most_tokens` it may count.
        self.picture_rate: dict[str, float] = {}

    def is_untried(self, name: str, request: dict[str, Any]) -> bool:
        """Tell whether a request has pictures, and the endpoint has yet to show what it charges for them."""
        return name not in self.picture_rate and pictures.most_tokens(request) > 0

    def reserve(self, endpoint: Endpoint, request: dict[str, Any], *, is_alone: bool) -> Reservation | None:
        """Return a reservation, or None if the money is short. A call that `is_alone` may take all that is left."""
        name, price, left = endpoint.name, self.prices[endpoint.name], self.max_cost - self.committed
        asking = price.cost(Usage(self._most_tokens(name, request) + self.added[name], 0))
        if not price.output:
            reservation = Reservation(asking, endpoint.max_tokens)
        else:
            limit = own = endpoint.max_tokens or LIMIT_UNDER_CAP
            affordable = (left - asking) * 10**6 / price.output
            if is_alone and max(self.longest[name], LEAST_LIMIT) <= affordable < own:
                limit = int(affordable)
            reservation = Reservation(asking + price.cost(Usage(0, limit)), limit, limit < own)
        if reservation.amount > left + 1e-12:
            return None
        self.committed += reservation.amount
        return reservation

    def settle(self, name: str, request: dict[str, Any], reserved: float, cost: float, usage: Usage | None) -> None:
        self.committed += cost - reserved
        if usage:
            self.longest[name] = max(self.longest[name], usage.completion)
            if allowed := pictures.most_tokens(request):
                # A small model may count a picture as thirty times the tokens, to charge what a large one does.
                counted = usage.prompt - _text_bytes(request) / CHARACTERS_PER_TOKEN
                self.picture_rate[name] = max(self.picture_rate.get(name, 1), counted / allowed * PICTURE_MARGIN)
            self.added[name] = max(self.added[name], usage.prompt - self._most_tokens(name, request) + TEMPLATE_TOKENS)

    def _most_tokens(self, name: str, request: dict[str, Any]) -> int:
        # No tokenizer makes more than one token of a byte.
        return _text_bytes(request) + ceil(pictures.most_tokens(request) * self.picture_rate.get(name, 1))


def _text_bytes(request: dict[str, Any]) -> int:
    return len(orjson.dumps([request["messages"], request.get("tools")]))
