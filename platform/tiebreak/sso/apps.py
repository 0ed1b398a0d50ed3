"""allauth's two apps, without their start-up work.

They are installed whether single sign-on is on or off, so that every database and backup has the same tables. Those
tables stay empty: a person is a `tiebreak.projects.models.Identity`. allauth's own configurations would load its
providers in every command, and demand a middleware on every request.
"""

from django.apps import AppConfig


class AccountConfig(AppConfig):
    name = "allauth.account"
    default_auto_field = "django.db.models.AutoField"


class SocialAccountConfig(AppConfig):
    name = "allauth.socialaccount"
    default_auto_field = "django.db.models.AutoField"
