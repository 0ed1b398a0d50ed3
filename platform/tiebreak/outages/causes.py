"""Tells an outage, which will pass or which the operator can mend, from a fault in the code."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import InterfaceError, OperationalError

from tiebreak.errors import BadInput
from tiebreak.text import shorten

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


def outage_behind(error: BaseException | None) -> str | None:
    """What is wrong, for the operator, or None if `error` is no outage. It may name hosts."""
    for one in _root_first(error):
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
    """For commands, where whoever typed one can mend the cause."""
    try:
        yield
    except BadInput:
        raise
    except Exception as error:
        if outage := outage_behind(error):
            raise BadInput(outage) from error
        raise


def _root_first(error: BaseException | None) -> Iterator[BaseException]:
    """Cleaning up after an outage tends to fail in a way of its own."""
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
