"""The routes of single sign-on, which are mounted only while it is on."""

import logging
import secrets
from collections.abc import Callable
from functools import wraps
from typing import Any
from urllib.parse import urlencode

from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect.forms import BackchannelLogoutForm
from django import forms
from django.conf import settings
from django.contrib.auth import authenticate
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.shortcuts import render
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_GET, require_http_methods, require_POST

from tiebreak.encryption import encrypt
from tiebreak.errors import BadInput
from tiebreak.limits.pages import limit_sign_in, limit_single_sign_on
from tiebreak.sso.accounts import LinkRefusal, Refusal, linked_identities, may_link
from tiebreak.sso.provider import Protocol, Provider, ProviderFault, configured
from tiebreak.sso.sessions import end_sessions, kept_id_token
from tiebreak.submissions.middleware import repeatable

View = Callable[..., HttpResponse]
logger = logging.getLogger("tiebreak.sso")


def _showing_refusals(view: View) -> View:
    @wraps(view)
    def respond(request: HttpRequest) -> HttpResponse:
        try:
            return view(request)
        except BadInput as error:
            # Any other is about the invite link, and may name the person.
            refusal = error if isinstance(error, Refusal) else Refusal("invite link", str(error))
        logger.warning("A single sign-on was refused: %s.", refusal.cause)
        context = {"heading": refusal.heading, "text": str(refusal)}
        return render(request, "pages/sso/refused.html", context, status=refusal.status)

    return respond


def _go_to_provider(request: HttpRequest, *, link: int | None = None) -> HttpResponse:
    target = request.POST.get("next", "")
    if not url_has_allowed_host_and_scheme(target, {request.get_host()}, require_https=request.is_secure()):
        target = ""
    nonce = secrets.token_urlsafe()
    # This waits in the session, and either text may hold a link's secret.
    begun = {"nonce": nonce, "link": link, "next": encrypt(target), "invite": encrypt(request.POST.get("invite", ""))}
    response: HttpResponse = Provider(request).redirect(request, "login", data=begun, auth_params={"nonce": nonce})
    return response


# A repeat needs a new state, since the provider's answer uses the first one up.
@repeatable
@never_cache
@sensitive_post_parameters()
@require_POST
@limit_single_sign_on
@_showing_refusals
def start(request: HttpRequest) -> HttpResponse:
    return _go_to_provider(request)


@never_cache
@require_GET
@limit_single_sign_on
@_showing_refusals
def callback(request: HttpRequest) -> HttpResponse:
    """Have allauth check the provider's answer. It ends in `adapter.Adapter`."""
    response: HttpResponse = OAuth2CallbackView.adapter_view(Protocol)(request)
    return response


class LinkForm(forms.Form):
    password = forms.CharField(
        label="Your password here",
        strip=False,
        max_length=1000,
        widget=forms.PasswordInput({"autocomplete": "current-password", "autofocus": True}),
    )


@repeatable
@never_cache
@sensitive_post_parameters()
@login_required
@require_http_methods(["GET", "POST"])
@_showing_refusals
def link(request: HttpRequest) -> HttpResponse:
    """Link the signed-in account. It asks for the password, or an unattended browser could give the account away."""
    user = request.user
    assert isinstance(user, User)
    if not may_link(user):
        raise LinkRefusal("no account to link", "It is linked already, or it has no password.")
    form = LinkForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        if authenticate(request, username=user.username, password=form.cleaned_data["password"]) == user:
            return _go_to_provider(request, link=user.pk)
        form.add_error("password", "That is not your password.")
    context = {"form": form, "provider": configured().name, "signed_in_as": user.username}
    return render(request, "pages/sso/link.html", context, status=400 if form.errors else 200)


@csrf_exempt
@never_cache
@sensitive_post_parameters()
@require_POST
@limit_single_sign_on
def backchannel_logout(request: HttpRequest) -> HttpResponse:
    """End a person's sessions at the provider's request. allauth checks the signature and claims of its token."""
    form = BackchannelLogoutForm(request.POST, adapter=Protocol(request), provider=Provider(request))
    try:
        cause = "" if form.is_valid() else "the logout token is not valid"
    except ProviderFault as fault:
        cause = fault.cause
    if cause:
        logger.warning("A sign-out from the provider was refused: %s.", cause)
        return JsonResponse({"error": "invalid_request", "error_description": cause}, status=400)
    claims = form.logout_data
    identities = linked_identities().filter(issuer=claims["iss"], subject=claims["sub"]).select_related("user")
    end_sessions([identity.user for identity in identities], claims.get("sid"))
    return HttpResponse()


def also_at_provider(sign_out: Callable[..., Any]) -> Callable[..., Any]:
    """Make a view that signs out go on to the provider, if that is configured. It signs out here whatever happens."""

    @wraps(sign_out)
    def respond(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        id_token = kept_id_token(request) if settings.SSO and settings.SSO.logout else ""
        response = sign_out(request, *args, **kwargs)
        if not id_token or request.user.is_authenticated:
            return response
        try:
            endpoint = Protocol(request).openid_config.get("end_session_endpoint")
        except ProviderFault as fault:
            logger.warning("A sign-out did not reach the provider: %s.", fault.cause)
            endpoint = None
        if not endpoint:
            text = "You may still be signed in at the provider, so close the browser if others use it."
            return render(request, "pages/sso/refused.html", {"heading": "You are signed out here", "text": text})
        back = settings.TIEBREAK_URL + reverse("pages:login")
        query = {"client_id": configured().client_id, "id_token_hint": id_token, "post_logout_redirect_uri": back}
        return HttpResponseRedirect(f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}")

    return respond


app_name = "sso"
urlpatterns = [
    path("start/", start, name="start"),
    path("callback/", callback, name="callback"),
    path("link/", limit_sign_in(link), name="link"),
    path("backchannel-logout/", backchannel_logout, name="backchannel_logout"),
]
