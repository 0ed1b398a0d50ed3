from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from tiebreak.projects.models import Member
from tiebreak.projects.tokens import member_for_token


class BearerTokenAuthentication(BaseAuthentication):
    """A token stands for one member of one project, who becomes `request.auth`. It opens no user's account."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Member] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        member = member_for_token(secret.strip())
        if member is None:
            raise AuthenticationFailed("This token is unknown or was revoked.")
        return AnonymousUser(), member

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class BearerTokenScheme(OpenApiAuthenticationExtension):
    target_class = BearerTokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: object) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
