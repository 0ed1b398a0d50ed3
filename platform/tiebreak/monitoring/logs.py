"""One line for each record, as JSON or for a person."""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from typing import Any

from django.conf import settings

from tiebreak.monitoring import redacting
from tiebreak.monitoring.context import describe

MAX_MESSAGE = 2000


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


def _one_line(text: str) -> str:
    return text if text.isprintable() else "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    redact = not settings.LOG_UNREDACTED
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": (redacting.safe_message(record) if redact else record.getMessage())[:MAX_MESSAGE],
        **describe.get()(),
        **getattr(record, "facts", {}),
    }
    if error := _error_of(record):
        entry["error"] = redacting.summary(error) if redact else "".join(traceback.format_exception_only(error)).strip()
        if record.exc_info and record.levelno >= logging.ERROR:
            entry["stack"] = redacting.stack(error)
    return entry


def _error_of(record: logging.LogRecord) -> BaseException | None:
    if record.exc_info:
        return record.exc_info[1]
    return sys.exception() if record.name == "django.request" else None


def log_stray_output() -> None:
    """For a server's processes, where Python would print warnings and uncaught exceptions as they are."""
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
