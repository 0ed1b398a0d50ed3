"""The proxy as an ASGI application: its routes, who may use them, and the work that it does in the background."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from routing.proxy.budgets import Budgets
from routing.proxy.choosing import Chooser
from routing.proxy.directory import Caller, Directory, Site
from routing.proxy.duels import Duels
from routing.proxy.errors import Refusal
from routing.proxy.exchange import Exchange
from routing.proxy.log import Log
from routing.proxy.models import ROUTED_MODEL
from routing.proxy.requests import ChatRequest
from routing.proxy.responses import CallerLeft, Message, Receive, Response, Send
from tiebreak.projects.models import Role
from tiebreak.text import shorten

logger = logging.getLogger(__name__)

CHAT, MODELS, HEALTH = "/v1/chat/completions", "/v1/models", "/healthz"
ROLES = (Role.SERVICE, Role.CURATOR)
# For the duels and then the log to be stored, when the process ends.
CLOSING_SECONDS = 1.5


class Proxy:
    def __init__(self) -> None:
        self.budgets = Budgets()
        self.directory, self.log, self.duels = Directory(self.budgets), Log(self.budgets), Duels(self.budgets)
        self.chooser = Chooser(self.directory)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self.directory.start()
        loops = (self.directory.keep_fresh(), self.log.keep_writing(), self.duels.keep_storing())
        tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.duels.close(CLOSING_SECONDS)
            await self.log.close(CLOSING_SECONDS)
            await self.directory.close()
            self.chooser.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        response = Response(receive, send)
        try:
            await self._dispatch(scope["method"], scope["path"].rstrip("/"), dict(scope["headers"]), response)
        except Refusal as refusal:
            await response.refuse(refusal)
        except CallerLeft:
            pass
        except asyncio.CancelledError:
            await response.refuse(Refusal(503, "The proxy is stopping.", "stopping", retry=True))
        except Exception:
            logger.exception("The proxy failed on a request.")
            await response.refuse(Refusal(500, "The proxy failed. Its log has the cause.", "server_error"))

    async def _dispatch(self, method: str, path: str, headers: dict[bytes, bytes], response: Response) -> None:
        if path not in (CHAT, MODELS, HEALTH) and not path.startswith(f"{MODELS}/"):
            message = f"There is no route {shorten(path)}. The proxy has POST {CHAT} and GET {MODELS}."
            raise Refusal(404, message, "unknown_url")
        if method != (allowed := "POST" if path == CHAT else "GET"):
            response.headers = {"allow": allowed}
            raise Refusal(405, f"This route takes only {allowed}.", "method_not_allowed")
        if path == HEALTH:
            await response.answer(self._health())
            return
        caller = await self._caller(headers.get(b"authorization", b"").decode("latin-1"))
        if path != CHAT:
            await response.answer(await self._models(caller, path.removeprefix(MODELS).removeprefix("/")))
            return
        request = ChatRequest(await response.read_body(headers.get(b"content-length", b"")))
        exchange = Exchange(await self._site(caller, request.model), caller, request, response)
        try:
            await exchange.run(self.chooser, self.budgets)
        finally:
            # Once a model has been asked, the request is logged however it ends.
            if exchange.attempts:
                self.log.add(exchange.entry(self.duels.consider(exchange)))

    async def _caller(self, authorization: str) -> Caller:
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (secret := secret.strip()):
            raise Refusal(401, "Send a service token as the API key.", "invalid_api_key")
        if not self.directory.caller(secret) and not await self.directory.refresh():
            raise Refusal(503, "This token cannot be checked while the database is down.", "outage", retry=True, wait=5)
        if (caller := self.directory.caller(secret)) is None:
            raise Refusal(401, "This token is unknown or was revoked.", "invalid_api_key")
        if caller.role not in ROLES:
            raise Refusal(403, "This token's role may not call models. Use a service's token.", "forbidden")
        return caller

    async def _site(self, caller: Caller, model: str) -> Site:
        site = self.directory.sites.get(caller.project)
        if site is None or (model != ROUTED_MODEL and model not in site.upstreams):
            await self.directory.refresh()
            site = self.directory.sites.get(caller.project)
        if site is None:
            message = "The project has no endpoints. Add one with `tiebreak endpoint`, or in the admin."
            raise Refusal(404, message, "model_not_found", param="model")
        return site

    async def _models(self, caller: Caller, name: str) -> dict[str, Any]:
        """List the models, or describe the one that is named."""
        await self.directory.refresh()
        site, models = self.directory.sites.get(caller.project), {}
        if site:
            created = {ROUTED_MODEL: site.project.created} | {
                key: one.endpoint.created for key, one in site.upstreams.items()
            }
            about = {"object": "model", "owned_by": site.project.slug}
            models = {key: {"id": key, "created": int(time.timestamp()), **about} for key, time in created.items()}
        if name and name not in models:
            raise Refusal(404, f"There is no model {shorten(name)!r}.", "model_not_found", param="model")
        return models[name] if name else {"object": "list", "data": list(models.values())}

    def _health(self) -> dict[str, Any]:
        """Report the log's state. The proxy answers without the database, so it is healthy either way."""
        is_up = not (self.directory.reader.is_failing or self.log.thread.is_failing)
        return {"status": "ok", "database": is_up, "waiting": len(self.log.waiting), "unlogged": self.log.unlogged}
