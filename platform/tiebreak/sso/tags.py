"""What the pages need to know to offer single sign-on."""

from django import template
from django.conf import settings
from django.contrib.auth.models import User

from tiebreak.sso.accounts import may_link

register = template.Library()


@register.simple_tag
def sso_name() -> str:
    """Return the provider's name, which is empty while single sign-on is off."""
    return settings.SSO.name if settings.SSO else ""


@register.filter
def can_be_linked(user: User) -> bool:
    return may_link(user)
