"""Who may use the API: the bearer token that names a member, and the roles that a view lets in."""

from typing import TYPE_CHECKING

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, NotFound, Throttled
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.limits.pages import client_address
from tiebreak.projects.credentials import member_for_token
from tiebreak.projects.models import Member, Role

if TYPE_CHECKING:
    from rest_framework.views import APIView


UNKNOWN_TOKEN = "This token is unknown or was revoked."


def bearer_secret(request: Request) -> str:
    return request.headers.get("Authorization", "").partition(" ")[2].strip()


class BearerTokenAuthentication(BaseAuthentication):
    """A token stands for one member of one project, who becomes `request.auth`. It opens no user's account."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Member] | None:
        if request.headers.get("Authorization", "").partition(" ")[0].lower() != "bearer":
            return None
        secret = bearer_secret(request)
        # The token is looked up first, so that one guesser cannot shut out the holders at the same address.
        member = member_for_token(secret)
        if member is None:
            if wait := seconds_to_wait("failed_tokens", client_address(request)):
                raise Throttled(wait, f"{UNKNOWN_TOKEN} Too many such were tried from your address.")
            raise AuthenticationFailed(UNKNOWN_TOKEN)
        # Here and not in a throttle class, which would never see the requests that a role may not make.
        if wait := seconds_to_wait("api", secret):
            raise Throttled(wait, "This token has made too many requests.")
        return AnonymousUser(), member

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerTokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


# DRF's views import this module while they load.


class HasRole(BasePermission):
    """Lets in the roles that the view lists in `roles` (curators alone by default), within their own project."""

    message = "This token's role may not do that."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        member = request.auth
        if not isinstance(member, Member):
            return False
        if view.kwargs.get("slug", member.project.slug) != member.project.slug:
            raise NotFound("This token has no project of that name.")
        if member.role == Role.VIEWER and request.method not in SAFE_METHODS:
            return False
        readers = getattr(view, "reading_roles", None) if request.method in SAFE_METHODS else None
        return member.role in (readers or getattr(view, "roles", (Role.CURATOR,)))
