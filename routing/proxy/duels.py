"""Duels: once the caller has been served, a second model answers a share of the requests, within a daily budget."""

import asyncio
import logging
import random
from collections import deque
from contextlib import suppress
from functools import partial
from statistics import fmean

from django.utils import timezone

from routing.proxy.budgets import Account, Budgets
from routing.proxy.duel_pairs import FoughtDuel, can_be_stored, store_duels
from routing.proxy.exchange import Exchange
from routing.proxy.models import Ending, How, Purpose
from routing.proxy.requests import with_limit
from routing.proxy.threads import DatabaseThread
from routing.proxy.upstream import Attempt, Upstream
from routing.router.models import Duel
from tiebreak.db.outages import outage_behind
from tiebreak.endpoints.models import CALL_COLUMNS, Outcome, Usage
from tiebreak.endpoints.replies import Reply, failure, read_reply
from tiebreak.endpoints.spending import LIMIT_UNDER_CAP
from tiebreak.text import storable_values

logger = logging.getLogger(__name__)

# Of the duels under way or waiting to be stored. No more are paid for while there is no room for them.
MAX_DUELS, MAX_BYTES = 1000, 64 * 2**20
STORE_SECONDS = 0.5
# Where a request's duel can measure the quality kept, this share does. The rest teach the router about other models.
MEASURING = 0.75


class Duels:
    def __init__(self, budgets: Budgets) -> None:
        self.budgets, self.thread, self.random = budgets, DatabaseThread("store duels"), random.Random()
        self.fighting: set[asyncio.Task[None]] = set()
        self.waiting: deque[tuple[FoughtDuel, int]] = deque()
        self._bytes = 0

    def consider(self, exchange: Exchange) -> None:
        """Start a duel, at the project's rate. A caller who names a model wants no other to see the request."""
        if self.random.random() >= exchange.site.options.duel_rate or exchange.choice.how == How.NAMED:
            return
        has_room = len(self.fighting) + len(self.waiting) < MAX_DUELS and self._bytes < MAX_BYTES
        if has_room and exchange.ending == Ending.ANSWERED and exchange.request.choices == 1:
            self._bytes += exchange.request.size
            self.fighting.add(task := asyncio.create_task(self._fight(exchange)))
            task.add_done_callback(self.fighting.discard)

    async def keep_storing(self) -> None:
        while True:
            await asyncio.sleep(STORE_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        if batch := list(self.waiting):
            try:
                await self.thread.run(partial(store_duels, [duel for duel, _ in batch]))
            except Exception as error:
                if outage_behind(error):
                    return
            for _ in batch:
                self._bytes -= self.waiting.popleft()[1]

    async def close(self, seconds: float) -> None:
        for task in self.fighting:
            task.cancel()
        await asyncio.gather(*self.fighting, return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.flush(), seconds)
        self.thread.close()

    async def _fight(self, exchange: Exchange) -> None:
        size = exchange.request.size
        try:
            served = _reply_of(exchange.attempts[-1])
            # Nothing is paid for a pair that could not be judged.
            if served.message and (rival := self._rival(exchange)):
                pair = FoughtDuel(self._record(exchange, rival), exchange.request.body, served.message)
                if await asyncio.to_thread(can_be_stored, pair) and (reply := await self._ask(exchange, rival)):
                    pair.second = reply.message
                    vars(pair.duel).update(zip(CALL_COLUMNS, reply.record(), strict=True))
                    self.waiting.append((pair, size))
                    size = 0
        except Exception:
            logger.exception("A duel failed.")
        finally:
            self._bytes -= size

    def _rival(self, exchange: Exchange) -> Upstream | None:
        site, choice, served = exchange.site, exchange.choice, exchange.attempts[-1].upstream
        failed = {attempt.upstream for attempt in exchange.attempts}
        others = [one for one in choice.order if one not in failed and one.price and not one.is_resting]
        measuring = site.upstreams.get(choice.routed) if choice.how == How.SHADOW else site.offered[0]
        if measuring is not None and measuring is not served and self.random.random() < MEASURING:
            others = [one for one in others if one is measuring] or others
        return self.random.choice(others) if others else None

    async def _ask(self, exchange: Exchange, rival: Upstream) -> Reply | None:
        """Call the rival, if the most that this can cost fits into what is left of the day's budget."""
        request, project, endpoint = exchange.request, exchange.caller.project, rival.endpoint
        body = {
            name: value
            for name, value in request.body_for(endpoint).items()
            if name not in ("stream", "stream_options")
        }
        if (limit := request.limit_for(endpoint)) is None:
            body = with_limit(body, endpoint, limit := LIMIT_UNDER_CAP)
        attempt, account = Attempt(rival, request, body), Account.of(project, Purpose.DUELS, None, timezone.localdate())
        most = attempt.price.cost(Usage(request.most_tokens(endpoint), limit)) if attempt.price else float("inf")
        if not await self._has_room(account, most, exchange.site.options.duel_daily_budget):
            return None
        try:
            with self.budgets.reserving(account, most):
                await attempt.run(_discard)
        finally:
            # A call that was cut short may have run on to its limit.
            is_unknown = not (attempt.transcript.is_whole or attempt.transcript.usage) and any(attempt.usage)
            self.budgets.spend(project, Purpose.DUELS, None, cost := most if is_unknown else attempt.cost or 0)
        reply = _reply_of(attempt)
        reply.usage, reply.cost = attempt.transcript.usage, cost
        return reply

    async def _has_room(self, account: Account, most: float, budget: float) -> bool:
        """Wait for the duels under way, whose reservations are far above what most of them will cost."""
        while self.budgets.spent(account) + most <= budget:
            if self.budgets.committed(account) + most <= budget:
                return True
            await asyncio.sleep(STORE_SECONDS)
        return False

    @staticmethod
    def _record(exchange: Exchange, rival: Upstream) -> Duel:
        model, predicted = exchange.attempts[-1].endpoint.name, exchange.choice.predictions
        known = [predicted[name] for name in (model, rival.name) if name in predicted]
        about = {
            "project_id": exchange.caller.project,
            "decision_id": exchange.decision_id,
            "created": exchange.created,
        }
        return Duel(**about, model=model, rival=rival.name, tie_score=fmean(known or [0.5]))


def _reply_of(attempt: Attempt) -> Reply:
    """Read an answer as `generate` would, so that a cut, filtered or empty one makes no pair."""
    if attempt.failure:
        return failure(attempt.failure.cause)
    reply = read_reply(200, {}, storable_values(attempt.transcript.completion()), ())
    # It may quote the answer.
    reply.error = "unreadable" if reply.outcome == Outcome.FAILED else ""
    return reply


async def _discard(content: bytes) -> None:
    pass
