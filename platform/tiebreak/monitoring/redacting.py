"""What of a log record may be written. Only what is known to be free of users' text and secrets gets through.

An exception's message never is: PostgreSQL quotes the failing row, and BadInput the input. Our own code passes
exceptions as arguments or `exc_info`, and puts nothing else that users wrote in a record.
"""

import logging
import os
import sqlite3
import traceback
from collections.abc import Iterator, Mapping
from pathlib import PurePath

WITHHELD = "[withheld]"
# Ours, and the parts of Celery that talk to the broker, which carries only job ids.
TRUSTED = ("tiebreak.", "annotations.", "learning.", "routing.", "celery.worker.", "celery.beat", "kombu.")
# Django's own words for these quote the path or a header.
REWORDED = {
    "django.request": "The request failed.",
    "django.security.DisallowedHost": "The request's Host is not allowed. See TIEBREAK_HOSTS.",
    "django.security": "The request was refused as suspicious.",
}
MAX_CAUSES = 8
MAX_FRAMES = 30


def safe_message(record: logging.LogRecord) -> str:
    for name in (record.name, record.name.rpartition(".")[0]):
        if name in REWORDED:
            return REWORDED[name]
    trusted = record.name.startswith(TRUSTED)
    if isinstance(record.msg, str) and record.args:
        try:
            if isinstance(record.args, Mapping):
                return record.msg % {name: _safe(value, trusted) for name, value in record.args.items()}
            return record.msg % tuple(_safe(value, trusted) for value in record.args)
        except (TypeError, ValueError, KeyError):
            return record.msg
    # With no arguments, a library may have put anything in the message.
    return str(_safe(record.msg, True)) if trusted else f"{WITHHELD} at {record.filename}:{record.lineno}"


def _safe(value: object, trusted: bool) -> object:
    if isinstance(value, BaseException):
        return summary(value)
    return value if trusted or value is None or isinstance(value, int | float) else WITHHELD


def summary(error: BaseException) -> str:
    """Its type and its causes' types, each with what its fields say."""
    return " from ".join(
        f"{type(one).__name__} ({detail})" if (detail := _detail(one)) else type(one).__name__ for one in _chain(error)
    )


def stack(error: BaseException) -> list[str]:
    """The last places that each exception went through, the root cause first."""
    places = []
    for one in reversed(list(_chain(error))):
        for frame, line in list(traceback.walk_tb(one.__traceback__))[-MAX_FRAMES:]:
            file = "/".join(PurePath(frame.f_code.co_filename).parts[-3:])
            places.append(f"{file}:{line} in {frame.f_code.co_name}")
        places.append(f"raised {type(one).__name__}")
    return places


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _detail(error: BaseException) -> str | None:
    if isinstance(error, OSError) and isinstance(error.errno, int) and error.errno > 0:
        return os.strerror(error.errno)
    if isinstance(error, ImportError):
        return error.name
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", None)
    if type(error).__module__.startswith("psycopg") and (fields := getattr(error, "diag", None)):
        if fields.sqlstate:
            return " ".join(filter(None, [fields.sqlstate, fields.table_name, fields.constraint_name]))
        # With no state, no statement was run: the message is about the connection.
        if type(error).__name__ in ("OperationalError", "ConnectionTimeout", "PoolTimeout"):
            return str(error).partition("\n")[0]
    return None
