"""Duels: once the caller has been served, a second model answers a share of the requests, within a daily budget."""

import asyncio
import logging
import random
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from django.utils import timezone

from routing.proxy.budgets import Account, Budgets
from routing.proxy.duel_pairs import FoughtDuel, can_be_stored, store_duels
from routing.proxy.exchange import Exchange
from routing.proxy.models import Ending, How, Purpose
from routing.proxy.requests import with_limit
from routing.proxy.threads import DatabaseThread
from routing.proxy.upstream import Attempt, Upstream
from routing.router.models import Duel
from tiebreak.chat import Message
from tiebreak.db.outages import outage_behind
from tiebreak.endpoints.models import CALL_COLUMNS, Outcome, Usage
from tiebreak.endpoints.replies import FINISHES, Reply, failure, read_reply
from tiebreak.endpoints.spending import LIMIT_UNDER_CAP
from tiebreak.text import shorten, storable, storable_values

logger = logging.getLogger(__name__)

# Of the duels under way or waiting to be stored. No more are paid for while there is no room for them.
MAX_DUELS, MAX_BYTES = 1000, 64 * 2**20
STORE_SECONDS = 0.5
# Where a request's duel can measure the quality kept, this share does. The rest teach the router about other models.
MEASURING = 0.75


class Challenge(NamedTuple):
    """The call that a request's duel would make."""

    attempt: Attempt
    account: Account
    # The most that it can cost, and whether its output limit is ours rather than the caller's or the endpoint's.
    most: float
    is_capped: bool


