"""One set of settings for both ways to run; the environment chooses. docs/deployment.md lists the variables."""

import logging
import os
from pathlib import Path
from typing import Any

from django.conf import global_settings

from tiebreak.settings.environment import *  # noqa: F403
from tiebreak.settings.environment import TIEBREAK_HOME, env
from tiebreak.settings.security import *  # noqa: F403

PACKAGE = Path(__file__).resolve().parents[1]

INSTALLED_APPS = [
    "tiebreak",
    "unfold.apps.BasicAppConfig",
    "unfold.contrib.filters",
    "tiebreak.admin.apps.TiebreakAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "tiebreak.sso.apps.AccountConfig",
    "tiebreak.sso.apps.SocialAccountConfig",
    "axes",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    # The order from here on is that of doctor's checks, the groups of settings, and the tables in an erasure's report.
    "tiebreak.projects",
    "tiebreak.monitoring",
    "tiebreak.images",
    "tiebreak.files",
    "tiebreak.jobs",
    "tiebreak.backups",
    "tiebreak.limits",
    "tiebreak.submissions",
    "tiebreak.webhooks",
    "tiebreak.endpoints",
    "tiebreak.erasure",
    "annotations",
    "annotations.crowds",
    "annotations.splits",
    "annotations.generation",
    "annotations.judging",
    "learning",
    "learning.ranking",
    "learning.compare",
    "learning.judges",
    "learning.criteria",
    "learning.trust",
    "learning.selection",
    "learning.encoder",
    "learning.versions",
    "learning.reward",
    "learning.feedback",
    "learning.demo",
    "routing",
    "routing.router",
    "routing.proxy",
    "routing.controller",
]
MIDDLEWARE = [
    "tiebreak.monitoring.middleware.observe",
    "tiebreak.monitoring.middleware.answer_probes",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "tiebreak.submissions.middleware.OncePerForm",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "tiebreak.admin.current.loosen_for_admin",
    "tiebreak.admin.current.enter_project",
    "axes.middleware.AxesMiddleware",
]
SESSION_ENGINE = "tiebreak.db.sessions"
ROOT_URLCONF = "tiebreak.urls"
WSGI_APPLICATION = "tiebreak.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package, where APP_DIRS finds them.
        "DIRS": [PACKAGE.parents[1] / "templates"] if PACKAGE.parent.name == "platform" else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["tiebreak.admin.display"],
            "libraries": {"sso": "tiebreak.sso.tags"},
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

USE_TZ = True
USE_I18N = False
TIME_ZONE = env.str("TIEBREAK_TIME_ZONE", "UTC")

# Networks that webhooks may reach although they are private.
TIEBREAK_WEBHOOK_NETWORKS: list[str] = env.list("TIEBREAK_WEBHOOK_NETWORKS", default=[])

DATABASES: dict[str, dict[str, Any]] = {
    "default": env.db_url("DATABASE_URL")
    if env.str("DATABASE_URL", "")
    else {"ENGINE": "django.db.backends.sqlite3", "NAME": TIEBREAK_HOME / "tiebreak.sqlite3"}
}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["ENGINE"] = "tiebreak.db.sqlite"
    DATABASES["default"]["CONN_MAX_AGE"] = None
    DATABASES["default"]["OPTIONS"] = {
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA cache_size=-32000",
    }
else:
    DATABASES["default"]["ENGINE"] = "tiebreak.db.postgresql"
    DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
    DATABASES["default"]["OPTIONS"] = {
        # Without these, a host that has vanished holds a request for a quarter of an hour. The first is also how
        # long a silent server has before it counts as frozen.
        "connect_timeout": 10,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "keepalives_count": 3,
        "tcp_user_timeout": 25_000,
        # It applies only to `tiebreak.db.queries`.
        "prepare_threshold": 0,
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

# Without a token there is no /metrics, and no request is counted.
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
    "filters": {"without_repeats": {"()": "tiebreak.monitoring.logs.WithoutRepeats"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": _format, "filters": ["without_repeats"]}},
    # The level is for our own code. Libraries' chatter would be redacted to nothing.
    "root": {"handlers": ["stderr"], "level": max(logging.WARNING, logging.getLevelNamesMapping()[_level])},
    "loggers": {
        **{name: {"level": _level} for name in ("tiebreak", "annotations", "learning", "routing")},
        "django": {"level": "ERROR"},
    },
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["tiebreak.api.access.BearerTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["tiebreak.api.access.HasRole"],
    "DEFAULT_PARSER_CLASSES": ["tiebreak.api.bodies.JSONObjectParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "tiebreak.api.lists.CursorPages",
    "DEFAULT_FILTER_BACKENDS": ["tiebreak.api.lists.CheckedFilters"],
    "DEFAULT_SCHEMA_CLASS": "tiebreak.api.schema.SchemaWithExamples",
    "EXCEPTION_HANDLER": "tiebreak.api.base.handle_exception",
    # `format` names an export format here.
    "URL_FORMAT_OVERRIDE": None,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tiebreak",
    "DESCRIPTION": "Collect pairwise votes, vet the voters, rank the models. In a request, null counts as absent.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "TAGS": [{"name": name} for name in ("voting", "projects", "files", "records")],
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "tiebreak.api.schema.add_refusals",
        "tiebreak.api.schema.leave_forms_blank",
    ],
    "GET_LIB_DOC_EXCLUDES": "tiebreak.api.schema.classes_without_description",
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

STATIC_URL = "/static/"
# Serving straight from the apps' folders spares users a collectstatic step.
WHITENOISE_USE_FINDERS = True

UNFOLD = {
    "SITE_TITLE": "Tiebreak",
    "SITE_HEADER": "Tiebreak",
    "SITE_ICON": f"{STATIC_URL}tiebreak/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}tiebreak/icon.svg"}],
    "STYLES": [f"{STATIC_URL}tiebreak/admin.css"],
    "SCRIPTS": [f"{STATIC_URL}tiebreak/admin.js"],
    "SHOW_HISTORY": False,
    "BORDER_RADIUS": "8px",
    "COLORS": {
        "primary": {
            "50": "#eef2ff",
            "100": "#e0e7ff",
            "200": "#c7d2fe",
            "300": "#a5b4fc",
            "400": "#818cf8",
            "500": "#7478f5",
            "600": "#4f46e5",
            "700": "#4338ca",
            "800": "#3730a3",
            "900": "#312e81",
            "950": "#1e1b4b",
        }
    },
}
