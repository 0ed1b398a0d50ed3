"""Limits on the pages that let people in. Failures and successes are counted apart, to leave room for a crowd."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers

from tiebreak.limits.addresses import client_address
from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.projects.credentials import digest
from tiebreak.projects.models import Credential

View = Callable[..., HttpResponse]
Answer = TypeVar("Answer", bound=HttpResponseBase)


def limit_sign_in(view: Callable[..., Answer]) -> Callable[..., Answer | HttpResponse]:
    """Limits an address's failures over all names. Past the limit no password is checked, right or wrong."""

    @wraps(view)
    def limited(request: HttpRequest, *args: Any, **kwargs: Any) -> Answer | HttpResponse:
        if request.method in ("GET", "HEAD"):
            return view(request, *args, **kwargs)
        address = client_address(request)
        if wait := seconds_to_wait("failed_sign_ins", address, spend=False):
            return _refusal(request, wait, "Too many sign-ins have failed on your network.")
        response = view(request, *args, **kwargs)
        if response.status_code != 302:
            seconds_to_wait("failed_sign_ins", address)
        return response

    return limited


def limit_link(model: type[Credential]) -> Callable[[View], View]:
    """For a view of a `secret`. Guesses use up an allowance of their own, so they never keep a link's holders out."""

    def decorate(view: View) -> View:
        @wraps(view)
        def limited(request: HttpRequest, secret: str) -> HttpResponse:
            address = client_address(request)
            if model._default_manager.filter(digest=digest(secret)).exists():
                wait = seconds_to_wait("link", secret, address)
                cause = "Many people on your network are opening this link at once. The link is fine."
            else:
                wait = seconds_to_wait("failed_links", address)
                cause = "This link is not valid, and too many like it were tried on your network. Check your copy."
            return _refusal(request, wait, cause) if wait else view(request, secret)

        return limited

    return decorate


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    """What django-axes answers for one name at one address."""
    wait = int(timedelta(hours=settings.AXES_COOLOFF_TIME).total_seconds())
    return _refusal(request, wait, "Signing in under that name is paused.")


def _refusal(request: HttpRequest, wait: int, cause: str) -> HttpResponse:
    amount, unit = (wait, "second") if wait < 120 else (round(wait / 60), "minute")
    response = render(request, "429.html", {"cause": cause, "amount": amount, "unit": unit}, status=429)
    response["Retry-After"] = str(wait)
    add_never_cache_headers(response)
    return response