class Duels:
    def __init__(self, budgets: Budgets) -> None:
        self.budgets, self.thread, self.random = budgets, DatabaseThread("store duels"), random.Random()
        self.fighting: set[asyncio.Task[None]] = set()
        self.waiting: list[FoughtDuel] = []
        self._bytes = 0

    def consider(self, exchange: Exchange) -> float | None:
        """Start a duel at the project's rate, and return the chance that the request had of one.

        That is None where quality is not ours to answer for. A caller who names a model wants no other to see the chat.
        """
        if exchange.choice.how == How.NAMED or exchange.ending in (Ending.LEFT, Ending.FAILED):
            return None
        rate, request = exchange.site.options.duel_rate, exchange.request
        has_room = len(self.fighting) + len(self.waiting) < MAX_DUELS and self._bytes < MAX_BYTES
        if not (rate and has_room and exchange.ending == Ending.ANSWERED and request.can_be_shown):
            return 0
        challenge = (rival := self._rival(exchange)) and _challenge(exchange, rival)
        if (
            not challenge
            or self.budgets.spent(challenge.account) + challenge.most > exchange.site.options.duel_daily_budget
        ):
            return 0
        if self.random.random() < rate:
            self._bytes += request.size
            self.fighting.add(task := asyncio.create_task(self._fight(exchange, challenge)))
            task.add_done_callback(self.fighting.discard)
        return rate

    async def keep_storing(self) -> None:
        while True:
            await asyncio.sleep(STORE_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        """Store each project's duels. They go on waiting during an outage, or while the project imports a file."""
        for project in {one.duel.project_id for one in self.waiting}:
            batch = [one for one in self.waiting if one.duel.project_id == project]
            try:
                if not await self.thread.run(partial(store_duels, project, batch)):
                    continue
            except Exception as error:
                if outage_behind(error):
                    return
                logger.error("Duels that could not be stored: %d.", len(batch))
            stored = set(map(id, batch))
            self.waiting = [one for one in self.waiting if id(one) not in stored]
            self._bytes -= sum(one.request.size for one in batch)

    async def close(self, seconds: float) -> None:
        for task in self.fighting:
            task.cancel()
        await asyncio.gather(*self.fighting, return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.flush(), seconds)
        self.thread.close()

    def _rival(self, exchange: Exchange) -> Upstream | None:
        """Draw a rival. There is none if the model that would measure the quality cannot be asked."""
        site, choice, served = exchange.site, exchange.choice, exchange.attempts[-1].upstream
        asked = {attempt.upstream for attempt in exchange.attempts}
        others = [one for one in choice.order if one not in asked and one.price and not one.is_resting]
        measuring = site.upstreams[choice.routed] if choice.how == How.SHADOW else site.offered[0]
        if measuring is not served and (measuring not in others or self.random.random() < MEASURING):
            return measuring if measuring in others else None
        return self.random.choice(others) if others else None

    async def _fight(self, exchange: Exchange, challenge: Challenge) -> None:
        unused = exchange.request.size
        try:
            if served := _reply_of(exchange.attempts[-1]).message:
                pair = FoughtDuel(_record(exchange, challenge.attempt.endpoint.name), exchange.request, served)
                budget = exchange.site.options.duel_daily_budget
                # Nothing is paid for a pair that could not be judged.
                if await asyncio.to_thread(can_be_stored, pair) and await self._has_room(challenge, budget):
                    reply = await self._ask(challenge)
                    pair.second, unused = reply.message, 0
                    vars(pair.duel).update(zip(CALL_COLUMNS, reply.record(), strict=True))
                    self.waiting.append(pair)
        except Exception:
            logger.exception("A duel failed.")
        finally:
            self._bytes -= unused

    async def _has_room(self, challenge: Challenge, budget: float) -> bool:
        """Wait for the duels under way, whose reservations are far above what most of them will cost."""
        while self.budgets.spent(challenge.account) + challenge.most <= budget:
            if self.budgets.committed(challenge.account) + challenge.most <= budget:
                return True
            await asyncio.sleep(STORE_SECONDS)
        return False

    async def _ask(self, challenge: Challenge) -> Reply:
        attempt, account, most, is_capped = challenge
        try:
            with self.budgets.reserving(account, most):
                await attempt.run(_discard)
        finally:
            # A call that was cut short may have run on to its limit.
            is_unknown = not (attempt.transcript.is_whole or attempt.transcript.usage) and any(attempt.usage)
            self.budgets.spend(account.project, Purpose.DUELS, None, cost := most if is_unknown else attempt.cost or 0)
        reply = _reply_of(attempt)
        reply.usage, reply.cost = attempt.transcript.usage, cost
        if is_capped and reply.outcome == Outcome.CUT:
            # It would lose for a limit that the served model did not have.
            reply.message = None
        return reply


def _challenge(exchange: Exchange, rival: Upstream) -> Challenge:
    request, endpoint = exchange.request, rival.endpoint
    body = {
        name: value for name, value in request.body_for(endpoint).items() if name not in ("stream", "stream_options")
    }
    limit = request.limit_for(endpoint)
    attempt = Attempt(rival, request, body if limit else with_limit(body, endpoint, LIMIT_UNDER_CAP))
    assert attempt.price is not None
    most = attempt.price.cost(Usage(request.most_tokens(endpoint), limit or LIMIT_UNDER_CAP))
    return Challenge(
        attempt, Account.of(exchange.caller.project, Purpose.DUELS, None, timezone.localdate()), most, not limit
    )


def _record(exchange: Exchange, rival: str) -> Duel:
    model = exchange.attempts[-1].endpoint.name
    anchor = rival if rival == exchange.site.offered[0].name else model
    about = {"project_id": exchange.caller.project, "decision_id": exchange.decision_id, "created": exchange.created}
    return Duel(
        **about, model=model, rival=rival, anchor=anchor, anchor_score=exchange.choice.predictions.get(anchor, 0.5)
    )


def _reply_of(attempt: Attempt) -> Reply:
    """Read an answer as a caller would get it. A cut, filtered or empty one is judged too, or it would never lose."""
    if attempt.failure:
        return failure(attempt.failure.cause)
    message, finish = (
        storable_values(attempt.transcript.message()),
        shorten(storable(attempt.transcript.finish_reason), 32),
    )
    reply = read_reply(200, {}, {"choices": [{"message": message}]}, ())
    if reply.outcome == Outcome.FAILED:
        # Its own error may quote the answer.
        return failure("unreadable")
    return Reply(FINISHES.get(finish, reply.outcome), reply.message or Message(role="assistant", content=""), finish)


async def _discard(content: bytes) -> None:
    pass
