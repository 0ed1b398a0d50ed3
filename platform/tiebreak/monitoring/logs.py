"""Log lines, as JSON or for a person, which name their request or job and are free of users' text and secrets.

Only what is known to be safe gets through. An exception's message never is: PostgreSQL quotes the failing row, and
BadInput the input. Our own code passes exceptions as arguments or `exc_info`, and logs nothing else that users wrote.
"""

import json
import logging
import os
import sqlite3
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from django.conf import settings

# Gives the facts of this thread's request or job. A function, since most requests log nothing, and
# learn their route and project only on the way.
log_context: ContextVar[Callable[[], dict[str, Any]]] = ContextVar("log_context", default=dict)

MAX_MESSAGE = 2000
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


class WithoutRepeats(logging.Filter):
    """Django reports each 5xx. The request's own line does too, so Django's is kept only if it has a cause."""

    def filter(self, record: logging.LogRecord) -> bool:
        return record.name != "django.request" or _error_of(record) is not None


class JSONLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_entry(record), default=str)


class TextLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _entry(record)
        start = "{} {} {}: {}".format(*map(entry.pop, ("time", "level", "logger", "message")))
        stack = [f"    {place}" for place in entry.pop("stack", ())]
        first = " ".join([start, *(f"{name}={value}" for name, value in entry.items())])
        return "\n".join(map(_one_line, [first, *stack]))


def log_stray_output() -> None:
    """Log the warnings and uncaught exceptions of a server's process, which Python would print unredacted."""
    logger = logging.getLogger("tiebreak.process")

    def warned(message: Warning | str, category: type[Warning], filename: str, lineno: int, *_: object) -> None:
        logger.warning("%s at %s:%s", category.__name__, filename, lineno)

    warnings.showwarning = warned  # type: ignore[assignment]
    sys.excepthook = lambda kind, error, trace: logger.error("The process failed.", exc_info=error)
    threading.excepthook = lambda failure: logger.error("A thread failed.", exc_info=failure.exc_value)


def adopt(name: str) -> None:
    """Send a library's records to our handler in place of its own."""
    logger = logging.getLogger(name)
    logger.handlers.clear()
    logger.propagate = True


def _one_line(text: str) -> str:
    return text if text.isprintable() else "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    redact = not settings.LOG_UNREDACTED
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": (_safe_message(record) if redact else record.getMessage())[:MAX_MESSAGE],
        **log_context.get()(),
        **getattr(record, "facts", {}),
    }
    if error := _error_of(record):
        entry["error"] = _summary(error) if redact else "".join(traceback.format_exception_only(error)).strip()
        if record.exc_info and record.levelno >= logging.ERROR:
            entry["stack"] = _stack(error)
    return entry


def _error_of(record: logging.LogRecord) -> BaseException | None:
    if record.exc_info:
        return record.exc_info[1]
    return sys.exception() if record.name == "django.request" else None


def _safe_message(record: logging.LogRecord) -> str:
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
        return _summary(value)
    return value if trusted or value is None or isinstance(value, int | float) else WITHHELD


def _summary(error: BaseException) -> str:
    """Return the types of the error and of its causes, each with its safe details."""
    return " from ".join(
        f"{type(one).__name__} ({detail})" if (detail := _detail(one)) else type(one).__name__ for one in _chain(error)
    )


def _stack(error: BaseException) -> list[str]:
    """Return the last frames that each exception went through, the root cause first."""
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
