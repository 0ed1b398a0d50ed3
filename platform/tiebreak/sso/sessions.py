"""The sessions that single sign-on starts. They are short, since only a sign-in brings news of a person's roles."""

from collections.abc import Iterable
from datetime import timedelta

from django.contrib.auth import SESSION_KEY, login
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.utils import timezone

from tiebreak.encryption import decrypt, encrypt, is_readable
from tiebreak.sso.configuration import Configuration

KEY = "sso"


def start_session(request: HttpRequest, user: User, configuration: Configuration, id_token: str, sid: object) -> None:
    """Sign the user in until a fixed time, however active they are. `sid` names their session at the provider."""
    login(request, user, backend="django.contrib.auth.backends.ModelBackend")
    request.session.set_expiry(timezone.now() + timedelta(hours=configuration.session_hours))
    # The token holds the person's claims, and sessions are in backups. Only a sign-out at the provider needs it.
    request.session[KEY] = {"sid": sid, "id_token": encrypt(id_token) if configuration.logout else ""}


def kept_id_token(request: HttpRequest) -> str:
    stored = request.session.get(KEY, {}).get("id_token")
    return decrypt(stored) if stored and is_readable(stored) else ""


def end_sessions(users: Iterable[User], sid: object = None) -> None:
    """End the sessions that these users began through the provider, or only those under its session `sid`."""
    ids, ended = {str(user.pk) for user in users}, []
    for session in Session.objects.filter(expire_date__gt=timezone.now()).iterator() if ids else ():
        data = session.get_decoded()
        if data.get(SESSION_KEY) in ids and KEY in data and (not sid or data[KEY]["sid"] in (sid, None)):
            ended.append(session.pk)
    for key in ended:
        Session.objects.filter(pk=key).delete()
