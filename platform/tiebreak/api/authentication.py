from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed, Throttled
from rest_framework.request import Request

from tiebreak.limits.addresses import client_address
from tiebreak.limits.allowances import seconds_to_wait
from tiebreak.projects.models import Member
from tiebreak.projects.tokens import member_for_token

UNKNOWN_TOKEN = "This token is unknown or was revoked."


class BearerTokenAuthentication(BaseAuthentication):
    """A token stands for one member of one project, who becomes `request.auth`. It opens no user's account."""

    def authenticate(self, request: Request) -> tuple[AnonymousUser, Member] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        secret = secret.strip()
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
