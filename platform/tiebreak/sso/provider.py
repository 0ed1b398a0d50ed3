"""allauth's OpenID Connect provider, built from our configuration, with the checks that it leaves out."""

from functools import cache, cached_property
from typing import Any

import requests
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.openid_connect.provider import OpenIDConnectProvider
from allauth.socialaccount.providers.openid_connect.views import OpenIDConnectOAuth2Adapter
from cachetools import TTLCache
from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse

from tiebreak.projects.models import SUBJECT_LENGTH
from tiebreak.sso.accounts import Refusal
from tiebreak.sso.configuration import Configuration, is_protected
from tiebreak.text import shorten

REQUIRED_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
OPTIONAL_ENDPOINTS = ("userinfo_endpoint", "end_session_endpoint")
# A silent provider holds a thread that voters need, so after a timeout it is not asked for this many seconds.
PAUSE_SECONDS = 15


class ProviderFault(Refusal):
    """The provider is down, or its answer cannot be used. `detail` is for the operator, and may quote that answer."""

    heading, status = "Single sign-on is not working", 502

    def __init__(self, cause: str, detail: str = "") -> None:
        message = f"The provider {cause}. Try again in a minute, and tell whoever runs this site if it goes on."
        super().__init__(f"the provider {cause}", message)
        self.detail = detail


@cache
def _timeouts() -> TTLCache[str, bool]:
    return TTLCache(maxsize=1, ttl=PAUSE_SECONDS)


def request_failed(error: requests.RequestException) -> ProviderFault:
    """Return the fault for a request to the provider that failed, and pause after a timeout."""
    if isinstance(error, requests.Timeout):
        _timeouts()["provider"] = True
        return ProviderFault("did not answer in time")
    if isinstance(error, requests.exceptions.SSLError):
        return ProviderFault("has a certificate that this site does not trust")
    if isinstance(error, requests.exceptions.JSONDecodeError):
        return ProviderFault("did not answer with JSON")
    if error.response is not None:
        return ProviderFault(f"answered with the status {error.response.status_code}")
    return ProviderFault("cannot be reached")


def callback_url() -> str:
    """Return where the provider sends people back to. It must match exactly, so no request's host is used."""
    return settings.TIEBREAK_URL + reverse("sso:callback")


def configured() -> Configuration:
    assert settings.SSO is not None
    return settings.SSO


class Protocol(OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    """The requests to the provider."""

    def __init__(self, request: HttpRequest | None, provider_id: str = "sso") -> None:
        super().__init__(request, provider_id)

    def get_provider(self) -> "Provider":
        return Provider(self.request)

    def get_callback_url(self, request: HttpRequest, app: SocialApp) -> str:
        return callback_url()

    @cached_property
    def openid_config(self) -> dict[str, Any]:
        """Return the discovery document. allauth trusts TLS in place of a signature, so every address needs TLS."""
        if _timeouts().get("provider"):
            raise ProviderFault("did not answer in time")
        try:
            document: dict[str, Any] = super().openid_config
        except requests.RequestException as error:
            raise request_failed(error) from error
        except AttributeError:
            raise ProviderFault("has no discovery document") from None
        if document.get("issuer") != configured().issuer:
            raise ProviderFault("names another issuer", f"It calls itself {shorten(document.get('issuer'), 200)}.")
        for name in (*REQUIRED_ENDPOINTS, *filter(document.get, OPTIONAL_ENDPOINTS)):
            if not is_protected(document.get(name)):
                raise ProviderFault(f"has no https:// address for its {name}")
        return document

    def complete_login(self, request: HttpRequest, app: SocialApp, token: Any, **kwargs: Any) -> Any:
        # Without one, nothing would check the issuer, the audience or the expiry.
        if not kwargs["response"].get("id_token"):
            raise ProviderFault("sent no ID token")
        app.settings["fetch_userinfo"] = bool(self.openid_config.get("userinfo_endpoint"))
        return super().complete_login(request, app, token, **kwargs)


class Provider(OpenIDConnectProvider):  # type: ignore[misc]
    oauth2_adapter_class = Protocol

    def __init__(self, request: HttpRequest | None) -> None:
        given = configured()
        options = {"server_url": given.issuer.rstrip("/"), "scope": given.scopes, "oauth_pkce_enabled": True}
        app = SocialApp(
            provider=self.id, provider_id="sso", client_id=given.client_id, secret=given.client_secret, settings=options
        )
        super().__init__(request, app)

    def extract_uid(self, data: dict[str, Any]) -> str:
        subject = data["id_token"].get("sub")
        if not (isinstance(subject, str) and 0 < len(subject) <= SUBJECT_LENGTH and subject.isprintable()):
            raise ProviderFault("sent an ID token with no usable subject")
        if "exp" not in data["id_token"]:
            raise ProviderFault("sent an ID token that never expires")
        userinfo = data.get("userinfo", data["id_token"])
        if not isinstance(userinfo, dict) or userinfo.get("sub") != subject:
            raise ProviderFault("described someone other than the person who signed in")
        # allauth refuses a long one. It stores nothing, and the adapter reads the whole subject from the token.
        return subject[:100]

    # allauth gets no name and no address, so it cannot find an account by either.

    def extract_common_fields(self, data: dict[str, Any]) -> dict[str, Any]:
        return {}

    def extract_email_addresses(self, data: dict[str, Any]) -> list[Any]:
        return []
