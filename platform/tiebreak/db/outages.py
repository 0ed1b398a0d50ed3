"""What commands, workers and requests do while the database is down or a disk is full.

An outage will pass, or the operator can end it, so it is not reported as a bug.
"""

import errno
import logging
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DatabaseError, InterfaceError, OperationalError, connection, reset_queries
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.cache import add_never_cache_headers
from django.utils.log import log_response
from django.views import defaults

from tiebreak.errors import BadInput
from tiebreak.text import shorten

logger = logging.getLogger(__name__)

NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite calls a missing table an OperationalError too, so its codes decide.
SQLITE_CODES = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_READONLY,
)
# Connection, read-only standby, deadlock, resources, lock timeout, shutdown, and I/O.
POSTGRES_STATES = ("08", "25006", "40", "53", "55P03", "57", "58")
RETRY_SECONDS = 5


def outage_behind(error: BaseException | None) -> str | None:
    """Describe the outage that caused `error`, or return None if there was none. The text may name hosts."""
    for one in _causes_from_root(error):
        if isinstance(one, OSError) and one.errno in NO_SPACE:
            return f"A file cannot be written: {one.strerror}. Free some space and try again."
        if _is_database_outage(one):
            cause = shorten(str(one).partition("\n")[0], 300).rstrip(".")
            return (
                f"The database is unavailable: {cause}. "
                "Check that it is running and has space (see DATABASE_URL and TIEBREAK_HOME), and try again."
            )
    return None


@contextmanager
def outages_as_bad_input() -> Iterator[None]:
    """Turn an outage into `BadInput`. This is for commands, whose user can deal with the cause."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        if outage := outage_behind(error):
            raise BadInput(outage) from error
        raise


@contextmanager
def survive_database_errors() -> Iterator[None]:
    """Wrap one round of a worker's loop: log a database failure, pause, and reconnect in the next round."""
    try:
        yield
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The database did not answer; trying again: %s", error)
        connection.close()
        time.sleep(1)
    reset_queries()


def server_error(request: HttpRequest) -> HttpResponse:
    """Answer a view or middleware that raised: 503 for an outage, else 500. It must not use the database."""
    api, outage = request.path.startswith("/api/"), outage_behind(sys.exception())
    if outage is None and api:
        return JsonResponse({"detail": "The server failed. Its log has the cause."}, status=500)
    if outage is None:
        return defaults.server_error(request)
    response: HttpResponse
    if api:
        detail = "The server cannot reach its database or has no space left. Send the request again in a moment."
        response = JsonResponse({"detail": detail}, status=503)
    else:
        response = HttpResponse(render_to_string("503.html", {"sent": request.method == "POST"}), status=503)
    response["Retry-After"] = RETRY_SECONDS
    add_never_cache_headers(response)
    # One line, in place of the traceback that Django would log for each request.
    log_response("%s", outage, response=response, request=request)
    return response


def _causes_from_root(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the root cause first, because cleaning up after an outage tends to raise an error of its own."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return reversed(chain)


def _is_database_outage(error: BaseException) -> bool:
    if isinstance(error, sqlite3.Error):
        return (getattr(error, "sqlite_errorcode", 0) & 0xFF) in SQLITE_CODES
    if state := getattr(error, "sqlstate", None):
        return bool(state.startswith(POSTGRES_STATES))
    # psycopg gives no state when it has no connection.
    return isinstance(error, OperationalError | InterfaceError) and getattr(error.__cause__, "sqlstate", "") is None
