"""Logs and metrics."""

import logging
import os

from tiebreak.settings.environment import env

# Without one there is no /metrics, and nothing is counted.
METRICS_TOKEN: str = env.str("TIEBREAK_METRICS_TOKEN", "").strip()
LOG_UNREDACTED: bool = env.bool("TIEBREAK_LOG_UNREDACTED", False)

_level = env.str("TIEBREAK_LOG_LEVEL", "").upper() or "WARNING"
if _level not in logging.getLevelNamesMapping():
    raise SystemExit("TIEBREAK_LOG_LEVEL is refused: give DEBUG, INFO, WARNING or ERROR.")
_format = env.str("TIEBREAK_LOG_FORMAT", "").lower() or ("text" if os.isatty(2) else "json")
if _format not in ("json", "text"):
    raise SystemExit("TIEBREAK_LOG_FORMAT is refused: give json or text.")

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "tiebreak.monitoring.logs.JSONLines"},
        "text": {"()": "tiebreak.monitoring.logs.TextLines"},
    },
    "filters": {"news": {"()": "tiebreak.monitoring.logs.WithoutRepeats"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _format, "filters": ["news"]}},
    # The level is for our own code. Libraries' chatter would be redacted to nothing.
    "root": {"handlers": ["stderr"], "level": max(logging.WARNING, logging.getLevelNamesMapping()[_level])},
    "loggers": {
        **{name: {"level": _level} for name in ("tiebreak", "annotations", "learning", "routing")},
        "django": {"level": "ERROR"},
    },
}
