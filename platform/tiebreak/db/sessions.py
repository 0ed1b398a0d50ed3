"""Django's sessions in the database, read by a prepared query, since every vote reads one."""

from datetime import datetime

from django.contrib.sessions.backends import db
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from tiebreak.db.queries import prepared


@prepared
def _live(key: str, now: datetime) -> QuerySet[Session]:
    return Session.objects.filter(session_key=key, expire_date__gt=now)


# The class's name is the salt of stored sessions.
class SessionStore(db.SessionStore):
    def _get_session_from_db(self) -> Session | None:
        key = self.session_key or ""
        session = _live.first(key, timezone.now()) if key.isascii() and key.isalnum() else None
        if session is None:
            self._session_key = None
        return session
