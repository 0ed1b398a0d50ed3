"""One settings file for both ways to run; the environment chooses. docs/deployment.md lists the variables."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from csp.constants import NONE, SELF

from tiebreak.home import find_home, secret_key

env = environ.Env()
PACKAGE = Path(__file__).resolve().parent
TIEBREAK_HOME = find_home()
REDIS_URL: str = env.str("REDIS_URL", "")
# Where users reach the site, when that is through a proxy.
TIEBREAK_URL: str = env.str("TIEBREAK_URL", "").rstrip("/")

SECRET_KEY = env.str("TIEBREAK_SECRET_KEY", "") or secret_key(TIEBREAK_HOME)
DEBUG = env.bool("TIEBREAK_DEBUG", False)
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("TIEBREAK_HOSTS", default=[])]
if TIEBREAK_URL:
    ALLOWED_HOSTS.append(urlsplit(TIEBREAK_URL).hostname)
    CSRF_TRUSTED_ORIGINS = [TIEBREAK_URL]
if TIEBREAK_URL.startswith("https://"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$"]
    SECURE_HSTS_SECONDS = 30 * 24 * 3600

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
    "axes",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "tiebreak.projects",
    "tiebreak.jobs",
    "tiebreak.files",
    "annotations",
    "annotations.crowds",
    "learning",
    "learning.ranking",
    "learning.trust",
    "learning.selection",
    "learning.encoder",
    "learning.versions",
    "learning.reward",
    "learning.feedback",
    "learning.demo",
    "routing.router",
    "routing.controller",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "tiebreak.admin.policy.loosen_for_admin",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "tiebreak.urls"
WSGI_APPLICATION = "tiebreak.wsgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside the package, where APP_DIRS finds them.
        "DIRS": [PACKAGE.parents[1] / "templates"] if PACKAGE.parent.name == "platform" else [],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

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
    DATABASES["default"]["CONN_HEALTH_CHECKS"] = True
    DATABASES["default"].setdefault("OPTIONS", {})["pool"] = {
        "min_size": 1,
        "max_size": env.int("TIEBREAK_POOL_SIZE", 20),
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
LOGIN_URL = "pages:login"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "pages:home"
# Name and address together, so that one person's typing cannot lock out a crowd behind one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 10
AXES_LOCKOUT_TEMPLATE = "registration/locked.html"
AXES_COOLOFF_TIME = 0.25
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = AXES_VERBOSE = False
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "frame-ancestors": [NONE],
        "object-src": [NONE],
    }
}

USE_TZ = True
USE_I18N = False
TIME_ZONE = env.str("TIEBREAK_TIME_ZONE", "UTC")
STATIC_URL = "/static/"
# Serving straight from the apps' folders spares users a collectstatic step.
WHITENOISE_USE_FINDERS = True
MEDIA_ROOT = TIEBREAK_HOME / "files"

UNFOLD = {
    "SITE_TITLE": "Tiebreak",
    "SITE_HEADER": "Tiebreak",
    "SITE_ICON": f"{STATIC_URL}tiebreak/icon.svg",
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}tiebreak/icon.svg"}],
    "STYLES": [f"{STATIC_URL}tiebreak/admin.css"],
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

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["tiebreak.api.authentication.BearerTokenAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["tiebreak.api.permissions.HasRole"],
    "DEFAULT_PARSER_CLASSES": ["tiebreak.api.parsers.JSONObjectParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "tiebreak.api.pagination.CursorPages",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "tiebreak.api.errors.handle_exception",
    # `format` names an export format here.
    "URL_FORMAT_OVERRIDE": None,
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Tiebreak",
    "DESCRIPTION": "Collect pairwise votes, vet the voters, rank the models.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "TAGS": [{"name": name} for name in ("voting", "projects", "files", "records")],
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["stderr"], "level": env.str("TIEBREAK_LOG_LEVEL", "WARNING")},
    "loggers": {"django": {"level": "ERROR"}},
}
