"""One request's way through the proxy: the models are asked in turn until one answers, and the decision is logged."""

import asyncio
import secrets
import time
from contextlib import ExitStack
from typing import Any
from urllib.parse import quote

from django.utils import timezone

from learning.encoder.prompts import start_and_end
from routing.proxy.budgets import Account, Budgets
from routing.proxy.choosing import Chooser
from routing.proxy.directory import Caller, Site
from routing.proxy.errors import Fault, Refusal
from routing.proxy.log import Entry
from routing.proxy.models import Ending, How, Purpose
from routing.proxy.requests import ChatRequest
from routing.proxy.responses import Response
from routing.proxy.upstream import Attempt
from routing.router.formats import MAX_TASK_CHARACTERS
from routing.router.models import PROXY_PREFIX
from routing.router.options import RouterOptions
from tiebreak.endpoints.models import Usage
from tiebreak.endpoints.spending import LIMIT_UNDER_CAP

# Enough of a task that is not stored to find its category.
SORTED_CHARACTERS = 1000
# A caller who leaves sooner than this says nothing of the endpoint.
IMPATIENT_SECONDS = 0.5
# A header holds these as they are, and any other character percent-encoded.
PLAIN_IN_HEADER = " !\"#$&'()*+,/:;<=>?@[\\]^`{|}"


class Exchange:
    def __init__(self, site: Site, caller: Caller, request: ChatRequest, response: Response) -> None:
        self.site, self.caller, self.request, self.response = site, caller, request, response
        self.decision_id = PROXY_PREFIX + secrets.token_hex(12)
        self.created, self._started = timezone.now(), time.monotonic()
        self.attempts: list[Attempt] = []
        self._first_token: float | None = None
        self._loop = ""

    async def run(self, chooser: Chooser, budgets: Budgets) -> None:
        """Answer the caller, or raise a `Refusal`."""
        self._chooser, self.choice = chooser, await chooser.choose(self.site, self.caller, self.request)
        with ExitStack() as held:
            if (budget := self.caller.monthly_budget) is not None:
                account = Account.of(self.caller.project, Purpose.TRAFFIC, self.caller.token, timezone.localdate())
                budgets.check_token(account, budget)
                held.enter_context(budgets.reserving(account, self._reservation()))
            try:
                await self._ask_while_caller_stays()
            finally:
                cost = sum(attempt.cost or 0 for attempt in self.attempts)
                budgets.spend(self.caller.project, Purpose.TRAFFIC, self.caller.token, cost)
        if self.ending == Ending.ANSWERED:
            await self.response.end()
        elif self.ending != Ending.LEFT:
            raise self._refusal()

    @property
    def ending(self) -> Ending:
        last = self.attempts[-1]
        if last.failure:
            return Ending.BROKEN if last.transcript.has_begun else Ending.FAILED
        return Ending.ANSWERED if last.transcript.is_whole else Ending.LEFT

    async def _ask_while_caller_stays(self) -> None:
        """Close the call when the caller leaves, unless only the count of its tokens is still to come."""

        def stop(_: object) -> None:
            if not (leaving.cancelled() or is_over or self.attempts[-1].transcript.is_whole):
                scope.reschedule(0)

        leaving, is_over = asyncio.create_task(self.response.caller_left()), False
        leaving.add_done_callback(stop)
        try:
            async with asyncio.timeout(None) as scope:
                await self._ask()
        except TimeoutError:
            last = self.attempts[-1]
            # A caller may give up on a hung endpoint long before we would.
            if not last.transcript.has_begun and time.monotonic() - last.started > IMPATIENT_SECONDS:
                last.upstream.suspect()
        finally:
            is_over = True
            leaving.cancel()

    async def _ask(self) -> None:
        options = self.site.options
        patience = options.proxy_first_token_seconds if self.request.stream else options.proxy_answer_seconds
        for upstream in self.choice.order:
            self.attempts.append(attempt := Attempt(upstream, self.request))
            self.response.headers = {
                "x-tiebreak-model": quote(upstream.name, PLAIN_IN_HEADER),
                "x-tiebreak-decision": self.decision_id,
            }
            await attempt.run(self._emit, None if upstream is self.choice.order[-1] else patience)
            if attempt.failure is None or attempt.failure.fault == Fault.REQUEST or attempt.transcript.has_begun:
                return

    async def _emit(self, content: bytes) -> None:
        attempt = self.attempts[-1]
        self._first_token = self._first_token or time.monotonic()
        # Before the caller sees the call, since its result may come back at once.
        if not self._loop and (call := attempt.transcript.first_call):
            self._loop = self.request.loop_key(self.caller.project, call)
            self._chooser.loops[self._loop] = attempt.endpoint.name
        await self.response.write(content, stream=self.request.stream)

    def _refusal(self) -> Refusal:
        """Return the last failure if it ended the request. If every model failed, prefer one that may pass."""
        failures = [attempt.failure for attempt in self.attempts if attempt.failure]
        if self.ending == Ending.BROKEN or failures[-1].fault == Fault.REQUEST:
            return failures[-1].refusal
        refusal = max((one.refusal for one in failures), key=lambda one: one.retry)
        if failures[1:]:
            refusal.error["message"] = f"No model could answer ({self._failures()}). {refusal}"
        return refusal

    def _failures(self) -> str:
        return ", ".join(f"{one.endpoint.name}: {one.failure.cause}" for one in self.attempts if one.failure)

    def _reservation(self) -> float:
        first, request = self.choice.order[0], self.request
        answers = request.choices * (request.limit_for(first.endpoint) or LIMIT_UNDER_CAP)
        return first.price.cost(Usage(request.usual_tokens(first.endpoint), answers)) if first.price else 0

    def entry(self, duel_chance: float | None) -> Entry:
        *failed, last = self.attempts
        choice, usage, name = self.choice, last.usage, last.endpoint.name
        request = {
            **{"project_id": self.caller.project, "token_id": self.caller.token, "decision_id": self.decision_id},
            **{"created": self.created, "how": choice.how, "version_id": choice.version, "ending": self.ending},
            **{"model": name, "routed": choice.routed if choice.how == How.SHADOW else name, "loop": self._loop},
            **{"prompt_tokens": usage.prompt, "completion_tokens": usage.completion, "cached_tokens": usage.cached},
            **{"estimated": last.transcript.usage is None and any(usage), "cost": last.cost},
            **{"failures": self._failures(), "failed_cost": sum(one.cost or 0 for one in failed)},
            "first_token_seconds": self._first_token and self._first_token - self._started,
            "duel_chance": duel_chance,
            "seconds": time.monotonic() - self._started,
        }
        kept = MAX_TASK_CHARACTERS if self.site.options.proxy_store_prompts else SORTED_CHARACTERS
        route = None if self.ending == Ending.FAILED else self._route(last)
        return Entry(request, route, start_and_end(self.request.task, kept))

    def _route(self, last: Attempt) -> dict[str, Any]:
        choice, is_routed = self.choice, self.choice.how == How.ROUTED
        keeping = f"keep quality {RouterOptions.of(self.site.project).router_keep_quality:g}"
        best = self.site.upstreams.get(choice.best)
        return {
            "version_id": choice.version if is_routed else None,
            "policy": keeping if is_routed else choice.how,
            "reason": f"It took over after these failed: {self._failures()}." if self.attempts[1:] else choice.reason,
            "cost": last.cost or 0,
            "best_cost": best.price.cost(last.usage) if best and best.price else 0,
            **{"predictions": choice.predictions, "probability": 1.0, "explored": False},
        }
