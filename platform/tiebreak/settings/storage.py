"""The database and stored files."""

from typing import Any

from django.conf import global_settings

from tiebreak.settings.environment import TIEBREAK_HOME, env

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url("DATABASE_URL")
    if env.str("DATABASE_URL", "")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": TIEBREAK_HOME / "tiebreak.sqlite3"}
}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["CONN_MAX_AGE"] = None
    DATABASES["default"]["OPTIONS"] = {
        # A deferred transaction that starts to write fails at once instead of waiting its turn.
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-32000",
    }
else:
    DATABASES["default"]["ENGINE"] = "tiebreak.postgresql"
    DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
    DATABASES["default"]["OPTIONS"] = {
        # Without these, a host that has vanished holds a request for a quarter of an hour. The first is also how
        # long a silent server has before it counts as frozen.
        "connect_timeout": 10,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 25_000,
        **DATABASES["default"].get("OPTIONS", {}),
        "pool": {
            "min_size": 1,
            "max_size": env.int("TIEBREAK_POOL_SIZE", 20),
            # After this the backend asks the server itself, and waits on only if it is there.
            "timeout": 1,
            # The pool doubles its pauses, so a long series of tries would sleep through the server's return.
            "reconnect_timeout": 2,
        },
    }
    STORAGES = {**global_settings.STORAGES, "default": {"BACKEND": "tiebreak.files.storage.DatabaseStorage"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
MEDIA_ROOT = TIEBREAK_HOME / "files"
