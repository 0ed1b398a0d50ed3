"""The outermost layers of a request. They run on the voting path, so they do as little as they can."""

import logging
import re
import secrets
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.urls import resolve

from tiebreak.admin.current import current_project
from tiebreak.monitoring.logs import log_context
from tiebreak.monitoring.metrics import count_request

logger = logging.getLogger("tiebreak.requests")

Handler = Callable[[HttpRequest], HttpResponseBase]

# A proxy's id is kept if it is a UUID or the like, which cannot say anything.
PROXY_ID = re.compile("[0-9a-fA-F-]{16,64}")
METHODS = frozenset(("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
PROBES = ("/healthz", "/metrics")


def observe(get_response: Handler) -> Handler:
    """Give the request an id, log it and count it. It is known by its route's name: a path may hold a secret."""
    counting = bool(settings.METRICS_TOKEN)

    def middleware(request: HttpRequest) -> HttpResponseBase:
        started, given = perf_counter(), request.META.get("HTTP_X_REQUEST_ID")
        request_id = given if given and PROXY_ID.fullmatch(given) else secrets.token_hex(16)
        outer = log_context.set(partial(_facts, request, request_id))
        try:
            response = get_response(request)
            seconds, status = perf_counter() - started, response.status_code
            response.headers["X-Request-ID"] = request_id
            if counting:
                count_request(_route(request), _method(request), status, seconds)
            level = logging.ERROR if status >= 500 else logging.DEBUG if request.path_info in PROBES else logging.INFO
            if logger.isEnabledFor(level):
                facts = {"status": status, "duration_ms": round(1000 * seconds, 1)}
                logger.log(level, "Request ended", extra={"facts": facts})
            return response
        finally:
            log_context.reset(outer)

    return middleware


def answer_probes(get_response: Handler) -> Handler:
    """Answer `PROBES` directly. They are called by address and without TLS, which inner layers would refuse."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info not in PROBES:
            return get_response(request)
        request.resolver_match = resolve(request.path_info)
        response: HttpResponseBase = request.resolver_match.func(request)
        response.headers["Content-Length"] = len(getattr(response, "content", b""))
        response.headers["X-Content-Type-Options"] = "nosniff"
        return response

    return middleware


def _route(request: HttpRequest) -> str:
    if request.resolver_match is not None:
        return request.resolver_match.view_name
    return "static" if request.path_info.startswith(str(settings.STATIC_URL)) else "none"


def _method(request: HttpRequest) -> str:
    return request.method if request.method in METHODS else "other"


def _facts(request: HttpRequest, request_id: str) -> dict[str, Any]:
    facts = {"request_id": request_id, "method": _method(request), "route": _route(request)}
    return {**facts, "project": slug} if (slug := _project(request)) else facts


def _project(request: HttpRequest) -> str | None:
    """Return the project's slug from what the view has loaded already: a log line must not need the database."""
    loaded = vars(request)
    if member := loaded.get("auth"):
        return str(member.project.slug)
    if project := current_project(request):
        return project.slug
    # A stranger could put any word where the slug goes.
    signed_in = getattr(loaded.get("_cached_user"), "is_authenticated", False)
    return request.resolver_match.kwargs.get("slug", "")[:64] if signed_in and request.resolver_match else None
