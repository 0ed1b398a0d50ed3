"""Logs and metrics."""

from tiebreak.settings.environment import env

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": env.str("TIEBREAK_LOG_LEVEL", "WARNING")},
    "loggers": {"django": {"level": "ERROR"}},
}
