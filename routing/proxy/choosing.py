"""Chooses the models that may answer a request, in the order in which they are asked."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache

from learning.encoder.prompts import start_and_end
from routing.proxy.directory import Caller, Directory, Site
from routing.proxy.errors import Refusal
from routing.proxy.models import ROUTED_MODEL, Ending, How, LoggedRequest
from routing.proxy.requests import ChatRequest
from routing.proxy.upstream import Upstream
from routing.router.engine import policies
from routing.router.examples import vectors_of
from routing.router.formats import MAX_TASK_CHARACTERS, Line
from routing.router.serving import LoadedRouter, policy_of
from tiebreak.errors import unknown_name

logger = logging.getLogger(__name__)

ROUTING_THREADS = 2
# Past these, the default endpoint answers, and a tool loop is routed by its words.
ROUTING_SECONDS, LOOP_SECONDS = 2.0, 0.5
LOOPS_REMEMBERED = 100_000
# The estimate of a request's size errs high. Up to this many times a context, the server gets to count for itself.
DOUBTFUL_SIZE = 1.5


@dataclass
class Choice:
    how: How
    order: list[Upstream]
    reason: str
    # The version that chose, its choice, and its predicted scores.
    version: int | None = None
    routed: str = ""
    best: str = ""
    predictions: dict[str, float] = field(default_factory=dict)


class Chooser:
    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        # The model that made each tool call, by `ChatRequest.loop_key`.
        self.loops: LRUCache[str, str] = LRUCache(LOOPS_REMEMBERED)
        self._pool = ThreadPoolExecutor(ROUTING_THREADS, "routing")

    async def choose(self, site: Site, caller: Caller, request: ChatRequest) -> Choice:
        """Return at least one model, or raise a `Refusal`."""
        if request.model != ROUTED_MODEL:
            return Choice(How.NAMED, _priced([_named(site, request.model)], caller), "The caller named it.")
        able = _able(_priced(_offered(site), caller), request)
        # Those at rest are a last resort.
        awake = [one for one in able if not one.is_resting] or able
        choice = Choice(How.DEFAULT, able, "No router chose, so the default endpoint comes first.")
        if site.router and (route := await self._route(site, site.router, request, awake)):
            scores = route.predictions
            order = sorted(able, key=lambda one: (one.name != route.model, -scores.get(one.name, -1)))
            choice = Choice(How.ROUTED, order, route.reason, site.router.version_id, route.model, route.best, scores)
            if site.options.proxy_shadow:
                choice.how, choice.order, choice.reason = How.SHADOW, able, f"In shadow mode. {route.reason}"
        choice.order = sorted(choice.order, key=lambda one: one not in awake)
        if (kept := site.upstreams.get(await self._model_of_loop(site, request))) in able:
            choice.order = [kept, *(one for one in choice.order if one is not kept)]
            choice.reason = "It made the tool call that this request answers."
        return choice

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    async def _route(
        self, site: Site, loaded: LoadedRouter, request: ChatRequest, among: list[Upstream]
    ) -> policies.Route | None:
        prices = {one.name: {"input": one.price.input, "output": one.price.output} for one in among if one.price}
        if not request.task or prices.keys().isdisjoint(loaded.router.models):
            return None

        def route() -> policies.Route:
            task, router = start_and_end(request.task, MAX_TASK_CHARACTERS), loaded.router
            vectors = vectors_of([Line(task=task)], loaded.encoder, size=router.size, store=False)
            exclude = set(router.models) - prices.keys()
            return router.route([task], vectors, prices, policy_of(site.project, {}), exclude=exclude)[0]

        try:
            async with asyncio.timeout(ROUTING_SECONDS):
                return await asyncio.get_running_loop().run_in_executor(self._pool, route)
        except TimeoutError:
            return None
        except Exception:
            logger.exception("The router failed, so the default endpoint answers.")
            return None

    async def _model_of_loop(self, site: Site, request: ChatRequest) -> str:
        """Name the model whose tool call the request answers. Another process, or an earlier one, may have seen it."""
        if not (key := request.loop(site.project.pk)) or key in self.loops or self.directory.reader.is_failing:
            return self.loops.get(key, "")
        calls = LoggedRequest.objects.filter(loop=key, ending=Ending.ANSWERED).exclude(loop="").order_by("pk")
        with suppress(Exception):
            async with asyncio.timeout(LOOP_SECONDS):
                return await self.directory.reader.run(calls.values_list("model", flat=True).last) or ""
        return ""


def _named(site: Site, name: str) -> Upstream:
    if name not in site.upstreams:
        message = str(unknown_name("model", name, [ROUTED_MODEL, *site.upstreams], field=None))
        raise Refusal(404, message, "model_not_found", param="model")
    return site.upstreams[name]


def _offered(site: Site) -> list[Upstream]:
    if not site.offered:
        message = f"The setting proxy_default names {site.options.proxy_default!r}, which is no endpoint any longer."
        raise Refusal(503, message, "no_endpoint")
    return site.offered


def _priced(upstreams: list[Upstream], caller: Caller) -> list[Upstream]:
    """Leave out the models without a price if the token has a budget, which their calls would get round."""
    if allowed := [one for one in upstreams if one.price or caller.monthly_budget is None]:
        return allowed
    names = ", ".join(one.name for one in upstreams)
    raise Refusal(403, f"This token has a budget, and no price is set for {names}.", "no_price", param="model")


def _able(upstreams: list[Upstream], request: ChatRequest) -> list[Upstream]:
    lacking = {one: request.lacking(one.endpoint) for one in upstreams}
    if able := [one for one in upstreams if not lacking[one]]:
        return able
    too_small = [one for one in upstreams if lacking[one] == "context"]
    if largest := max(too_small, key=lambda one: one.endpoint.context_tokens or 0, default=None):
        needed, context = request.context_needed(largest.endpoint), largest.endpoint.context_tokens or 0
        if needed <= DOUBTFUL_SIZE * context:
            return [largest]
        message = f"The request and its answer need about {needed:,} tokens, and the largest context has {context:,}."
        raise Refusal(400, message, "context_length_exceeded", param="messages")
    causes = ", ".join(f"{one.name} takes no {what}" for one, what in lacking.items())
    raise Refusal(400, f"No model can take this request: {causes}.", "unsupported_request")
