"""Whether this process can reach its database."""

import threading
from concurrent.futures import Future

from django.db import Error, connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from tiebreak.background import in_background, leave_pool

WAIT_SECONDS = 2.0


class Pulse:
    """Callers share the query in flight, so a frozen database holds one thread however often it is asked."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._query: Future[None] | None = None

    def beats(self) -> bool:
        with self._lock:
            if self._query is None or self._query.done():
                self._query = in_background(_ask)
            query = self._query
        try:
            query.result(WAIT_SECONDS)
        except (Error, TimeoutError):
            return False
        return True


def _ask() -> None:
    # With every connection at work the process is busy, not ill. A free one is used: the server may take no more.
    pool = getattr(connection, "pool", None)
    if pool is not None and not pool.get_stats()["pool_available"]:
        leave_pool()
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


database_answers = Pulse().beats


@require_safe
@never_cache
def healthz(request: HttpRequest) -> JsonResponse:
    """200 while the database answers. Redis is left out: voting goes on without it."""
    if database_answers():
        return JsonResponse({"status": "ok"})
    return JsonResponse({"status": "database unavailable"}, status=503)
