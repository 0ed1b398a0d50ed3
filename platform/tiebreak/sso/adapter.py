"""Takes over from allauth once it has the provider's answer, so that none of its own pages or sign-up ever run."""

import re
from typing import Any

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponseRedirect
from django.urls import reverse

from tiebreak.encryption import decrypt
from tiebreak.projects import invites
from tiebreak.projects.models import Invite, Role
from tiebreak.sso import accounts
from tiebreak.sso.accounts import Admission, Refusal
from tiebreak.sso.claims import Person, read_person
from tiebreak.sso.provider import ProviderFault, configured, request_failed
from tiebreak.sso.sessions import start_session

ERROR_CODE = re.compile("[a-z_]{1,40}")


class Expired(Refusal):
    heading, status = "Start again", 400

    def __init__(self) -> None:
        super().__init__("unknown state", "This sign-in took too long, was used already, or began in another browser.")


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def get_requests_session(self) -> requests.Session:
        session: requests.Session = super().get_requests_session()
        # A redirect could lead away from TLS, with the client's secret.
        session.max_redirects = 0
        return session

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        configuration, claims, begun = configured(), sociallogin.account.extra_data, sociallogin.state["data"]
        if claims["id_token"].get("nonce") != begun["nonce"]:
            raise ProviderFault("sent an ID token for another sign-in")
        person = read_person(claims["id_token"], claims.get("userinfo", {}), configuration.groups_claim)
        invite = _open_invite(decrypt(begun["invite"]))
        if begun["link"] is None:
            admission = accounts.admit(person, configuration, invite)
        elif isinstance(request.user, User) and request.user.pk == begun["link"]:
            admission = accounts.link(request.user, person, configuration)
            messages.success(request, f"Your account is linked. From now on, sign in with {configuration.name}.")
        else:
            raise Expired
        sid = claims["id_token"].get("sid")
        start_session(request, admission.user, configuration, sociallogin.state["id_token"], sid)
        _tell_of_changes(request, person, admission)
        raise ImmediateHttpResponse(HttpResponseRedirect(decrypt(begun["next"]) or _landing_page(invite)))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        """Raise a `Refusal`. The exception's own message is never used, since it may quote the provider's answer."""
        code = request.GET.get("error", "")
        if code == "access_denied":
            raise Refusal("access denied", "The sign-in was cancelled, or the provider does not let you use this site.")
        if "state" not in extra_context:
            raise Expired
        if isinstance(exception, requests.RequestException):
            raise request_failed(exception)
        if exception is None:
            raise ProviderFault(f"answered with the error {code}" if ERROR_CODE.fullmatch(code) else "sent no code")
        if "id_token" in str(exception).partition(":")[0]:
            raise ProviderFault("sent an ID token that has expired, or names another issuer or client")
        raise ProviderFault("gave no token, perhaps because this site's client id or secret is wrong")


def _open_invite(secret: str) -> Invite | None:
    invite = invites.find_invite(secret) if secret else None
    if invite and invite.member:
        raise Refusal("personal link", "That link is one annotator's own, and needs no sign-in. Open it again.")
    return invite


def _landing_page(invite: Invite | None) -> str:
    if invite and invite.role == Role.ANNOTATOR:
        return reverse("pages:compare", args=[invite.project.slug])
    return reverse("pages:home")


def _tell_of_changes(request: HttpRequest, person: Person, admission: Admission) -> None:
    if admission.name_was_taken:
        messages.info(request, f"The name {person.name} is taken, so your new account is {admission.user.username}.")
    for project in admission.lost:
        messages.info(request, f"Your groups no longer give you a role in {project.name}.")
