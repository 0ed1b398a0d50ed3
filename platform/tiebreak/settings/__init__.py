"""One set of settings for both ways to run; the environment chooses. docs/deployment.md lists the variables."""

from pathlib import Path

from tiebreak.settings.api import *  # noqa: F403
from tiebreak.settings.environment import *  # noqa: F403
from tiebreak.settings.environment import env
from tiebreak.settings.monitoring import *  # noqa: F403
from tiebreak.settings.security import *  # noqa: F403
from tiebreak.settings.storage import *  # noqa: F403
from tiebreak.settings.theme import *  # noqa: F403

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
    "axes",
    "django_filters",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
    "tiebreak.projects",
    "tiebreak.jobs",
    "tiebreak.files",
    "tiebreak.backups",
    "tiebreak.limits",
    "tiebreak.submissions",
    "tiebreak.monitoring",
    "tiebreak.webhooks",
    "annotations",
    "annotations.crowds",
    "annotations.splits",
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
    "tiebreak.admin.policy.loosen_for_admin",
    "tiebreak.admin.current.enter_project",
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
            "builtins": ["tiebreak.admin.advice"],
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
