"""The client's address, and the rate limits on the pages that let people in.

Failures and successes are counted apart, so that one guesser cannot shut out a crowd at the same address.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from ipaddress import ip_address, ip_network
from typing import Any, TypeVar

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils.cache import add_never_cache_headers
from ipware import get_client_ip

from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.projects.credentials import digest
from tiebreak.projects.models import Credential

View = Callable[..., HttpResponse]
Answer = TypeVar("Answer", bound=HttpResponseBase)
FORWARDED, PEER = "HTTP_X_FORWARDED_FOR", "REMOTE_ADDR"


def client_address(request: HttpRequest) -> str:
    """Return the address that our outermost proxy added to X-Forwarded-For, or else the peer's.

    What stands before that entry is the client's own claim. An IPv6 /64 is one subscriber, and counts as one address.
    """
    # ipware drops a header with an unclosed quotation mark, so a client could hide behind the proxy's address.
    cleaned, found = HttpRequest(), None
    cleaned.META = {name: request.META.get(name, "").replace('"', "") for name in (FORWARDED, PEER)}
    if settings.PROXIES:
        found, _ = get_client_ip(
            cleaned, proxy_count=settings.PROXIES - 1, request_header_order=[FORWARDED], strict=False
        )
    address = ip_address(found or get_client_ip(cleaned, request_header_order=[PEER])[0] or "0.0.0.0")
    return str(address if address.version == 4 else ip_network((address.packed, 64), strict=False).network_address)


def limit_sign_in(view: Callable[..., Answer]) -> Callable[..., Answer | HttpResponse]:
    """Limit an address's failed sign-ins over all names. Past the limit no password is checked, right or wrong."""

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
    """Limit a view that takes a link's `secret`. Wrong secrets have their own limit, which the right one ignores."""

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


def limit_single_sign_on(view: View) -> View:
    """Limit a view that calls the provider, as a link is. Its failures must not count against those with passwords."""

    @wraps(view)
    def limited(request: HttpRequest) -> HttpResponse:
        wait = seconds_to_wait("link", "single sign-on", client_address(request))
        return _refusal(request, wait, "Many people on your network are signing in at once.") if wait else view(request)

    return limited


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    """Answer for django-axes, when it has locked one name at one address."""
    wait = int(timedelta(hours=settings.AXES_COOLOFF_TIME).total_seconds())
    return _refusal(request, wait, "Signing in under that name is paused.")


def _refusal(request: HttpRequest, wait: int, cause: str) -> HttpResponse:
    amount, unit = (wait, "second") if wait < 120 else (round(wait / 60), "minute")
    response = render(request, "429.html", {"cause": cause, "amount": amount, "unit": unit}, status=429)
    response["Retry-After"] = str(wait)
    add_never_cache_headers(response)
    return response
