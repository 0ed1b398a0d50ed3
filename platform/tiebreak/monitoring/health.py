"""`/healthz`: whether this process can reach its database."""

import threading
from concurrent.futures import Future

from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from tiebreak.db.threads import in_background, leave_pool

WAIT_SECONDS = 2.0


class DatabaseCheck:
    """Asks the database. Callers share the query under way, so a frozen database holds only one thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._query: Future[None] | None = None

    def answers(self) -> bool:
        with self._lock:
            if self._query is None or self._query.done():
                self._query = in_background(_query_database)
            query = self._query
        try:
            query.result(WAIT_SECONDS)
        except (Error, TimeoutError):
            return False
        return True


def _query_database() -> None:
    # With every connection at work the process is only busy. Else a free one is used: the server may be full.
    pool = getattr(connection, "pool", None)
    if pool is not None and not pool.get_stats()["pool_available"]:
        leave_pool()
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


database_answers = DatabaseCheck().answers


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """Answer 200 while the database does. Redis is left out: voting goes on without it."""
    if database_answers():
        return JsonResponse({"status": "ok"})
    return JsonResponse({"status": "database unavailable"}, status=503)
